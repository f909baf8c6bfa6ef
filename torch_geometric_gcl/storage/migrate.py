"""Reading the run folders of formats 1 to 3 as today's. No other file knows them.

Nothing is rewritten on disk. A folder keeps its format even when it is resumed, because
its `data.pt` stays as it is.
"""

import copy
from pathlib import Path
from typing import Any

import torch
from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils import disk
from torch_geometric_gcl.data import EventLog, Split, target_edge_type
from torch_geometric_gcl.data.interactions import DROPPED
from torch_geometric_gcl.data.split import PUBLISHED, SERVED
from torch_geometric_gcl.data.weights import weights_of_events
from torch_geometric_gcl.datasets import DATASETS

Manifest = dict[str, Any]

#: The rules of the lists, where a format's differ from today's.
POLICIES = {2: {'keeps_basket': True, 'reads_repeats': False, 'has_details': False}}
POLICIES[1] = POLICIES[2] | {
    'folds_in': False,
    'lists_unlearned': True,
    'ties_by_index': True,
}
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


def upgrade_split(split: Split, manifest: Manifest) -> Split:
    """The saved graphs stay the model's input, so its weights and answers hold."""
    if (policy := POLICIES.get(manifest['format'])) is None:
        return split
    split.train.list_policy, key = policy, target_edge_type(split.train)
    if (table := getattr(split.train, 'item_table', None)) is not None:
        table['has_even_neighbors'] = True
    for graph in (graph for graph in split if graph is not None):
        if manifest['format'] == 1:  # It ignored weights, and ranked all for everyone.
            split.train.protocol = PUBLISHED
            for store in graph.edge_stores:
                store.pop('edge_weight', None)
        elif graph is not split.train and split.known is not None:
            graph[key][DROPPED] = split.known[key].get(DROPPED)  # They had no times.
    return split


def under_current_rules(split: Split, manifest: Manifest) -> Split:
    """Returns a saved split for further models, which get today's lists and metrics."""
    train = copy.copy(split.train)
    train.list_policy = None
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


def as_it_was_read(data: Any, manifest: Manifest, graphs: Path) -> HeteroData | Split:
    """Returns a table's graph as the run's release read it, to compare their hashes.
    That release read the cells of an item table otherwise, so those of the saved
    `graphs` stand for them."""
    if manifest['format'] > 2 or isinstance(data, Split) or not hasattr(data, 'unread'):
        return data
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
