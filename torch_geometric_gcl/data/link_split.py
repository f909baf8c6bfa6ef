"""Reading the graphs of PyG's `RandomLinkSplit` as a split of likes."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils.config import Relation
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.events import Columns, joined
from torch_geometric_gcl.data.interactions import DROPPED
from torch_geometric_gcl.data.ratings import middle_of
from torch_geometric_gcl.data.relations import (
    count_nodes,
    pair_graph,
    pair_keys,
    reverses,
    target_edge_type,
)
from torch_geometric_gcl.data.split import Split
from torch_geometric_gcl.data.subset import select_edges

POSITIVES = 'pos_edge_label_index'


def split_of_likes(graphs: Sequence, edge_type: Relation | None = None) -> Split:
    """Returns a split in which all training likes are edges, all targets are likes, and
    `known` has both. Any other split than one of `RandomLinkSplit` stays as it is."""
    split = Split(*graphs)
    key = target_edge_type(split.train, edge_type)
    if not {'edge_label_index', POSITIVES} & {*split.train[key]}:
        return split
    given = {k: x for k, x in split._asdict().items() if x is not None and k != 'known'}
    rows = _labelled_pairs(given, key)
    least = _least_like(*rows['train'])
    likes = {name: pairs[:, label >= least] for name, (pairs, label) in rows.items()}
    dislikes = {name: pairs[:, label < least] for name, (pairs, label) in rows.items()}

    def up_to(name: str, graph: HeteroData) -> HeteroData:
        """Gives a graph the likes up to a part as its edges."""
        parts = [*given][: [*given].index(name) + 1]
        liked, barred = (
            torch.cat([own[part] for part in parts], 1) for own in (likes, dislikes)
        )
        return _with_likes(graph, key, liked, barred)

    out = {'train': up_to('train', split.train)}
    for before, name in zip(given, [*given][1:], strict=False):
        if likes[name].numel():
            out[name] = up_to(before, given[name])
            out[name][key].edge_label_index = likes[name]
    last = [*given][-1]
    store = up_to(last, given[last])[key]
    size = count_nodes(split.train, key[0]), count_nodes(split.train, key[2])
    known = pair_graph(key, store.edge_index, size, store.get('edge_weight'))
    known[key].update({name: store.get(name) for name in ('time', DROPPED)})
    return Split(**out, known=known if split.known is None else split.known)


def _labelled_pairs(
    graphs: dict[str, HeteroData], key: EdgeType
) -> dict[str, tuple[Tensor, Tensor]]:
    """Returns each graph's labelled pairs without the drawn negatives, and the labels
    that they had before the split. Beside negatives, PyG raises whole labels by one."""
    real = pair_keys([*graphs.values()][-1][key].edge_index)  # All but the test pairs.
    found: dict[str, tuple[Tensor, Tensor]] = {}
    has_negatives = False
    for name, graph in graphs.items():
        store = graph[key]
        stem = 'pos_edge_label' if POSITIVES in store else 'edge_label'
        if f'{stem}_index' not in store:
            raise InputError(f"The {name} graph has no 'edge_label_index' for {key}")
        pairs = store[f'{stem}_index'].long()
        label = store.get(stem, torch.ones_like(pairs[0]).float())
        if stem != 'edge_label':
            has_negatives = 'neg_edge_label' in store
        elif graph is not [*graphs.values()][-1] or name == 'train':
            has_negatives = not torch.isin(pair_keys(pairs[:, label == 0]), real).all()
        elif len(label):  # No edge tells of the last graph, but its labels may.
            earlier = found['train'][1]
            is_raised = label.max() > earlier.max() or label.min() < earlier.min()
            has_negatives |= bool(is_raised and label.min() == 0)
        if has_negatives:
            is_drawn = label == 0
            pairs, label = pairs[:, ~is_drawn], label[~is_drawn]
            label = label if label.is_floating_point() else label - 1
        found[name] = pairs, label
    return found


def _least_like(pairs: Tensor, label: Tensor) -> float:
    """Returns the lowest label that is a like, by the rule for ratings."""
    middle = middle_of(label.float(), pairs[0])
    return -torch.inf if middle is None else middle


def _with_likes(
    graph: HeteroData, key: EdgeType, liked: Tensor, barred: Tensor
) -> HeteroData:
    """Returns a graph without labels, whose edges and their reverses include the
    `liked` pairs and leave out the `barred` ones."""
    graph, mirrors = copy.copy(graph), reverses(graph, key)
    for relation in (key, *mirrors):
        store = graph[relation]
        for name in [name for name in store if 'edge_label' in name]:
            del store[name]
        own = (x if relation == key else x.flip(0) for x in (liked, barred))
        store.update(_changed({x: store[x] for x in store.edge_attrs()}, *own))
    graph[key][DROPPED] = barred if barred.numel() else None
    graph.target_edge_type = key
    return graph


def _changed(edges: Columns, liked: Tensor, barred: Tensor) -> Columns:
    keys = pair_keys(edges['edge_index'])
    added = liked[:, ~torch.isin(pair_keys(liked), keys)]
    edges = select_edges(edges, ~torch.isin(keys, pair_keys(barred)))
    return joined(edges, {'edge_index': added}) if added.numel() else edges
