"""The times and the weights that a sampler goes by."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.containers import ONE_TYPE, Graph
from torch_geometric_gcl.data.relations import relations, reverses


class Times(NamedTuple):
    """Holds the time of each node by type, and from when each edge may be drawn."""

    nodes: dict[str, Tensor]
    edges: dict[EdgeType, Tensor]


def read_times(data: Graph, name: str | None) -> Times:
    """Returns the times under an attribute. As in PyG, they are those of the edges, or
    those of the nodes that the edges come from."""
    found = Times({}, {})
    if name is None:
        return found
    if isinstance(data, Data):
        is_of_edges = name in data and data.is_edge_attr(name)
        if is_of_edges and data.num_edges == data.num_nodes and 'edge' not in name:
            raise InputError(
                f"There are as many edges as nodes, so it is unclear whose '{name}' "
                "is: put 'edge' or 'node' into its name"
            )
        if name in data and not is_of_edges:
            found.nodes[ONE_TYPE[0]] = _checked(name, data[name], data.num_nodes)
    else:
        stores = ((k, store) for k, store in data.node_items() if name in store)
        found.nodes.update({k: _checked(name, x[name], x.num_nodes) for k, x in stores})
    for key, store in _edge_stores(data).items():
        if name in store and not (isinstance(data, Data) and found.nodes):
            found.edges[key] = _checked(name, store[name], store.num_edges)
        if key[0] in found.nodes:
            own = found.nodes[key[0]][store.edge_index[0].cpu()]
            found.edges[key] = own.maximum(found.edges.get(key, own))
    if not found.edges:
        raise InputError(f"'time_attr' is {name!r}, which no node or edge has")
    _check_reverses(data, name)
    return found


def read_weights(data: Graph, name: str | None) -> dict[EdgeType, Tensor]:
    """Returns the weights of the relations that have the attribute."""
    if name is None:
        return {}
    stores = ((key, x) for key, x in _edge_stores(data).items() if name in x)
    found = {key: _checked(name, x[name], x.num_edges) for key, x in stores}
    if not found:
        raise InputError(f"'weight_attr' is {name!r}, which no edge has")
    if not all(((x >= 0) & x.isfinite()).all() for x in found.values()):
        raise InputError(f"'{name}' must be finite, and not negative")
    return found


def _edge_stores(data: Graph) -> dict[EdgeType, Any]:
    if isinstance(data, Data):
        return {ONE_TYPE: data.stores[0]}
    return {key: data[key] for key in relations(data)}


def _checked(name: str, values: Any, size: int) -> Tensor:
    values = torch.as_tensor(values).detach().cpu()
    check.tensor(name, values.double(), 'float', (size,))
    if values.isnan().any():
        raise InputError(f"'{name}' must not be NaN")
    return values.double() if values.is_floating_point() else values.long()


def _check_reverses(data: Graph, name: str) -> None:
    """Refuses a reverse relation without times, through which later edges would
    come."""
    for key in () if isinstance(data, Data) else relations(data):
        untimed = [x for x in relations(data) if name not in data[x]]
        if untimed and name in data[key]:
            for other in set(untimed).intersection(reverses(data, key)):
                raise InputError(
                    f"{key} has a '{name}', so its reverse {other} needs it"
                )
