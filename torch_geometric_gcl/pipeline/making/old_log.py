"""The pairs of the run that a warm start begins from, joined with a new log."""

import copy
import warnings

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl.data import Split, target_edge_type
from torch_geometric_gcl.data.cuts import PARTS
from torch_geometric_gcl.data.interactions import ATTRIBUTES, DROPPED
from torch_geometric_gcl.data.nodes import with_nodes
from torch_geometric_gcl.data.relations import (
    checked_pairs,
    first_occurrence,
    node_ids,
    pair_keys,
    place_of,
    reverses,
)
from torch_geometric_gcl.data.weights import ROWS, Rows
from torch_geometric_gcl.pipeline.making.source import make_split
from torch_geometric_gcl.pipeline.settings import Settings, call, keywords
from torch_geometric_gcl.tasks import NextItemTask, RankingTask, Task

CUTTING = {'split', 'valid_ratio', 'test_ratio'}


class OldLog:
    def __init__(self, split: Split, settings: Settings, name: str) -> None:
        self._split, self._name = split, name
        self._key = key = target_edge_type(split.train, settings.get('edge_type'))
        self._ids = [node_ids(split.train, node_type) for node_type in key[::2]]
        self._learned = checked_pairs(split.train, key)[0]
        self._known = (split.train if split.known is None else split.known)[key]
        #: Whether `split` has held out the latest rows, which only a refit will learn.
        self.needs_refit = False

    def split(
        self,
        task: type[Task],
        data: HeteroData | Split,
        settings: Settings,
        given: Settings,
        drop_missing: bool,
    ) -> Split:
        """One with the old pairs that `data` lacks, which holds out none that the old
        run has learned. It mends any inherited `settings` that do not fit the data."""
        graph = data.train if isinstance(data, Split) else data
        key = target_edge_type(graph, settings['edge_type'])
        if isinstance(data, HeteroData):
            for part in ('valid', 'test'):
                if ATTRIBUTES[part] in data[key] and f'{part}_ratio' not in given:
                    settings[f'{part}_ratio'] = None
        is_missing = ~torch.isin(
            self._keys(self._rows().pairs, graph), _present(data, key)
        )
        can_join = isinstance(data, HeteroData) and (
            issubclass(task, NextItemTask) or task.make_split is RankingTask.make_split
        )
        cleaning, count = (
            settings,
            len(pair_keys(self._rows().pairs[:, is_missing]).unique()),
        )
        note = f'{count:,} pair(s) of {self._name} are not in this data, and are '
        if count and not can_join and not drop_missing:
            warnings.warn(
                f'{note}left out: only a log of pairs can take them', stacklevel=4
            )
        elif count and isinstance(data, HeteroData):
            if not drop_missing:
                data = self._joined(task, data, settings, is_missing)
                cleaning = settings | {
                    'min_rating': None
                }  # The old rows have passed it.
            fate = 'dropped' if drop_missing else 'kept (--drop-missing drops them)'
            data = _noted(data, note + fate)
        if isinstance(data, HeteroData):
            data = self._with_table(data, key)
            is_free = not CUTTING & given.keys()
            has_news = bool(count) or len(_present(data, key)) > len(is_missing)
            if is_free and 'keep_seen' in keywords(task.make_split):
                if has_news or not settings['keep_seen']:
                    data = self._with_old_parts(data, settings)
            elif is_free and has_news and settings.get('split') == 'time':
                self.needs_refit = True
        return self._without_leaks(task, data, cleaning)

    def with_new_mask(self, split: Split) -> Split:
        """Marks the training pairs that the old run has not learned."""
        train = copy.copy(split.train)
        store = train[target_edge_type(train)]
        learned = self._keys(self._learned, train)
        store.new_mask = ~torch.isin(pair_keys(store.edge_index).cpu(), learned)
        return split._replace(train=train)

    def _rows(self) -> Rows:
        known = self._known
        if ROWS[0] in known:
            return Rows(*map(known.get, ROWS))
        return Rows(known.edge_index.long(), None, None)

    def _renumbered(self, pairs: Tensor, data: HeteroData) -> Tensor:
        """Old pairs by the nodes of `data`, with -1 for an id that it lacks."""
        key = self._key if self._key in data.edge_types else target_edge_type(data)
        sides = []
        for ids, node_type, side in zip(self._ids, key[::2], pairs, strict=True):
            index = {name: n for n, name in enumerate(node_ids(data, node_type))}
            places = torch.tensor([*(index.get(name, -1) for name in ids), -1])
            sides.append(places[side.clamp(max=len(ids))])
        return torch.stack(sides)

    def _keys(self, pairs: Tensor, data: HeteroData) -> Tensor:
        """Below 0 where `data` lacks an id."""
        return pair_keys(self._renumbered(pairs, data))

    def _joined(
        self, task: type[Task], data: HeteroData, settings: Settings, is_missing: Tensor
    ) -> HeteroData:
        key = target_edge_type(data, settings['edge_type'])
        data = call(task.clean, settings | {'k_core': 0, 'repeats': 'sum'}, data)
        data.notes = [note for note in data.notes if not note.startswith('Kept ')]
        for side, ids in enumerate(self._ids):
            data = with_nodes(data, key, side, ids)
        old, new = self._rows(), Rows.of(data, key)
        old = old._replace(pairs=self._renumbered(old.pairs, data))
        if (
            is_missing.float().mean() > 0.5
        ):  # Only new rows, which may repeat old pairs.
            is_missing = ~_is_among(old, new)
        rows, data = old.at(is_missing).then(new), copy.copy(data)
        for relation in reverses(data, key):
            del data[relation]
        store = data[key]
        for name in [name for name in store.edge_attrs() if 'edge_label' not in name]:
            del store[name]
        store.edge_index, store.edge_weight, store.time = rows
        if DROPPED in self._known:
            dropped = self._renumbered(self._known[DROPPED], data)
            store[DROPPED] = torch.cat([dropped, store.get(DROPPED, dropped[:, :0])], 1)
        return data

    def _with_table(self, data: HeteroData, key: tuple[str, str, str]) -> HeteroData:
        table = getattr(self._split.train, 'item_table', None)
        if table is None or hasattr(data, 'item_table'):
            return data
        note = f'The item table is that of {self._name}'
        data = _noted(with_nodes(data, key, 1, table['id']), note)
        data.item_table = table
        return data

    def _with_old_parts(self, data: HeteroData, settings: Settings) -> HeteroData:
        """Holds out what the old run did, and so none of the new rows. Where the lists
        keep seen items, a pair does not tell which of its rows that was."""
        key = target_edge_type(data, settings['edge_type'])
        keys = pair_keys(data[key].edge_index)
        parts = torch.zeros_like(keys, dtype=torch.int8)
        for part, code in PARTS.items():
            old = getattr(self._split, part)
            if not (
                old is None or ATTRIBUTES[part] in data[key] or settings['keep_seen']
            ):
                held = self._keys(old[self._key].edge_label_index, data)
                parts[torch.isin(keys.cpu(), held)] = code
        note = 'All new rows are learned. ' + (
            f'The pairs that {self._name} held out stay held out'
            if parts.any()
            else 'None of the log is held out'
        )
        data = _noted(data, f'{note} (a ratio or --split cuts it anew)')
        data[key].held_out_part = parts
        return data

    def _without_leaks(
        self, task: type[Task], data: HeteroData | Split, settings: Settings
    ) -> Split:
        split = make_split(task, data, settings)
        if (count := self._count_leaks(split)) and isinstance(data, HeteroData):
            key, data = target_edge_type(data, settings['edge_type']), copy.copy(data)
            learned = self._keys(self._learned, data)
            data[key].train_mask = torch.isin(pair_keys(data[key].edge_index), learned)
            count = self._count_leaks(split := make_split(task, data, settings))
        if count and not settings.get('keep_seen'):
            warnings.warn(
                f'{self._name} was trained on {count:,} of the held-out pairs, so the '
                'metrics are too high',
                stacklevel=5,
            )
        return split

    def _count_leaks(self, split: Split) -> int:
        key = target_edge_type(split.train)
        learned = self._keys(self._learned, split.train)
        return sum(
            int(torch.isin(pair_keys(part[key].edge_label_index), learned).sum())
            for part in (split.valid, split.test)
            if part is not None
        )


def _present(data: HeteroData | Split, key: tuple[str, str, str]) -> Tensor:
    """The keys of all its pairs, held out or not."""
    graphs = data if isinstance(data, Split) else [data]
    stores = [graph[key] for graph in graphs if graph is not None]
    names = ATTRIBUTES.values()
    pairs = [store[name] for store in stores for name in names if name in store]
    return torch.cat([pair_keys(index).cpu() for index in pairs])


def _is_among(old: Rows, new: Rows) -> Tensor:
    """Which old rows are also the first new row of their pair, by their time."""
    if old.time is None or new.time is None:
        return torch.zeros_like(old.pairs[0], dtype=torch.bool)
    new = new.at(first_occurrence(pair_keys(new.pairs)))
    place = place_of(pair_keys(old.pairs), pair_keys(new.pairs))
    return (place >= 0) & (new.time[place] == old.time)  # type: ignore[index]


def _noted(data: HeteroData, note: str) -> HeteroData:
    data = copy.copy(data)
    data.notes = [*getattr(data, 'notes', ()), note]
    return data
