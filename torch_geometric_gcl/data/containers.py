"""What PyG's containers have in common. The one node type of a `Data` is `None`."""

from typing import Any, TypeAlias

from torch_geometric.data import Data, HeteroData, TemporalData

from torch_geometric_gcl._utils.errors import InputTypeError

Graph: TypeAlias = Data | HeteroData
NodeType = str | None

ONE_TYPE = ('node', 'to', 'node')  # The relation that a `Data` is treated as.
#: The attribute that marks the nodes which a view has not dropped.
KEPT = 'kept_mask'
#: The attributes by whose length PyG counts the nodes, beside any with 'node' in it.
SIZED = {'x', 'feat', 'pos', 'batch', 'n_id', 'tf'}


def check_graph(data: Any) -> None:
    if not isinstance(data, Data | HeteroData | TemporalData):
        raise InputTypeError(
            f"'data' must be a Data, HeteroData or TemporalData (got {type(data)})"
        )


def as_hetero(data: Graph) -> HeteroData:
    """Returns the nodes of a `Data` and its edges with their weights, as one type."""
    if isinstance(data, HeteroData):
        return data
    if not isinstance(data, Data) or 'edge_index' not in data:
        raise InputTypeError("'data' must be a HeteroData, or a Data with 'edge_index'")
    edges = {'edge_index': data.edge_index, 'edge_weight': data.edge_weight}
    return HeteroData({'node': {'num_nodes': data.num_nodes}, ONE_TYPE: edges})


def node_stores(data: Graph) -> dict[NodeType, Any]:
    if isinstance(data, HeteroData):
        return dict(data.node_items())
    return {None: data.stores[0]}


def ends(store: Any) -> tuple[NodeType, NodeType]:
    """Returns the types of the sources and of the targets of a store of edges."""
    return (None, None) if store._key is None else store._key[::2]


def counts_nodes(names: Any) -> bool:
    """Returns whether PyG can count the nodes by attributes of these names."""
    return any(name in SIZED or 'node' in name for name in names)
