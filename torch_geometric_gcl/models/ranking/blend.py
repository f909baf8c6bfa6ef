from collections.abc import Iterator, Sequence
from typing import Any, Self

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl.models.ranking.base import RankingModel
from torch_geometric_gcl.models.ranking.scoring import ScoringModel
from torch_geometric_gcl.ops.csr import submatrix
from torch_geometric_gcl.ops.dense_ranking import best_of


class Blend(ScoringModel):
    r"""Mixes the standardised scores of several models. For each user, the first
    member names a short list of candidates. With :math:`\mu_m` and :math:`\sigma_m`
    the mean and the deviation of member :math:`m`'s scores on that list:

    .. math::
        \hat{y}_{ui} = \sum_m w_m \frac{s_m(u, i) - \mu_m(u)}{\sigma_m(u)}

    :func:`~torch_geometric_gcl.train` fits each member with its own settings, and then
    chooses the shares :math:`w` on validation. In your own code, give trained models.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        members (list, optional): Two or more ranking models on this graph, or their
            names. A run also takes a dictionary from names to settings.
            (default: :obj:`("GraphFilter", "XSimGCL")`)
        shares (List[float], optional): :math:`w`. (default: chosen by a run, and
            equal until then)
        num_candidates (int, optional): The length of the short list.
            (default: :obj:`200`)
    """

    takes_attributes = False  # Each member has its own weight for them.
    shares: Tensor

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        members: Sequence[RankingModel | str] = ('GraphFilter', 'XSimGCL'),
        shares: Sequence[float] | None = None,
        num_candidates: int = 200,
    ) -> None:
        from torch_geometric_gcl.models import ZOO  # It lists this class too.

        super().__init__(data, edge_type=edge_type)
        if not isinstance(members, list | tuple) or len(members) < 2:
            raise ValueError(
                f"'members' must list two or more models (got {members!r})"
            )
        self.members = torch.nn.ModuleList(
            check.lookup('model', m, ZOO)(data, edge_type=edge_type)
            if isinstance(m, str)
            else m
            for m in members
        )
        for member in self._each():
            pairs = member.edge_index[:, member.edge_index[0] < self.num_users].cpu()
            is_ranking = member.task.name == self.task.name
            if not is_ranking or not pairs.equal(self.edge_index.cpu()):
                raise ValueError(
                    f"{type(member).__name__} is no ranking model of this graph's pairs"
                )
        weights = check.numbers(
            'shares', [1] * len(members) if shares is None else shares
        )
        if len(weights) != len(members) or min(weights) < 0 or not any(weights):
            raise ValueError(
                "'shares' needs one entry per member, none below 0, not all 0"
            )
        self.register_buffer(
            'shares', torch.tensor(weights, device=self.device) / sum(weights)
        )
        self.num_candidates = check.count('num_candidates', num_candidates, 2)

    def is_trainable(self) -> bool:
        return False

    def solve(self) -> None:
        for member in self._each():
            member.solve()

    def serve(self) -> Self:
        super().serve()
        for member in self._each():
            member.serve()
        return self

    @property
    def takes_histories(self) -> bool:
        return all(member.takes_histories for member in self._each())

    @property
    def knows_users(self) -> bool:
        return True

    def listable_items(self) -> Tensor:
        return torch.stack([member.listable_items() for member in self._each()]).any(0)

    def score(self, history: ops.CSR) -> Tensor:
        return self._mixed(self._scores(history), history)

    def score_users(self, users: Tensor) -> Tensor:
        return self._mixed(self._scores(users), submatrix(self._pairs(), users))

    def standardized(
        self, users: Tensor, exclude: ops.CSR | None = None
    ) -> tuple[Tensor, Tensor]:
        r"""Returns the users' short lists :math:`(B, K)`, of which a shorter one ends
        in :obj:`-1`, and the members' standardised scores :math:`(M, B, K)`. The lists
        leave out the training pairs, or else the (user, item) pairs in :obj:`exclude`.
        """
        scores = self._scores(users)
        items, listed, mean, scale = self._moments(
            scores, submatrix(self._pairs(), users)
        )
        if exclude is not None:
            items, listed, *_ = self._moments(scores, submatrix(exclude, users))
        return items, (listed - mean) * scale

    def _arrays(self) -> dict[str, Any]:
        members = [m.export() | {'listable': m.listable_items()} for m in self._each()]
        options = {'shares': self.shares, 'num_candidates': self.num_candidates}
        return {'kind': 'blend', 'members': members, **options}

    def _scores(self, who: Tensor | ops.CSR) -> list[Tensor]:
        """A member gives 0 to an item that it has learned nothing about."""
        pairs = ((m.score_all(who), m.listable_items()) for m in self._each())
        return [x if known.all() else x * known for x, known in pairs]

    def _each(self) -> Iterator[RankingModel]:
        return iter(self.members)  # type: ignore[arg-type]

    def _moments(self, scores: list[Tensor], history: ops.CSR) -> tuple[Tensor, ...]:
        """Returns the short lists, their scores, their mean, and 1 over their
        deviation."""
        count = min(self.num_candidates, self.num_items)
        rows, order = (torch.arange(n, device=self.device) for n in history.shape)
        items = best_of(scores[0], count, history, rows, order)[1]
        listed = torch.stack([x.gather(1, items.clamp(min=0)) for x in scores])
        share = (items >= 0) / (items >= 0).sum(1, keepdim=True).clamp(min=1)
        mean = (listed * share).sum(2, keepdim=True)
        spread = ((listed - mean).square() * share).sum(2, keepdim=True).sqrt()
        # A spread that is lost in the rounding of a member's scores says nothing.
        size = torch.stack([x.amax(1, keepdim=True) for x in scores]).maximum(
            mean.abs()
        )
        return items, listed, mean, spread.reciprocal().where(spread > 1e-6 * size, 0)

    def _mixed(self, scores: list[Tensor], history: ops.CSR) -> Tensor:
        *_, mean, scale = self._moments(scores, history)
        weight = self.shares.view(-1, 1, 1) * scale
        out = (scores[0] * weight[0]).sub_((weight * mean).sum(0))
        for x, factor in zip(scores[1:], weight[1:], strict=True):
            out.addcmul_(x, factor)
        return out

    def _contributions(self, history: Tensor, item: int, weight: Tensor) -> Tensor:
        """Each item bears an equal part of the means, so they sum to the score."""
        index = torch.stack([torch.zeros_like(history), history])
        row = ops.CSR(index, weight, size=(1, self.num_items))
        *_, mean, scale = self._moments(self._scores(row), row)
        own = torch.stack(
            [
                m.contributions(history, item, weight) * m.listable_items()[item]
                for m in self._each()
            ]
        )
        return (self.shares * scale.view(-1)) @ (own - mean.view(-1, 1) / len(history))
