from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data.timeline import Timeline, has_times
from torch_geometric_gcl.models.blend.shares import mixed, moments
from torch_geometric_gcl.models.blend.signals import DenseSignals, Nominations, Panel
from torch_geometric_gcl.models.ranking.base import Lists, RankingModel, SignalPlan
from torch_geometric_gcl.models.ranking.scoring import ScoringModel
from torch_geometric_gcl.ops.dense_ranking import BLOCK, best_of
from torch_geometric_gcl.ops.ranking import check_length
from torch_geometric_gcl.serving.baskets import without_times
from torch_geometric_gcl.serving.blending import (
    Mixer,
    relative_to,
    shares_by_omission,
    summing_to,
)
from torch_geometric_gcl.serving.histories import Histories
from torch_geometric_gcl.tasks.rankers import as_matrix

TASKS = 'ranking', 'timed', 'next-item'  # The members are models of these.


class Blend(ScoringModel):
    r"""Ranks by the standardised signals :math:`\mathbf{x}_{ui}` of several models,
    with weights that depend on what is known of the user, :math:`\mathbf{c}_u`:

    .. math::
        \hat{y}_{ui} = (\mathbf{w} + \mathbf{W} \mathbf{c}_u)^{\top} \mathbf{x}_{ui} +
        \mathbf{v}^{\top} \max(0, \mathbf{A} \mathbf{x}_{ui} + \mathbf{B} \mathbf{c}_u
        + \mathbf{b})

    :func:`~torch_geometric_gcl.train` fits each member with its own settings, and then
    learns these weights on validation, as the second stage of `"Deep Neural Networks
    for YouTube Recommendations" <https://doi.org/10.1145/2959100.2959190>`_ does. Each
    member names candidates, and a list holds the best of those.

    Fixed :obj:`shares` are :math:`\mathbf{w}` alone. Each member then has one signal,
    its score, which is standardised on the first member's short list, and all items are
    candidates. That is the blend of trained models in your own code.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        members (list, optional): Top-k or sequence models on this graph, or
            their names. A run also takes classes, and a dictionary from names to
            settings. (default: :obj:`("GraphFilter", "XSimGCL")`)
        shares (List[float], optional): :math:`\mathbf{w}`. (default: a run learns the
            weights, and the shares are equal until then)
        num_candidates (int, optional): The length of the short list for fixed shares.
            (default: :obj:`200`)

    Attributes:
        shares (torch.Tensor): With learned weights, this only reports how much of the
            spread of the scores is due to each member.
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
        if not isinstance(members, list | tuple) or not members:
            raise ValueError(
                f"'members' must list one or more models (got {members!r})"
            )
        self.members = torch.nn.ModuleList(
            check.lookup('model', m, ZOO)(data, edge_type=edge_type)
            if isinstance(m, str)
            else m
            for m in members
        )
        for member in self.each():
            pairs = member.edge_index[:, member.edge_index[0] < self.num_users].cpu()
            if member.task.name not in TASKS or not pairs.equal(self.edge_index.cpu()):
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
        self.learned = torch.nn.Module()  # Its buffers are the learned weights.
        is_timed = has_times(data, self.edge_type)
        self._timeline = Timeline.of(data, self.edge_type) if is_timed else None

    def each(self) -> Iterator[RankingModel]:
        r"""Yields the members."""
        return iter(self.members)  # type: ignore[arg-type]

    @property
    def weights(self) -> dict[str, Tensor]:
        r"""The learned weights by name. A blend with fixed shares has none."""
        return dict(self.learned.named_buffers(remove_duplicate=False))

    def set_weights(self, weights: Mapping[str, Tensor]) -> None:
        r"""Gives it the :attr:`weights` of a blend of the same kinds of members."""
        self.learned, self._kept = torch.nn.Module(), self._kept and {}
        for name, x in weights.items():
            self.learned.register_buffer(name, x.to(self.device, copy=True))

    def is_trainable(self) -> bool:
        return False

    def solve(self) -> None:
        for member in self.each():
            member.solve()

    def serve(self) -> Self:
        super().serve()
        for member in self.each():
            member.serve()
        return self

    @property
    def takes_histories(self) -> bool:
        able = [member.takes_histories for member in self.each()]
        return any(able) if self.weights else all(able)

    @property
    def takes_ages(self) -> bool:
        r"""Whether it reads every row of a history, with its :obj:`age`."""
        reads = (m.reading or m.task.is_sequential for m in self.each())
        return self._period is not None or any(reads)

    @property
    def knows_users(self) -> bool:
        return True

    def listable_items(self) -> Tensor:
        return torch.stack([member.listable_items() for member in self.each()]).any(0)

    @torch.no_grad()
    def for_strangers(self) -> tuple[Tensor, Tensor] | None:
        def ranked() -> tuple[Tensor, Tensor]:
            nothing = without_times(Histories.of([np.arange(0)]))
            [score] = self._score_all(None, nothing)
            return score, self._ranked_by(score)

        return self._once('strangers', ranked) if 'linear' in self.weights else None

    def score(self, history: ops.CSR) -> Tensor:
        return self._score_all(None, _rows_of(history))

    def score_users(self, users: Tensor) -> Tensor:
        return self._score_all(users, self._trained(users))

    @torch.no_grad()
    def recommend_new(
        self,
        history: ops.CSR,
        k: int = 10,
        *,
        candidates: Tensor | None = None,
        exclude: ops.CSR | None = None,
        age: Tensor | None = None,
    ) -> Lists:
        r"""The :obj:`age` of each entry of the :obj:`history` counts back from the end
        of the training rows, in the unit of their times. Without it, they follow that
        end. :meth:`predict_new` and :meth:`contributions` take it too."""
        self._check_history(history)
        self._check_candidates(candidates)
        exclude = (history if exclude is None else exclude).to(self.device)
        with self._keeping():
            return self._rank(None, _rows_of(history, age), k, exclude, candidates)

    @torch.no_grad()
    def recommend_after(
        self,
        users: Tensor,
        rows: Histories,
        k: int,
        exclude: ops.CSR,
        candidates: Tensor | None,
    ) -> Lists:
        """Ranks for trained users who have had further `rows` since. The members that
        read histories get those, as they would if they stood alone."""
        with self._keeping():
            rows = rows.where(self.listable_items().cpu().numpy()[rows.item])
            return self._rank(users, rows, k, exclude, candidates)

    @torch.no_grad()
    def predict_new(
        self, history: ops.CSR, pairs: Tensor, age: Tensor | None = None
    ) -> Tensor:
        self._check_history(history)
        with self._keeping():
            return self._score_pairs(None, _rows_of(history, age), pairs)

    @torch.no_grad()
    def contributions(
        self,
        history: Tensor,
        item: int,
        weight: Tensor | None = None,
        age: Tensor | None = None,
    ) -> Tensor:
        if not (self.weights or self.takes_ages):
            return super().contributions(history, item, weight)

        def score(rows: Histories) -> np.ndarray:
            pairs = torch.tensor([[n, item] for n in range(len(rows))]).T
            return self._score_pairs(None, rows, pairs.to(self.device)).cpu().numpy()

        check.in_range('item', torch.tensor([item]), self.num_items)
        with self._keeping():
            rows = _rows_of(self._as_row(history, weight), age)
            return torch.from_numpy(shares_by_omission(score, rows)).to(self.shares)

    @property
    def panel(self) -> Panel:
        def make() -> Panel:
            plans = [
                m.signal_plan(self._period)
                if self.weights
                else SignalPlan((m.reading,))
                for m in self.each()
            ]
            return Panel([*self.each()], plans)

        return self._once('panel', make)

    @property
    def mixer(self) -> Mixer:
        def make() -> Mixer:
            panel, priority = self.panel, self._priority().cpu().numpy()
            table, personal = panel.table.cpu().numpy(), len(panel.readings)
            weights = {name: x.cpu().numpy() for name, x in self.weights.items()}
            return Mixer(
                table, panel.nominators, personal, priority, self._period, weights
            )

        return self._once('mixer', make)

    def nominations(
        self,
        users: Tensor | None,
        rows: Histories,
        exclude: ops.CSR,
        candidates: Tensor | None,
    ) -> Iterator[tuple[Nominations, Histories]]:
        """Yields the signals and the rows of a block of users at a time. `exclude` has
        a row for each trained user, or without `users`, for each of the `rows`."""
        order, panel = self._tie_order(), self.panel
        shared = self._once('orders', lambda: panel.orders(order))
        if candidates is not None:
            order = order[candidates[order]]
            shared = {n: (x, own[candidates[own]]) for n, (x, own) in shared.items()}
        for at, some, own in self._blocks(users, rows):
            barred = exclude, at if some is None else some
            yield Nominations(panel.personal(some, own), *barred, order, shared), own

    @property
    def _period(self) -> float | None:
        if not self.weights.get('reads_times', False):
            return None
        if self._timeline is None:
            raise ValueError("This blend's weights need rows that have times")
        return self._timeline.period

    def _trained(self, users: Tensor) -> Histories:
        def every() -> Histories:
            if self._timeline is not None and self.takes_ages:
                return self._timeline.by_user(self.num_users)
            return _rows_of(self._pairs())

        return self._once('rows', every).take(users.cpu().numpy())

    def _blocks(
        self, users: Tensor | None, rows: Histories
    ) -> Iterator[tuple[Tensor, Tensor | None, Histories]]:
        size = min(max(2**21 // self.num_items, BLOCK), 8 * BLOCK)
        for at in torch.arange(len(rows), device=self.device).split(size):
            yield at, users if users is None else users[at], rows.take(at.cpu().numpy())

    def _top_k(
        self, users: Tensor, k: int, exclude: ops.CSR, candidates: Tensor | None
    ) -> Lists:
        return self._rank(users, self._trained(users), k, exclude, candidates)

    def _rank(
        self,
        users: Tensor | None,
        rows: Histories,
        k: int,
        exclude: ops.CSR,
        candidates: Tensor | None,
    ) -> Lists:
        check_length(k, len(rows), self.device)
        found: list[Any]
        if self.weights:
            blocks = self.nominations(users, rows, exclude, candidates)
            found = [map(torch.from_numpy, self.mixer.top_k(*x, k)) for x in blocks]
        else:
            order = self._tie_order()
            order = order if candidates is None else order[candidates[order]]
            found = [
                best_of(
                    self._score_all(u, own), k, exclude, at if u is None else u, order
                )
                for at, u, own in self._blocks(users, rows)
            ]
        score, index = map(torch.cat, zip(*found, strict=True))
        return score.to(self.device), index.to(self.device)

    def _score_all(self, users: Tensor | None, rows: Histories) -> Tensor:
        scores = self.panel.personal(users, rows)
        if self.weights:
            items = np.arange(self.num_items)[None].repeat(len(rows), 0)
            found = self.mixer.scores(DenseSignals(scores), rows, items)
            return torch.from_numpy(found).to(self.device)
        return mixed(scores, self.shares, *self._moments(scores, rows))

    def _moments(self, scores: list[Tensor], rows: Histories) -> tuple[Tensor, Tensor]:
        history = as_matrix(rows, self.num_items).to(self.device)
        return moments(scores, history, self.num_candidates)

    def _predict(self, pairs: Tensor) -> Tensor:
        users, row = pairs[0].unique(return_inverse=True)
        rows = self._trained(users)
        return self._score_pairs(users, rows, torch.stack([row, pairs[1]]))

    def _score_pairs(
        self, users: Tensor | None, rows: Histories, pairs: Tensor
    ) -> Tensor:
        """Scores pairs of one of the `rows` and an item."""
        row, item = pairs.cpu().numpy()
        wanted, found = Histories.grouped(row, item, len(rows)), []
        for at, some, own in self._blocks(users, rows):
            items = wanted.take(at.cpu().numpy()).padded()
            if self.weights:
                signals = DenseSignals(self.panel.personal(some, own))
                scores = self.mixer.scores(signals, own, items)
            else:
                scores = DenseSignals([self._score_all(some, own)]).at(0, items.clip(0))
            found.append(scores[items >= 0])
        scores = np.concatenate(found)[row.argsort(kind='stable').argsort()]
        return torch.from_numpy(scores).to(self.device)

    def _similar(
        self, item: int, own: ops.CSR, k: int, candidates: Tensor | None
    ) -> Lists:
        """What is popular is like nothing, so learned weights have no say here."""
        if not self.weights:
            return super()._similar(item, own, k, candidates)
        if not self.panel.alike:
            raise ValueError('No member of this blend has similar items')
        signals, order = self.panel.personal(None, _rows_of(own)), self._tie_order()
        alike = (signals[n].cpu().numpy() for n in self.panel.alike)
        score = np.mean([relative_to(x, x.mean(), x.max()) for x in alike], axis=0)
        order = order if candidates is None else order[candidates[order]]
        row = order.new_zeros(1)
        return best_of(torch.from_numpy(score).to(self.device), k, own, row, order)

    def _contributions(self, history: Tensor, item: int, weight: Tensor) -> Tensor:
        """The means, and what a member owes to no item, are spread evenly."""
        rows = _rows_of(self._as_row(history, weight))
        signals = self.panel.personal(None, rows)
        mean, scale = self._moments(signals, rows)
        own = [
            m.contributions(history, item, weight) * m.listable_items()[item]
            for m in self.each()
        ]
        score = mixed(signals, self.shares, mean, scale)[0, item]
        return summing_to(score, (self.shares * scale.view(-1)) @ torch.stack(own))

    def _as_row(self, history: Tensor, weight: Tensor | None) -> ops.CSR:
        index = torch.stack([torch.zeros_like(history), history])
        return ops.CSR(index, weight, size=(1, self.num_items))

    def _arrays(self) -> dict[str, Any]:
        arrays = {
            'members': [
                m.export() | {'listable': m.listable_items()} for m in self.each()
            ],
            'signals': [[n, own and asdict(own)] for n, own in self.panel.readings],
        }
        if not self.weights:
            options = {'shares': self.shares, 'num_candidates': self.num_candidates}
            return arrays | options | {'kind': 'blend'}
        names = 'table', 'nominators', 'num_personal', 'period', 'weights'
        mixer = {name: getattr(self.mixer, name) for name in names}
        return arrays | {
            'kind': 'learned blend',
            'mixer': mixer,
            'alike': self.panel.alike,
        }

    def _load_from_state_dict(self, state: Any, prefix: str, *args: Any) -> None:
        """The shapes of the learned weights, if any, are those of the state."""
        self.set_weights(learned_weights(state, prefix))
        super()._load_from_state_dict(state, prefix, *args)


def learned_weights(state: Mapping[str, Tensor], prefix: str = '') -> dict[str, Tensor]:
    """Picks the `weights` from a blend's state."""
    start = f'{prefix}learned.'
    return {k.removeprefix(start): x for k, x in state.items() if k.startswith(start)}


def _rows_of(history: ops.CSR, age: Tensor | None = None) -> Histories:
    """Keeps the order in which the entries of each row were given."""
    row, item = history.index.cpu().numpy()
    order = row.argsort(kind='stable')
    rows = Histories.grouped(row, item, history.shape[0])
    rows = replace(rows, weight=history.weight.float().cpu().numpy()[order])
    if age is None:
        return without_times(rows)
    check.tensor('age', age, 'float', (len(row),))
    return replace(rows, age=age.float().cpu().numpy()[order])
