"""What `GraphContrast` does for an encoder that comes without views."""

import torch
from torch import Tensor

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.containers import Graph, node_stores
from torch_geometric_gcl.nn.graph_contrast.rows import Encoded
from torch_geometric_gcl.transforms import EdgeDropout, FeatureMasking

RECIPE = 'auto'
TEMPERATURE, MAX_NODES = 0.7, 1024
EDGE_RATE, FEATURE_RATE = 0.5, 0.5
MIN_FEATURES = 16  # Of fewer, the others cannot stand in for those that are masked.


def recipe_view(data: Graph) -> Graph:
    """Drops edges, and masks the features of the nodes that have many real ones."""
    data = EdgeDropout(EDGE_RATE)(data)
    for name, store in node_stores(data).items():
        x = store.get('x')
        is_dense = isinstance(x, Tensor) and x.layout == torch.strided
        if is_dense and x.is_floating_point() and x.size(-1) >= MIN_FEATURES:
            data = FeatureMasking(FEATURE_RATE, node_type=name)(data)
    return data


def check_rows(encoded: Encoded) -> None:
    """Refuses pooled rows, between which the recipe makes a classifier worse."""
    if encoded.graph is not None and len(encoded.x) != len(encoded.graph):
        raise InputError(
            'The encoder must return a row for each node: give the part of your model '
            "before the pooling, or pass level='graph'"
        )


class Centre(torch.nn.Module):
    """Subtracts the mean row. Unlike a learned projector, it needs no optimiser."""

    def forward(self, x: Tensor) -> Tensor:
        return x - x.mean(0)
