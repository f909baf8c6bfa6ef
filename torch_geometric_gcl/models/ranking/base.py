from functools import partial
from typing import Any, ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check, devices
from torch_geometric_gcl.data.degrees import degree, degree_power, inverse_sqrt
from torch_geometric_gcl.data.nodes import tie_keys_of, tie_order
from torch_geometric_gcl.data.relations import checked_pairs, target_edge_type
from torch_geometric_gcl.data.weights import pair_weights
from torch_geometric_gcl.models.served import ServedModel
from torch_geometric_gcl.ops.dense_ranking import top_k_in_order
from torch_geometric_gcl.ops.sketch import Sketch
from torch_geometric_gcl.serving.readings import Reading
from torch_geometric_gcl.tasks import RankingTask, Task

Lists = tuple[Tensor, Tensor]  # Scores, and indices.
Sides = tuple[str, ...]  # 'user', 'item' or both.
#: A class that overrides one of these no longer scores as its parent's export does.
SCORING = {
    *('recommend', 'recommend_new', 'score', 'score_users', 'score_all'),
    *('_top_k', '_top_k_new', '_fold_in'),
}


class SignalPlan(NamedTuple):
    """Says what a blend with learned weights reads of one member.

    Attributes:
        readings: It scores each user's rows under each of these, and the first two
            name candidates. `None` stands for the model's own score.
        table: Its signals that are the same for all users, with a row for each item.
        nominating: The columns of the table that name candidates.
        tells_alike: Whether one item's scores say which others are like it.
    """

    readings: tuple[Reading | None, ...] = ()
    table: Tensor | None = None
    nominating: tuple[int, ...] = ()
    tells_alike: bool = False


class RankingModel(ServedModel):
    r"""A model that ranks items for users. A subclass gives :meth:`forward`,
    which returns a vector per user and a vector per item; their dot product is
    the score.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)

    Attributes:
        node_tables (dict): For each parameter or buffer with a row per node, whether
            it lists :obj:`"user"` or :obj:`"item"` rows, or both, in order. A warm
            start matches these rows by id. For nodes along other dimensions, give a
            dictionary by dimension, as :obj:`{1: ("item",)}`, and for none :obj:`()`.
            The tables of the parent classes count too.
        has_vectors (bool): Whether it learns vectors whose dot product is the score.
        takes_attributes (bool): Whether a run builds it on the graph that
            :class:`~torch_geometric_gcl.transforms.AttributesAsUsers` returns.
        further_inputs (set): The other relations that it learns from, and such
            attributes as :obj:`("item", "x")`. A run names those that no part has here.
        pair_weight (torch.Tensor or None): The graph's :obj:`edge_weight` for each pair
            in :obj:`edge_index`, unless all are 1.
    """

    task: ClassVar[type[Task]] = RankingTask
    node_tables: ClassVar[dict[str, Sides | dict[int, Sides]]] = {}
    has_vectors: ClassVar[bool] = True
    takes_attributes: ClassVar[bool] = True
    further_inputs: frozenset[tuple[str, ...]] = frozenset()
    edge_index: Tensor
    pair_weight: Tensor | None
    reading: Reading | None = None  # If set, a run weighs each user's rows by it.
    _ranks_densely = False  # If so, a tie always goes by the items' counts first.

    def __init__(
        self, data: HeteroData, *, edge_type: EdgeType | str | None = None
    ) -> None:
        super().__init__()
        self.edge_type = target_edge_type(data, edge_type)
        pairs, self.num_users, self.num_items = checked_pairs(data, self.edge_type)
        self.register_buffer('edge_index', pairs, persistent=False)
        weight = pair_weights(data, self.edge_type)
        self.register_buffer('pair_weight', weight, persistent=False)
        self._tie_keys = tie_keys_of(data, self.edge_type[2])

    def forward(self) -> tuple[Tensor, Tensor]:
        r"""Returns the vectors of all users and of all items."""
        raise NotImplementedError

    def node_state(self) -> dict[str, Sides | dict[int, Sides]]:
        r"""Returns the :obj:`node_tables` of this class and of its parents."""
        tables = (vars(cls).get('node_tables', {}) for cls in type(self).__mro__[::-1])
        return {k: v for table in (*tables, self.node_tables) for k, v in table.items()}

    @torch.no_grad()
    def vectors(self) -> tuple[Tensor, Tensor]:
        r"""Returns what :meth:`forward` does, without gradients."""
        user, item = self._once('vectors', self)
        return user.detach(), item.detach()

    @property
    def takes_histories(self) -> bool:
        r"""Whether it can score a user who is known only by some items."""
        return True

    @property
    def knows_users(self) -> bool:
        r"""Whether a trained user's score has a part that their items do not give."""
        return self.has_vectors

    def export(self) -> dict[str, Any]:
        r"""Returns the arrays from which :mod:`~torch_geometric_gcl.serving` gives the
        same scores with NumPy alone.

        Raises:
            NotImplementedError: If the model needs torch to score.
        """
        self.solve()
        for cls in type(self).__mro__:
            if '_arrays' in vars(cls) and (cls is not RankingModel or self.has_vectors):
                by_index = self._tie_keys is None and not self._ranks_densely
                order = -torch.arange(self.num_items) if by_index else self._priority()
                return self._arrays() | {'priority': order.int()}
            if SCORING & vars(cls).keys():
                break
        name = type(self).__name__
        raise NotImplementedError(f'{name} needs torch to score a user or a history')

    @torch.no_grad()
    def _arrays(self) -> dict[str, Any]:
        user, item = self.vectors()
        return {
            'kind': 'vectors',
            'users': user.float(),
            'items': item.float(),
            'history': self._history_vectors().float(),
            'exponent': self._history_exponent,
        }

    def listable_items(self) -> Tensor:
        r"""Returns a mask of the items that it has learned anything about. A run lists
        no others. The default is those with an edge in the training graph."""
        return self._item_counts() > 0

    def linked_users(self) -> Tensor | None:
        r"""Returns a mask of the users that it can score even without a training pair.
        A run gives the others what is popular."""
        return None

    def signal_plan(self, period: float | None) -> SignalPlan:
        """A log with times has a `period`. Then a blend also asks the model about a
        user's last few items, and about those of their latest period."""
        readings: tuple[Reading | None, ...] = (self.reading,)
        if period and self.takes_histories and not self.task.is_sequential:
            readings = None, Reading(rows=1), Reading(age=period, from_latest=True)
        return SignalPlan(readings, tells_alike=self.takes_histories)

    def for_strangers(self) -> tuple[Tensor, Tensor] | None:
        """Returns each item's score for a user without any, and the items from the best
        on. Without this, a run gives such a user the items with the most pairs."""
        return None

    def learned_vectors(self) -> tuple[Tensor, Tensor]:
        r"""Returns the :meth:`vectors`, and raises an error for a model without
        :obj:`has_vectors`."""
        if not self.has_vectors:
            raise ValueError(
                f'{type(self).__name__} has no learned vectors whose dot product '
                'is the score'
            )
        return self.vectors()

    @torch.no_grad()
    def recommend(
        self,
        users: Tensor,
        k: int = 10,
        *,
        exclude: ops.CSR | None = None,
        candidates: Tensor | None = None,
    ) -> Lists:
        r"""Returns the scores and indices of each user's best items, as
        :func:`~torch_geometric_gcl.ops.top_k` does. A tie goes to the item with more
        edges, and then by a hash of its id.

        Args:
            users (torch.Tensor): The indices of the users.
            k (int, optional): The length of each list. (default: :obj:`10`)
            exclude (CSR, optional): The (user, item) pairs to leave out.
                (default: the training pairs)
            candidates (torch.Tensor, optional): A mask of the items that may be
                listed. (default: all)
        """
        check.tensor('users', users, 'index', (None,), self.device)
        check.in_range('users', users, self.num_users)
        self._check_candidates(candidates)
        with self._keeping():
            exclude = self._pairs() if exclude is None else exclude
            return self._top_k(users, k, exclude, candidates)

    @torch.no_grad()
    def recommend_new(
        self,
        history: ops.CSR,
        k: int = 10,
        *,
        candidates: Tensor | None = None,
        exclude: ops.CSR | None = None,
    ) -> Lists:
        r"""Does what :meth:`recommend` does, for users known only by their items.
        Nothing is trained.

        A user's vector is :math:`\sum_j \mathbf{h}_j / \sqrt{n}` over :math:`n`
        items. Unless the model has an exact form, :math:`\mathbf{h}_j` is a linear
        map of item :math:`j`'s vector over the root of its degree, fitted by least
        squares to give the trained users' vectors.

        Args:
            history (CSR): A row of items for each user, given oldest first. Only a
                sequence model takes repeats. Its values weigh them, as
                :obj:`pair_weight` does.
            k (int, optional): The length of each list. (default: :obj:`10`)
            candidates (torch.Tensor, optional): A mask of the items that may be
                listed. (default: all)
            exclude (CSR, optional): A row of items to leave out for each user.
                (default: the history)
        """
        self._check_history(history)
        self._check_candidates(candidates)
        with self._keeping():
            history = history.to(self.device)
            exclude = history if exclude is None else exclude.to(self.device)
            return self._top_k_new(history, k, exclude, candidates)

    @torch.no_grad()
    def contributions(
        self, history: Tensor, item: int, weight: Tensor | None = None
    ) -> Tensor:
        r"""Returns what each item of one :obj:`history`, with any :obj:`weight`, adds
        to the score that :meth:`recommend_new` gives to :obj:`item`."""
        check.tensor('history', history, 'index', (None,), self.device)
        check.in_range('history', history, self.num_items)
        check.in_range('item', torch.tensor([item]), self.num_items)
        weight = torch.ones_like(history).float() if weight is None else weight
        check.tensor('weight', weight, 'float', history.shape, self.device)
        return self._contributions(history.long(), item, weight)

    @torch.no_grad()
    def predict(self, pairs: Tensor) -> Tensor:
        r"""Returns the score of each (user, item) pair in :obj:`pairs`
        :math:`(2, N)`: a logit or a rating, if the task has those."""
        self._check_pairs('pairs', pairs)
        with self._keeping():
            return self._predict(pairs)

    @torch.no_grad()
    def predict_new(self, history: ops.CSR, pairs: Tensor) -> Tensor:
        r"""Does what :meth:`predict` does, for pairs of an item and one of the few rows
        of a :obj:`history` (see :meth:`recommend_new`)."""
        self._check_history(history)
        with self._keeping():
            return self.score_all(history.to(self.device))[pairs[0], pairs[1]]

    @torch.no_grad()
    def score_all(self, who: Tensor | ops.CSR) -> Tensor:
        r"""Returns the scores of all items :math:`(B, I)`, for a few users' indices or
        for the rows of a history."""
        user = (
            self._fold_in(who) if isinstance(who, ops.CSR) else self.vectors()[0][who]
        )
        return (self._item_vectors() @ user.T).T

    @torch.no_grad()
    def similar_items(
        self, item: int, k: int = 10, *, candidates: Tensor | None = None
    ) -> Lists:
        r"""Returns one list, of the other items that are most like :obj:`item`: by the
        cosine of their vectors, or without those, by their score for a history of that
        item alone."""
        check.in_range('item', torch.tensor([item]), self.num_items)
        self._check_candidates(candidates)
        own = ops.CSR(
            self.edge_index.new_tensor([[0], [item]]), size=(1, self.num_items)
        )
        return self._similar(item, own, k, candidates)

    def _similar(
        self, item: int, own: ops.CSR, k: int, candidates: Tensor | None
    ) -> Lists:
        unit = self._once('unit', lambda: F.normalize(self._item_directions()))
        row = self.edge_index.new_zeros(1)
        return self._best(unit[item, None], unit, k, own, row, candidates)

    def _item_directions(self) -> Tensor:
        return self.learned_vectors()[1]

    def _check_pairs(self, name: str, pairs: Tensor) -> None:
        check.tensor(name, pairs, 'index', (2, None), self.device)
        check.in_range(f'{name}[0]', pairs[0], self.num_users)
        check.in_range(f'{name}[1]', pairs[1], self.num_items)

    def _check_history(self, history: ops.CSR) -> None:
        if not isinstance(history, ops.CSR) or history.shape[1] != self.num_items:
            raise ValueError(f"'history' must be a CSR with {self.num_items} columns")

    def _check_candidates(self, candidates: Tensor | None) -> None:
        if candidates is not None:
            check.tensor(
                'candidates', candidates, 'bool', (self.num_items,), self.device
            )

    def _predict(self, pairs: Tensor) -> Tensor:
        user, item = self.vectors()
        return ops.edge_dot(ops.CSR(pairs, size=(len(user), len(item))), user, item)

    def _top_k(
        self, users: Tensor, k: int, exclude: ops.CSR, candidates: Tensor | None
    ) -> Lists:
        if users.shape == (1,) and (sketch := self._once('sketch', self._sketch)):
            return sketch.top_k(int(users), k, exclude, candidates)
        user, item = self.vectors()
        user = user.index_select(0, users)
        return self._best(user, item, k, exclude, users, candidates)

    def _sketch(self) -> Sketch | None:
        """Returns a sketch of the vectors, if one can serve."""
        user, item = self.vectors()
        fits = user.shape == (self.num_users, item.size(1)) and user.dtype == item.dtype
        if not (fits and len(item) == self.num_items and Sketch.serves(item)):
            return None
        by_index = self._tie_keys is None
        order = torch.arange(len(item)) if by_index else self._tie_order()
        return Sketch(user, item, order)

    def _top_k_new(
        self, history: ops.CSR, k: int, exclude: ops.CSR, candidates: Tensor | None
    ) -> Lists:
        user, item = self._fold_in(history), self._item_vectors()
        rows = torch.arange(len(user), device=self.device)
        return self._best(user, item, k, exclude, rows, candidates)

    def _best(
        self,
        query: Tensor,
        key: Tensor,
        k: int,
        exclude: ops.CSR,
        rows: Tensor,
        mask: Tensor | None,
    ) -> Lists:
        """Ties are rare, so only the lists that have one are ranked again."""
        length = check.count('k', k) + 1
        score, index = ops.top_k(
            query, key, length, exclude=exclude, rows=rows, key_mask=mask
        )
        tied = (score.diff(dim=1) == 0).any(1).nonzero().view(-1)
        if len(tied) and self._tie_keys is not None:
            score[tied], index[tied] = top_k_in_order(
                query[tied], key, length, exclude, rows[tied], mask, self._tie_order()
            )
        return score[:, :k].contiguous(), index[:, :k].contiguous()

    def _tie_order(self) -> Tensor:
        return self._once(
            'order', lambda: tie_order(self._item_counts(), self._tie_keys)
        )

    def _ranked_by(self, score: Tensor) -> Tensor:
        """Returns the items from the highest `score` on, with ties as in a list."""
        order = self._tie_order()
        return order[score[order].argsort(descending=True, stable=True)]

    def _priority(self) -> Tensor:
        """Of two items that tie, the one with more of this comes first."""
        return self._once('priority', lambda: -self._tie_order().argsort())

    def _item_vectors(self) -> Tensor:
        return self.vectors()[1]

    def _fold_in(self, history: ops.CSR) -> Tensor:
        vectors = self._once('history', self._history_vectors)
        return pooled(history, vectors, self._history_exponent)

    @property
    def _history_exponent(self) -> float:
        return 0.5

    def _contributions(self, history: Tensor, item: int, weight: Tensor) -> Tensor:
        rows = self._once('history', self._history_vectors)[history]
        scale = weight / weight.sum() ** self._history_exponent
        return rows @ self._item_vectors()[item] * scale

    def _history_vectors(self) -> Tensor:
        user, item = self.vectors()
        item = item * inverse_sqrt(self._degree(1)).unsqueeze(1)
        x, y = map(devices.in_float64, (pooled(self._pairs(), item), user))
        inverse = torch.linalg.pinv(x.T @ x, rtol=1e-8, hermitian=True)
        return item @ (inverse @ (x.T @ y)).to(item)

    def _pairs(self) -> ops.CSR:
        size = self.num_users, self.num_items
        return self._once(
            'pairs', lambda: ops.CSR(self.edge_index, self.pair_weight, size=size)
        )

    def _item_counts(self) -> Tensor:
        count = partial(self.edge_index[1].bincount, minlength=self.num_items)
        return self._once('counts', count)

    def _degree(self, side: int) -> Tensor:
        """Returns the sum of the weights of each user, or of each item."""
        size = self.num_items if side else self.num_users
        return self._once(
            f'degree {side}',
            lambda: degree(self.edge_index[side], self.pair_weight, size),
        )


def exported_matrix(x: ops.CSR) -> dict[str, Any]:
    row, column = x.index.int()
    return {'row': row, 'column': column, 'value': x.weight, 'shape': x.shape}


def pooled(history: ops.CSR, x: Tensor, exponent: float = 0.5) -> Tensor:
    """Returns the sum of each row's items, over a power of the sum of their weights."""
    total = ops.spmm(history, x.new_ones(len(x), 1))
    return ops.spmm(history, x) * degree_power(total, -exponent)
