"""A split and a torch model, in the form that `Lists` takes."""

from collections.abc import Callable, Hashable
from functools import cached_property, partial

import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils.parking import drop_pages
from torch_geometric_gcl._utils.ranks import ALONE
from torch_geometric_gcl._utils.sort import stable_argsort
from torch_geometric_gcl.data import Split
from torch_geometric_gcl.data.frozen import once
from torch_geometric_gcl.data.interactions import DROPPED, EVENTS, SEEN
from torch_geometric_gcl.data.nodes import tie_keys_of, tie_order
from torch_geometric_gcl.data.relations import (
    checked_pairs,
    count_nodes,
    pair_graph,
)
from torch_geometric_gcl.data.sequences import events_in_time
from torch_geometric_gcl.data.shards import own_pairs, totals_of
from torch_geometric_gcl.data.timeline import Timeline, has_times
from torch_geometric_gcl.data.weights import pair_weights
from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.kernels import as_numpy
from torch_geometric_gcl.scoring.readings import without_times
from torch_geometric_gcl.scoring.shared import Shared
from torch_geometric_gcl.serving.lists import Lists
from torch_geometric_gcl.serving.migrate import lists_of
from torch_geometric_gcl.tasks.protocols import RankingModule


class SplitLists:
    """Makes the lists that know the graph of one part of a split.

    Attributes:
        kind: The class whose rules these lists keep.
        described: The items that the task's models know without a training pair.
        is_shard: Whether the graphs have only the pairs of one rank's users.
        ranks: The lists know only the items of this rank's users.
    """

    described: Tensor | None = None
    ranks = ALONE

    def __init__(self, split: Split, key: EdgeType, is_sequential: bool) -> None:
        self._split, self._key, self._is_sequential = split, key, is_sequential
        train = split.train
        totals = totals_of(train, key)
        self.is_shard = totals.ranks != ALONE
        self.user_count, self.item_count = totals.counts
        self.size = len(self.user_count), len(self.item_count)
        self._popularity = totals.degrees[1]
        drop_pages()
        self.popular_score = self._popularity
        self.keep_seen = getattr(train, 'keep_seen', False)
        self.kind = lists_of(getattr(train, 'list_format', None))
        self._kept: dict[Hashable, Histories] = {}

    def of(self, model: RankingModule, part: str = 'known') -> Lists:
        """Returns a model's lists. The part 'known' gives those that are served."""
        part = 'train' if getattr(self._split, part) is None else part
        scorer = model.scorer()
        listable = model.listable_items().cpu()
        listable = listable if self.described is None else listable | self.described
        is_trained, linked = self.user_count > 0, model.linked_users()
        if linked is not None:
            is_trained = is_trained | linked[: len(is_trained)].cpu()
        scores, order = model.for_strangers(), scorer.order
        if scores is None:
            scores, order = self.popular_score.numpy(), self.popular_order.numpy()
        reads_events = scorer.reads_events or model.reading is not None
        return self.kind(
            scorer,
            Shared(
                kernels=scorer.kernels, name=scorer.name, order=order, scores=scores
            ),
            self.keep_seen,
            self.histories(part),
            partial(self.events if reads_events else self.histories, 'train'),
            self._marked(part, DROPPED) or Histories.empty(0),
            is_trained.numpy(),
            listable.numpy(),
            events=self.events(part) if reads_events else None,
            reading=model.reading,
            seen=self._marked(part, SEEN),
            has_later_rows=scorer.reads_events and part == 'test',
        )

    def events(self, part: str) -> Histories:
        """Returns each user's rows, with their ages when the training rows end."""
        graph = getattr(self._split, part)
        key = self._key
        present = self.present

        def rows() -> Histories:
            if not has_times(graph, key):  # Its pairs are listed oldest first.
                return without_times(self.histories(part))
            return Timeline.of(graph, key).by_user(present)

        return self._once(part, ('events', present, self._is_sequential), rows)

    @property
    def offers_seen(self) -> bool:
        """Returns whether a list may hold an item that its user has a row of."""
        graphs = (graph for graph in self._split if graph is not None)
        return self.keep_seen or any(SEEN in x[self._key] for x in graphs)

    @cached_property
    def present(self) -> float:
        """When the training rows end."""
        train = self._split.train
        return (
            Timeline.of(train, self._key).present
            if has_times(train, self._key)
            else 0.0
        )

    def histories(self, part: str) -> Histories:
        """Returns each user's items. A graph without times lists them oldest first."""
        graph, key = getattr(self._split, part), self._key

        def rows() -> Histories:
            drop_pages()
            if not self._is_sequential:
                own = self._of_own_users(graph)
                pairs, weight = checked_pairs(own, key)[0], pair_weights(own, key)
                return self._by_user(part, pairs, weight)
            is_timed = 'time' in graph[key] or EVENTS in graph[key]
            pairs = events_in_time(graph, key) if is_timed else graph[key].edge_index
            return self._by_user(part, pairs, None)

        return self._once(part, ('histories', self._is_sequential, self.ranks), rows)

    @cached_property
    def popular_order(self) -> Tensor:
        keys = tie_keys_of(self._split.train, self._key[2])
        order = tie_order(self.item_count, keys)  # The model Popularity does the same.
        return order[self._popularity[order].argsort(descending=True, stable=True)]

    def _of_own_users(self, graph: HeteroData) -> HeteroData:
        if self.ranks == ALONE or self.is_shard:
            return graph
        store, key = graph[self._key], self._key
        pairs, weight = own_pairs(
            store.edge_index, store.get('edge_weight'), self.ranks
        )
        size = count_nodes(graph, key[0]), count_nodes(graph, key[2])
        return pair_graph(key, pairs, size, weight)

    def _marked(self, part: str, name: str) -> Histories | None:
        """Returns the pairs that a graph has under a name, if it has any."""
        store = getattr(self._split, part)[self._key]
        if name not in store:
            return None
        return self._once(part, name, lambda: self._by_user(part, store[name], None))

    def _once(
        self, part: str, name: Hashable, compute: Callable[[], Histories]
    ) -> Histories:
        """Keeps some rows, which the tasks on a frozen graph share."""
        if (part, name) not in self._kept:
            graph = getattr(self._split, part)
            self._kept[part, name] = once(graph, (self._key, name), compute)
        return self._kept[part, name]

    def _by_user(self, part: str, pairs: Tensor, weight: Tensor | None) -> Histories:
        user, item = pairs.cpu()
        size = max(count_nodes(getattr(self._split, part), self._key[0]), self.size[0])
        ptr = F.pad(user.bincount(minlength=size).cumsum(0), (1, 0))
        order = stable_argsort(user).int()
        item = item.int().index_select(0, order)
        weights = None if weight is None else as_numpy(weight.cpu()[order])
        del order
        drop_pages()
        return Histories(ptr.numpy(), item.numpy(), weights)
