"""Which attributes of a graph hold a value for each edge.

PyG goes by length alone, and so takes the label of a graph with one edge for that
edge's, and the edges' ratings for the nodes' wherever there are as many of both.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.containers import KEPT, SIZED, Graph

#: Parts of the names of what a loader or a split asks the model about.
SUPERVISION = (
    'edge_label',
    '_edge_index',
    'input_id',
    'seed_time',
    'src_index',
    'dst_pos_index',
    'dst_neg_index',
    'num_sampled',
)
NEVER = {*SIZED, KEPT, 'ptr', 'face', 'x_batch', 'svd_source', 'svd_target'}
#: The edges own these only if nodes or graphs cannot.
RARELY = ('y', 'z', 'normal')
#: A view remembers its owners under this name, since its lengths coincide by chance.
OWNERS = '_is_per_edge'


def edge_attributes(data: Graph, store: Any) -> dict[str, int]:
    """Returns the names of the values per edge, with the dimension that runs over
    them."""
    count, found = store['edge_index'].size(1), {}
    for name in store:
        length, dim = length_of(data, store, name)
        if length == count and _is_per_edge(data, store, name, count):
            found[name] = dim
    setattr(store, OWNERS, {name: name in found for name in store})
    return found


def length_of(data: Graph, store: Any, name: str) -> tuple[int | None, int]:
    """Returns the number of entries of an attribute, if it has any, and their
    dimension."""
    value = store[name]
    if isinstance(value, list | tuple):
        return len(value), 0
    is_dense = isinstance(value, Tensor) and value.layout == torch.strided
    if not ((is_dense or isinstance(value, np.ndarray)) and value.ndim):
        return None, 0
    dim = data.__cat_dim__(name, value, store)
    return (value.shape[dim], dim) if isinstance(dim, int) else (None, 0)


def slices_of(data: Graph, store: Any) -> dict[str, Any]:
    """Returns where each graph of a batch starts in each attribute of a store."""
    table = getattr(data, '_slice_dict', {}) if isinstance(data, Batch) else {}
    return table if store._key is None else table.get(store._key, {})


def is_listed_by_graph(data: Graph, store: Any, name: str) -> bool:
    """A batch does not join lists and arrays: it lists those of its graphs."""
    return isinstance(store[name], list) and name in slices_of(data, store)


def _is_per_edge(data: Graph, store: Any, name: str, count: int) -> bool:
    if any(word in name for word in SUPERVISION) or name.endswith('_ptr'):
        return False
    if is_listed_by_graph(data, store, name):
        return False
    if 'edge' in name or name == 'e_id':
        return True
    if name in (known := getattr(store, OWNERS, {})):
        return known[name]
    if store._key is not None:
        return True
    if name in NEVER or 'node' in name or 'graph' in name:
        return False
    rivals = _rivals(data, store, name, count)
    if rivals is None or (
        rivals and (name in RARELY or name.endswith(('_mask', '_pe')))
    ):
        return False
    if not rivals or not count or (rivals == ['graph'] and name == 'time'):
        return True
    raise InputError(
        f'There are as many edges as {rivals[0]}s, so it is unclear which of them own '
        f"'{name}'. Name it 'edge_{name}' or '{rivals[0]}_{name}'"
    )


def _rivals(data: Graph, store: Any, name: str, count: int) -> list[str] | None:
    """Returns what else could own an attribute that is as long as the edges, or `None`
    if the graphs of a batch show that the edges do not."""
    slices = slices_of(data, store)
    own, edges = (slices.get(key, ()) for key in (name, 'edge_index'))
    if all(isinstance(x, Tensor) and x[-1].tolist() == count for x in (own, edges)):
        if not own.equal(edges):
            return None
        is_nodes = 'ptr' in store and own.equal(store.ptr.cpu())
        return ['node'] * is_nodes + ['graph'] * bool(own.diff().eq(1).all())
    num_graphs = data.num_graphs if isinstance(data, Batch) else 1
    return ['node'] * (data.num_nodes == count) + ['graph'] * (num_graphs == count)
