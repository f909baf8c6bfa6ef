"""Reading the run folders of formats 1 to 4 as today's. The rules that their lists
had are in `serving/migrate.py`, which needs no torch.

Nothing is rewritten on disk. A folder keeps its format even when it is resumed, because
its `data.pt` stays as it is.
"""

import copy
from pathlib import Path
from typing import Any

import torch
from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils import disk
from torch_geometric_gcl._utils.columns import TIME
from torch_geometric_gcl.data import EventLog, Split, target_edge_type
from torch_geometric_gcl.data.event_kinds import weights_of_events
from torch_geometric_gcl.data.interactions import DROPPED
from torch_geometric_gcl.data.relations import count_nodes
from torch_geometric_gcl.data.split import PUBLISHED, SERVED
from torch_geometric_gcl.data.timeline import Timeline, has_times
from torch_geometric_gcl.datasets import DATASETS
from torch_geometric_gcl.serving.migrate import list_format
from torch_geometric_gcl.serving.schema import Schema

Manifest = dict[str, Any]

#: Format 2 kept the log's rows on the graph `known`, if they said more than its pairs.
ROWS = {
    'edge_index': 'row_edge_label_index',
    'edge_weight': 'row_edge_label_weight',
    'time': 'row_edge_label_time',
}


def has_checksums(manifest: Manifest) -> bool:
    return manifest['format'] > 1


def learns_weights(manifest: Manifest) -> bool:
    """A blend used to choose fixed shares, and does so again when it is resumed."""
    return manifest['format'] > 2


def upgrade_manifest(manifest: Manifest, path: Path) -> Manifest:
    """One fit used to give all scores. For a search that has no winner yet, it is still
    open which will."""
    is_open = manifest['model'] == 'Auto' and not (path / 'winner/run.json').exists()
    if manifest['format'] < 3 and not is_open:
        manifest.setdefault('scored_by', {'valid': '', 'test': ''})
    return manifest


def refit_path(path: Path) -> Path:
    """Format 2 kept Auto's refit within its winner."""
    return old if (old := path / 'winner/refit').is_dir() else path / 'refit'


def upgrade_split(split: Split, manifest: Manifest, file: Path) -> Split:
    """Returns the graphs of a saved `file`. They stay the model's input, so its weights
    and answers hold."""
    train, format = split.train, manifest['format']
    if format > 4:
        return split
    key, rules = target_edge_type(train), train._global_store.pop('row_rules', None)
    train.log_schema = rules and {'rules': rules}
    policy = train._global_store.pop('list_policy', {})
    train.list_format = format if format < 3 else list_format(policy)
    if getattr(train, 'list_format', None) == 1:
        train[key[2]].tie_key = torch.arange(count_nodes(train, key[2]))
    if has_times(train, key):
        train.timeline = _by_rows(Timeline.of(train, key), file.stat().st_mtime)
    if any('edge_type' in store for store in train.edge_stores):
        train.skips_kinds = True  # MultiViewGCL did not read those of the triples.
    if format > 2:
        return split
    if (table := getattr(train, 'item_table', None)) is not None:
        table['has_even_neighbors'] = True
    for graph in (graph for graph in split if graph is not None):
        if manifest['format'] == 1:  # It ignored weights, and ranked all for everyone.
            split.train.protocol = PUBLISHED
            for store in graph.edge_stores:
                store.pop('edge_weight', None)
        elif graph is not split.train and split.known is not None:
            graph[key][DROPPED] = split.known[key].get(DROPPED)  # They had no times.
    return split


def _by_rows(rows: Timeline, saved_at: float) -> dict[str, Any]:
    """Returns what a timeline had while it counted rows, and not people. It ended after
    its last thousandth, or as long after that began as the hundredth before had
    taken."""
    time = rows.time[rows.time.double() < rows.clock.future_from(rows.time, saved_at)]
    last, late, earlier = (float(time[-1 - len(time) * n // 1000]) for n in (0, 1, 11))
    present = float(time[time.double() <= min(last, 2 * late - earlier)][-1])
    past = rows.age_at(present)[: len(rows.time) * 9 // 10 + 1]
    period = float(past[past > 0][-1]) if past.any() else 1.0
    counts_rows = dict.fromkeys(['votes', 'repeats', 'confirmed']) | {'usual_length': 1}
    return {'size': len(rows.time), 'present': present, 'period': period, **counts_rows}


def under_current_lists(train: HeteroData) -> HeteroData:
    """Returns a saved graph without the rules of its format's lists."""
    train = copy.copy(train)
    train.list_format = None
    train[target_edge_type(train)[2]].tie_key = None
    return train


def under_current_rules(split: Split, manifest: Manifest) -> Split:
    """Returns a saved split for further models, which get today's lists and metrics."""
    train = under_current_lists(split.train)
    train.timeline = train.skips_kinds = None
    if manifest['format'] == 1:
        is_published = manifest['data'] in DATASETS and manifest['data'] != 'demo'
        train.protocol = PUBLISHED if is_published else SERVED
    return split._replace(train=train)


def event_log(split: Split) -> EventLog:
    """Returns what is left of the rows in a folder that has no log. Their ratings and
    kinds are lost, and their weights include those of their kinds."""
    key = target_edge_type(split.train)
    if split.known is not None and ROWS['edge_index'] in split.known[key]:
        known = copy.copy(split.known)
        known[key].update({name: known[key].get(old) for name, old in ROWS.items()})
        split = split._replace(known=known)
    return EventLog.from_split(split)


def hashes_graph(manifest: Manifest) -> bool:
    """Returns whether a run knows its table by the hash of that table's graph."""
    return manifest['format'] < 5


def as_it_was_read(data: Any, manifest: Manifest, graphs: Path) -> Any:
    """Returns a table's graph as the run's release read it, to compare their hashes. It
    found the time only by its title, and read no sessions
    and no kinds of triples."""
    if not (hashes_graph(manifest) and isinstance(data, HeteroData)):
        return data
    data = _without(data, 'edge_kind')
    if 'session' in Schema.of(data).titles:
        data = _without(data, 'session')
    title = Schema.of(data).titles.get('time')
    if title and not TIME.named(manifest['settings'].get('time_col')).fits(title):
        data = _without(data, 'time')
    if manifest['format'] > 2 or not hasattr(data, 'unread'):
        return data
    return _before_format_3(data, manifest, graphs)


def _without(data: HeteroData, column: str) -> HeteroData:
    data = copy.copy(data)
    for store in data.edge_stores:
        for name in [name for name in store if name.endswith(column)]:
            del store[name]
    return data


def _before_format_3(data: HeteroData, manifest: Manifest, graphs: Path) -> HeteroData:
    """Kinds of event were weights, and quantities were not read. An item table's cells
    were read otherwise, so those of the saved `graphs` stand for them."""
    data, kinds = copy.copy(data), getattr(data, 'event_kinds', None)
    store, data.event_kinds = data[target_edge_type(data)], None
    if hasattr(data, 'item_table') and graphs.exists():
        saved = getattr(
            Split.from_dict(disk.load_tensors(graphs)).train, 'item_table', {}
        )
        if saved.get('id') == data.item_table['id']:
            data.item_table = saved
    for stem in ('', 'valid_edge_label_', 'edge_label_'):
        store.pop(f'{stem}quantity', None)
        if stem:
            store.pop(f'{stem}time', None)
        if kinds and (event := store.pop(f'{stem}event', None)) is not None:
            factors = weights_of_events(kinds, manifest['settings']['event_weights'])
            name = f'{stem or "edge_"}weight'
            store[name] = torch.tensor(factors)[event.long()] * store.get(name, 1)
    return data
