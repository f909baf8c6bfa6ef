from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.counting import counts
from torch_geometric_gcl.data.degrees import degree
from torch_geometric_gcl.data.nodes import tie_keys_of, tie_order
from torch_geometric_gcl.data.relations import checked_pairs, target_edge_type
from torch_geometric_gcl.data.shards import shard_totals
from torch_geometric_gcl.data.weights import pair_weights
from torch_geometric_gcl.models.ranking import asking
from torch_geometric_gcl.models.ranking.asking import Lists
from torch_geometric_gcl.models.ranking.fold_in import fitted_history
from torch_geometric_gcl.models.ranking.own_scorers import ByOwnMethods
from torch_geometric_gcl.models.served import ServedModel
from torch_geometric_gcl.ops.scoring import kernels_for
from torch_geometric_gcl.scoring.base import Scorer
from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.kernels import as_numpy
from torch_geometric_gcl.scoring.questions import Question
from torch_geometric_gcl.scoring.readings import Reading
from torch_geometric_gcl.scoring.vectors import Vectors
from torch_geometric_gcl.tasks import RankingTask, Task

Sides = tuple[str, ...]  # 'user', 'item' or both.


class SignalPlan(NamedTuple):
    """Says what a blend with learned weights reads of one member.

    Attributes:
        readings: It scores each user's rows under each of these. `None` stands for the
            model's own score.
        table: Its signals that are the same for all users, with a row for each item.
        nominating: The columns of the table that name candidates.
        tells_alike: Whether one item's scores say which others are like it.
        is_trend: Whether the table is that of `scoring.trend`.
    """

    readings: tuple[Reading | None, ...] = ()
    table: Tensor | None = None
    nominating: tuple[int, ...] = ()
    tells_alike: bool = False
    is_trend: bool = False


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
        takes_histories (bool): Whether it can score a user who is known only by some
            items.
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
    takes_histories: Any = True
    takes_attributes: ClassVar[bool] = True
    further_inputs: frozenset[tuple[str, ...]] = frozenset()
    edge_index: Tensor
    pair_weight: Tensor | None
    reading: Reading | None = None  # If set, a run weighs each user's rows by it.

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
        self._of_whole = shard_totals(data)

    @classmethod
    def takes_shard(cls, settings: Mapping[str, Any]) -> bool:
        """Returns whether each rank can build it on the pairs of its own users."""
        return False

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

    @torch.no_grad()
    def scorer(self) -> Scorer:
        r"""Returns what the metrics, a run and its export score by, with the weights as
        they are now. The methods that rank are short calls of it, and a class that
        overrides one of those is asked through them."""
        scorer = self._once('scorer', self._scorer)
        if overrides(self, RankingModel, 'recommend', 'recommend_new', 'predict'):
            return self._once('own methods', lambda: ByOwnMethods.of(self, scorer))
        return scorer

    def listable_items(self) -> Tensor:
        r"""Returns a mask of the items that it has learned anything about. A run lists
        no others. The default is those with an edge in the training graph."""
        return self._item_counts() > 0

    def linked_users(self) -> Tensor | None:
        r"""Returns a mask of the users that it can score even without a training pair.
        A run gives the others what is popular."""
        return None

    def signal_plan(self, period: float | None) -> SignalPlan:
        """Says what a blend reads of it. A log with times has a `period`. Then a blend
        also asks about a user's last few items, and those of their latest period."""
        readings: tuple[Reading | None, ...] = (self.reading,)
        if period and self.takes_histories and not self.task.is_sequential:
            readings = None, Reading(rows=1), Reading(age=period, from_latest=True)
        return SignalPlan(readings, tells_alike=self.takes_histories)

    def kept_plan(self, period: float | None) -> SignalPlan:
        """Returns the `signal_plan`, which a served model works out once."""
        name = f'plan for {period} and {self.reading}'
        return self._once(name, lambda: self.signal_plan(period))

    def visit_plan(self, question: Question, period: float) -> SignalPlan:
        """Says what a blend reads of it for a visit: the latest click, the last few,
        or all items of a basket; and then what the user has taken before."""
        plan = self.kept_plan(period)
        if not plan.readings or not self.takes_histories or self.task.is_sequential:
            return plan
        rows = (0.5, 3.0) if question is Question.CLICK else (None,)
        readings = [Reading(rows=x, sums=True, of_visit=True) for x in rows]
        before = Reading(age=period, from_latest=True, of_visit=False)
        return plan._replace(readings=(*readings, before))

    def for_strangers(self) -> np.ndarray | None:
        """Returns each item's score for a user without any. Without this, a run gives
        such a user the items with the most pairs."""
        return None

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
        query = asking.by_index(self, users)
        barred = asking.barred_for(self, exclude, users)
        return asking.top(self, query, k, barred, candidates)

    def recommend_new(
        self,
        history: ops.CSR,
        k: int = 10,
        *,
        candidates: Tensor | None = None,
        exclude: ops.CSR | None = None,
        age: Tensor | None = None,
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
            age (torch.Tensor, optional): For a blend, how long before the end of the
                training rows each entry was. (default: they follow that end)
        """
        query = asking.by_history(self, history, age)
        barred = asking.barred_rows(
            self, history if exclude is None else exclude, query
        )
        return asking.top(self, query, k, barred, candidates)

    def predict(self, pairs: Tensor) -> Tensor:
        r"""Returns the score of each (user, item) pair in :obj:`pairs`
        :math:`(2, N)`: a logit or a rating, if the task has those."""
        asking.check_pairs(self, 'pairs', pairs)
        return asking.at(self, pairs)

    def score_all(self, who: Tensor | ops.CSR) -> Tensor:
        r"""Returns the scores of all items :math:`(B, I)`, for a few users' indices or
        for the rows of a history."""
        is_history = isinstance(who, ops.CSR)
        query = (asking.by_history if is_history else asking.by_index)(self, who)
        return torch.as_tensor(asking.scorer_of(self).dense(query))

    def contributions(
        self, history: Tensor, item: int, weight: Tensor | None = None
    ) -> Tensor:
        r"""Returns what each item of one :obj:`history`, with any :obj:`weight`, adds
        to the score that :meth:`recommend_new` gives to :obj:`item`."""
        rows = asking.one_history(self, history, weight)
        check.in_range('item', torch.tensor([item]), self.num_items)
        shares = asking.scorer_of(self).contributions(rows, item)
        return torch.from_numpy(shares).float().to(self.device)

    def similar_items(
        self, item: int, k: int = 10, *, candidates: Tensor | None = None
    ) -> Lists:
        r"""Returns one list, of the other items that are most like :obj:`item`: by the
        cosine of their vectors, or without those, by their score for a history of that
        item alone."""
        check.in_range('item', torch.tensor([item]), self.num_items)
        return asking.similar(self, item, k, candidates)

    def _scorer(self) -> Scorer:
        """Makes the scorer. The default goes by the dot product of the vectors."""
        user, item = (x.float() for x in self.vectors())
        fit = partial(fitted_history, self, user, item)
        return Vectors(
            **self._scorer_basics(),
            users=user,
            items=item,
            history=fit if self.takes_histories else None,
        )

    def _scorer_basics(self) -> dict[str, Any]:
        """Returns the fields that every scorer has."""
        return {
            'kernels': kernels_for(self.device),
            'name': type(self).__name__,
            'order': as_numpy(tie_order(self._item_counts(), self._tie_keys).int()),
        }

    def _trained(self) -> Histories:
        """Returns each user's training pairs, with their weights."""

        def rows() -> Histories:
            user, item = as_numpy(self.edge_index)
            weight = self.pair_weight
            weights = None if weight is None else as_numpy(weight.float())
            return Histories.grouped(user, item.astype('i4'), self.num_users, weights)

        return self._once('trained', rows)

    def _pairs(self) -> ops.CSR:
        """Returns the same as a matrix."""
        size = self.num_users, self.num_items
        return ops.CSR(self.edge_index, self.pair_weight, size=size)

    def _item_counts(self) -> Tensor:
        if self._of_whole is not None:
            return self._of_whole.counts[1].to(self.device)
        return self._once('counts', lambda: counts(self.edge_index[1], self.num_items))

    def _degree(self, side: int) -> Tensor:
        """Returns the sum of the weights of each user, or of each item."""
        if self._of_whole is not None:
            return self._of_whole.degrees[side].to(self.device)
        size = self.num_items if side else self.num_users
        return self._once(
            f'degree {side}',
            lambda: degree(self.edge_index[side], self.pair_weight, size),
        )


def overrides(model: RankingModel, base: type, *names: str) -> bool:
    """Returns whether a model's class has its own form of any of these methods."""
    return any(getattr(type(model), x) is not getattr(base, x) for x in names)
