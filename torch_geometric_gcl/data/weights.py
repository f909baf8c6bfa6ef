"""The weights of a graph's edges."""

from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.degrees import degree
from torch_geometric_gcl.data.frozen import once
from torch_geometric_gcl.data.relations import first_occurrence, pair_keys, place_of


def checked_weights(data: HeteroData, key: EdgeType) -> Tensor | None:
    """Returns the weight of each edge, if they have any."""
    store = data[key]
    if (weight := store.get('edge_weight')) is None:
        return None
    if isinstance(weight, Tensor):
        weight = weight.detach().float()
    check.tensor('edge_weight', weight, 'float', (store.edge_index.size(1),))
    if len(wrong := (~weight.isfinite() | (weight < 0)).nonzero()):
        raise InputError(
            f"'edge_weight' is negative or not finite for {len(wrong):,} edge(s); the "
            f'first is edge {int(wrong[0]):,}, with {float(weight[wrong[0]]):g}'
        )
    return weight


def pair_weights(data: HeteroData, key: EdgeType) -> Tensor | None:
    """Returns the weight of each of the `checked_pairs`, or `None` if all are 1. As in
    PyG, the weights of a repeated edge add up."""
    return once(data, ('weights', key), lambda: _pair_weights(data, key))


def _pair_weights(data: HeteroData, key: EdgeType) -> Tensor | None:
    if (weight := checked_weights(data, key)) is None or (weight == 1).all():
        return None
    keys = pair_keys(data[key].edge_index)
    distinct = keys[first_occurrence(keys)]
    return degree(place_of(keys, distinct), weight, len(distinct))
