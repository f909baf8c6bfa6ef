"""A split and a torch model, in the form that the list policy takes."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl.data import Split
from torch_geometric_gcl.data.degrees import degree
from torch_geometric_gcl.data.interactions import DROPPED, EVENTS, SEEN
from torch_geometric_gcl.data.nodes import tie_keys_of, tie_order
from torch_geometric_gcl.data.relations import checked_pairs, count_nodes
from torch_geometric_gcl.data.sequences import events_in_time
from torch_geometric_gcl.data.timeline import Timeline, has_times
from torch_geometric_gcl.data.weights import pair_weights
from torch_geometric_gcl.loader import NegativeSampler
from torch_geometric_gcl.serving.baskets import Calendar, without_times
from torch_geometric_gcl.serving.histories import Histories
from torch_geometric_gcl.serving.lists import ListPolicy, Lists
from torch_geometric_gcl.tasks.protocols import RankingModule
from torch_geometric_gcl.tasks.rankers import ModelRanker, as_matrix


class SplitLists:
    """Makes the lists that know the graph of one part of a split.

    Attributes:
        described: The items that the task's models know without a training pair.
        sampler: Its matrix of the training pairs serves here too, to save memory.
    """

    described: Tensor | None = None
    sampler: NegativeSampler | None = None

    def __init__(self, split: Split, key: EdgeType, is_sequential: bool) -> None:
        self._split, self._key, self._is_sequential = split, key, is_sequential
        pairs, users, items = checked_pairs(train := split.train, key)
        self.size, (user, item) = (users, items), pairs.cpu()
        self.user_count = user.bincount(minlength=users)
        self.item_count = item.bincount(minlength=items)
        weight = pair_weights(train, key)
        self._popularity = degree(
            item, weight if weight is None else weight.cpu(), items
        )
        self.popular_score = self._popularity
        keep_seen, rules = getattr(train, 'keep_seen', False), train._global_store
        self.policy = ListPolicy(keep_seen, **rules.get('list_policy', {}))
        self._last: tuple[str, Lists] | None = None  # Only one part's are kept.
        self._events: tuple[str, Histories] | None = None
        self._matrix: tuple[Histories, ops.CSR] | None = None

    def of(self, model: RankingModule, part: str = 'known') -> Lists:
        """The part 'known' gives the lists that are served."""
        part = 'train' if getattr(self._split, part) is None else part
        own = getattr(model, 'listable_items', None)
        mask = self.item_count > 0 if own is None else own().cpu()
        mask = mask if self.described is None else mask | self.described
        ranker = ModelRanker(model, self, part)
        listable = (mask | self.policy.lists_unlearned).numpy()
        if self._last is None or self._last[0] != part:
            graph = getattr(self._split, part)
            barred = graph[self._key].get(DROPPED, torch.empty(2, 0, dtype=torch.long))
            seen = graph[self._key].get(SEEN)
            lists = Lists(
                ranker,
                self.policy,
                self.histories(part),
                self._by_user(part, barred, None),
                (self.user_count > 0).numpy(),
                listable,
                self.popular_order.numpy(),
                self.popular_score.numpy(),
                is_sequential=self._is_sequential,
                seen=None if seen is None else self._by_user(part, seen, None),
            )
            self._last, self._matrix = (part, lists), None
            pairs, sampler = graph[self._key].edge_index, self.sampler
            if sampler and pairs.to(sampler.edge_index).equal(sampler.edge_index):
                self._matrix = lists.known, sampler.to(model.device).seen
        is_trained = self.user_count > 0
        if (linked := getattr(model, 'linked_users', lambda: None)()) is not None:
            is_trained = is_trained | linked[: len(is_trained)].cpu()
        lists = replace(
            self._last[1],
            is_trained=is_trained.numpy(),
            ranker=ranker,
            listable=listable,
            takes_histories=getattr(model, 'takes_histories', True),
            events=self.events(part) if ranker.reads_events else None,
            reading=getattr(model, 'reading', None),
        )
        if (found := getattr(model, 'for_strangers', lambda: None)()) is None:
            return lists
        score, order = (x.cpu().numpy() for x in found)
        return replace(lists, popular_score=score, popular_order=order)

    def events(self, part: str) -> Histories:
        """Returns each user's rows, with their ages when the training rows end."""
        if self._events is None or self._events[0] != part:
            graph, key = getattr(self._split, part), self._key
            if not has_times(graph, key):  # Its pairs are listed oldest first.
                rows = without_times(self.histories(part))
            else:
                size = max(count_nodes(graph, key[0]), self.size[0])
                rows = Timeline.of(graph, key).by_user(size, self.calendar.present)
            self._events = part, rows
        return self._events[1]

    @property
    def offers_seen(self) -> bool:
        """Returns whether a list may hold an item that its user has a row of."""
        graphs = (graph for graph in self._split if graph is not None)
        return self.policy.keep_seen or any(SEEN in x[self._key] for x in graphs)

    @cached_property
    def calendar(self) -> Calendar:
        if not has_times(self._split.train, self._key):
            return Calendar()
        timeline = Timeline.of(self._split.train, self._key)
        return Calendar(timeline.present, timeline.clock.ticks)

    @cached_property
    def trained(self) -> Histories:
        return self.histories('train')

    def histories(self, part: str) -> Histories:
        """Returns each user's items. A graph without times lists them oldest first."""
        graph, key = getattr(self._split, part), self._key
        if not self._is_sequential:
            pairs, weight = checked_pairs(graph, key)[0], pair_weights(graph, key)
            return self._by_user(part, pairs, weight)
        is_timed = 'time' in graph[key] or EVENTS in graph[key]
        pairs = events_in_time(graph, key) if is_timed else graph[key].edge_index
        return self._by_user(part, pairs, None)

    def matrix(self, rows: Histories, device: torch.device) -> ops.CSR:
        """Returns the rows of the model's users. Only the latest matrix is kept."""
        if self._matrix is None or self._matrix[0] is not rows:
            self._matrix = None  # This frees it first.
            self._matrix = (
                rows,
                as_matrix(rows.take(np.arange(self.size[0])), self.size[1]),
            )
        if self._matrix[1].device != device:
            self._matrix = rows, self._matrix[1].to(device)
        return self._matrix[1]

    @cached_property
    def popular_order(self) -> Tensor:
        keys = tie_keys_of(self._split.train, self._key[2])
        order = tie_order(self.item_count, keys)  # The model Popularity does the same.
        return order[self._popularity[order].argsort(descending=True, stable=True)]

    def _by_user(self, part: str, pairs: Tensor, weight: Tensor | None) -> Histories:
        user, item = pairs.cpu()
        size = count_nodes(getattr(self._split, part), self._key[0])
        user, order = user.sort(stable=True)  # NumPy's stable sort is far slower.
        ptr = torch.searchsorted(user, torch.arange(max(size, self.size[0]) + 1))
        weights = None if weight is None else weight.cpu()[order].numpy()
        return Histories(ptr.numpy(), item[order].int().numpy(), weights)
