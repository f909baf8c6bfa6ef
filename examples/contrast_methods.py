"""The standard methods of graph contrast, each in a few lines around any encoder.

Pretrains an encoder without labels, and probes its frozen vectors:

    python examples/contrast_methods.py CCA-SSG Cora
"""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import torch
from torch.nn import ELU, BatchNorm1d, Identity, Linear, PReLU, Sequential, Sigmoid
from torch_geometric.data import Batch
from torch_geometric.datasets import Planetoid, TUDataset
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GCN, MLP, GCNConv, GINConv, LGConv, global_add_pool
from torch_geometric.transforms import Compose, NormalizeFeatures
from torch_geometric.utils import add_remaining_self_loops

from torch_geometric_gcl import nn
from torch_geometric_gcl import transforms as T
from torch_geometric_gcl.metrics import linear_probe, svm_probe
from torch_geometric_gcl.nn import GraphContrast

# The methods. Each takes a function that makes an encoder, and the encoder's width.


def drop(edges, features, centrality=None):
    thin = T.EdgeDropout(edges, symmetric=False, centrality=centrality)
    return Compose([thin, T.FeatureMasking(features, centrality=centrality)])


def grace(encoder, width, centrality=None):
    head = MLP([width] * 3, act='elu', norm=None)
    views = drop(0.4, 0.4, centrality)
    return GraphContrast(encoder(), views, nn.NTXentLoss(0.4), projector=head)


def gca(encoder, width):
    return grace(encoder, width, centrality='degree')


def cca_ssg(encoder, width, features=0.1, redundancy_weight=1e-3):
    return GraphContrast(encoder(), drop(0.4, features), nn.CCALoss(redundancy_weight))


def bgrl(encoder, width):
    pair, loss = (encoder(), encoder()), nn.BootstrapLoss()
    predictor = MLP([width, 512, width], act='prelu', norm=None)
    return GraphContrast(pair, drop(0.5, 0.5), loss, predictor=predictor, momentum=0.95)


def dgi(encoder, width):
    heads = None, Sequential(Sigmoid(), Linear(width, width, bias=False))
    loss, shuffle = nn.JSDLoss(), T.FeatureShuffle()
    return GraphContrast(encoder(), None, loss, 'node-graph', heads, corruption=shuffle)


def mvgrl(encoder, width):
    pair, views = (encoder(), encoder()), (None, T.Diffusion(0.2, k=16))
    heads = None, Sequential(Sigmoid(), Linear(width, width, bias=False))
    loss, shuffle = nn.JSDLoss(), T.FeatureShuffle()
    return GraphContrast(pair, views, loss, 'node-graph', heads, corruption=shuffle)


def info_graph(encoder, width):
    heads = [MLP([width] * 4, norm=None) for _ in ('nodes', 'graphs')]
    return GraphContrast(encoder(), None, nn.JSDLoss(), 'node-graph', heads)


def graph_cl(encoder, width):
    views, loss = (None, T.NodeDropout(0.2)), nn.InfoNCELoss(0.2, decoupled=True)
    return GraphContrast(encoder(), views, loss, 'graph', MLP([width] * 3, norm=None))


def neighbors(encoder, width):
    """It is called with `positives=data.edge_index`."""
    return GraphContrast(encoder(), drop(0.2, 0.3), nn.InfoNCELoss(0.5))


# The encoders, which are plain PyG.


class Convolutions(torch.nn.Module):
    """GCN layers, each with its activation."""

    def __init__(self, *widths, act=PReLU, norm=Identity):
        super().__init__()
        self.convs = torch.nn.ModuleList(GCNConv(*pair) for pair in pairwise(widths))
        self.acts = torch.nn.ModuleList(Sequential(norm(n), act()) for n in widths[1:])

    def forward(self, x, edge_index, edge_weight=None):
        for conv, act in zip(self.convs, self.acts, strict=True):
            x = act(conv(x, edge_index, edge_weight))
        return x


class Isomorphism(torch.nn.Module):
    """Three GIN layers, whose outputs are joined."""

    def __init__(self, features, width):
        super().__init__()
        part = width // 3
        layers = (MLP([n, part, part], norm=None) for n in (features, part, part))
        self.convs = torch.nn.ModuleList(map(GINConv, layers))
        self.norms = torch.nn.ModuleList(BatchNorm1d(part) for _ in range(3))

    def forward(self, x, edge_index):
        layers = []
        for conv, norm in zip(self.convs, self.norms, strict=True):
            layers.append(x := norm(conv(x, edge_index).relu()))
        return torch.cat(layers, dim=1)


class Smoothing(torch.nn.Module):
    """A GCN of two layers, with one matrix of weights and no activation."""

    def __init__(self, features, width):
        super().__init__()
        self.linear, self.conv = Linear(features, width), LGConv()

    def forward(self, x, edge_index):
        edge_index = add_remaining_self_loops(edge_index, num_nodes=len(x))[0]
        return self.conv(self.conv(self.linear(x), edge_index), edge_index)


def two_layers(features, width, **options):
    return Convolutions(features, 256, width, **options)


# The settings, and the loop.


class Recipe(NamedTuple):
    method: Callable
    encoder: Callable  # Of the number of features and the width.
    width: int
    epochs: int
    learning_rate: float = 1e-3
    weight_decay: float = 0
    normalize: bool = True  # Whether each node's features are scaled to a sum of 1.
    positives: str | None = None  # An attribute of the graph.


RAW = {'weight_decay': 1e-5, 'normalize': False}
RECIPES = {
    ('GRACE', 'Cora'): Recipe(grace, partial(two_layers, act=ELU), 128, 200, **RAW),
    ('GCA', 'Cora'): Recipe(gca, partial(two_layers, act=ELU), 128, 200, **RAW),
    ('CCA-SSG', 'Cora'): Recipe(cca_ssg, partial(GCN, num_layers=2), 512, 50),
    ('CCA-SSG', 'CiteSeer'): Recipe(
        partial(cca_ssg, features=0, redundancy_weight=5e-4),
        partial(GCN, num_layers=1),
        512,
        20,
    ),
    ('BGRL', 'Cora'): Recipe(
        bgrl, partial(two_layers, norm=BatchNorm1d), 256, 200, **RAW
    ),
    ('DGI', 'Cora'): Recipe(dgi, Convolutions, 512, 200),
    ('MVGRL', 'Cora'): Recipe(mvgrl, Convolutions, 512, 150),
    ('Neighbors', 'Cora'): Recipe(
        neighbors, Smoothing, 256, 150, positives='edge_index'
    ),
    **{
        (name, data): Recipe(method, Isomorphism, 96, 20)
        for name, method in (('InfoGraph', info_graph), ('GraphCL', graph_cl))
        for data in ('MUTAG', 'PROTEINS')
    },
}


def load(name, root, recipe):
    if name in ('MUTAG', 'PROTEINS'):
        return list(TUDataset(root, name))
    return list(
        Planetoid(
            root, name, transform=NormalizeFeatures() if recipe.normalize else None
        )
    )


def build(recipe, graphs):
    encoder = partial(recipe.encoder, graphs[0].num_features, recipe.width)
    return recipe.method(encoder, recipe.width)


def pretrain(contrast, graphs, recipe):
    rate, decay = recipe.learning_rate, recipe.weight_decay
    optimizer = torch.optim.Adam(contrast.parameters(), rate, weight_decay=decay)
    loader = DataLoader(graphs, 128, shuffle=True) if len(graphs) > 1 else graphs
    contrast.train()
    for _ in range(recipe.epochs):
        for data in loader:
            optimizer.zero_grad()
            contrast(data, positives=data.get(recipe.positives)).backward()
            optimizer.step()


@torch.no_grad()
def probe(contrast, graphs, seed=0):
    """Scores the nodes of one graph on its split, or several graphs on ten folds."""
    data = Batch.from_data_list(graphs)
    x = contrast.eval().encoder(data.x, data.edge_index)
    if len(graphs) > 1:
        return svm_probe(global_add_pool(x, data.batch), data.y, seed=seed)
    if isinstance(diffusion := contrast.views[1], T.Diffusion):
        view = diffusion(graphs[0])
        x = x + contrast.second_encoder(view.x, view.edge_index, view.edge_weight)
    return linear_probe(x, data.y, (data.train_mask, data.val_mask, data.test_mask))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('method', choices=sorted({name for name, _ in RECIPES}))
    parser.add_argument('data', choices=sorted({data for _, data in RECIPES}))
    parser.add_argument('--root', default='data', help='where PyG keeps its downloads')
    args = parser.parse_args()
    if (recipe := RECIPES.get((args.method, args.data))) is None:
        parser.error(f'there are settings only for {list(RECIPES)}')

    torch.manual_seed(0)
    graphs = load(args.data, args.root, recipe)
    contrast = build(recipe, graphs)
    pretrain(contrast, graphs, recipe)
    print(
        'valid accuracy {valid:.4f}, test {test:.4f}'.format(**probe(contrast, graphs))
    )


if __name__ == '__main__':
    main()
