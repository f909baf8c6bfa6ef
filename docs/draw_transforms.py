"""Draws what each transform does to one small graph."""

from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch_geometric.data import Data
from torch_geometric.utils import to_dense_adj, to_undirected

from torch_geometric_gcl import transforms as T

KEPT, GONE, NEW = '#111827', '#d1d5db', '#ea580c'


def small_graph() -> Data:
    """A ring of ten with four chords. A node's features vary around the ring."""
    ring = torch.arange(10)
    chords = torch.tensor([[0, 1, 2, 5], [3, 7, 9, 8]])
    edges = torch.cat([torch.stack([ring, ring.roll(1)]), chords], dim=1)
    angle = ring * torch.pi / 5
    x = 0.55 + 0.4 * torch.stack([(2 * angle + shift).cos() for shift in (0, 2, 4)], 1)
    edges = to_undirected(edges)
    return Data(
        x,
        edges,
        torch.ones(edges.size(1), 1),
        pos=torch.stack([angle.sin(), angle.cos()], 1),
    )


def weights(view: Data) -> torch.Tensor:
    if 'svd_source' in view:
        product = view.svd_source @ view.svd_target.T
        return (product / product.max()).clamp(min=0)
    mask = view.edge_attr[:, 0] if 'edge_attr' in view else None
    if 'edge_layer_mask' in view:
        mask = view.edge_layer_mask.float().mean(1)
    adj = to_dense_adj(view.edge_index, edge_attr=mask, max_num_nodes=10)[0]
    return adj.maximum(adj.T)


def draw(axes, title: str, data: Data, view: Data) -> None:
    old, new = weights(data), weights(view)
    for pair in torch.triu_indices(10, 10, 1).T:
        line, was, weight = data.pos[pair].T.numpy(), old[*pair], float(new[*pair])
        if was and not weight:
            axes.plot(*line, ':', color=GONE)
        axes.plot(*line, color=KEPT if was else NEW, linewidth=1.8 * weight)
    for (x, y), features in zip(1.22 * data.pos.numpy(), view.x.numpy(), strict=True):
        box = x - 0.15, x + 0.15, y - 0.05, y + 0.05
        axes.imshow(features[None], cmap='Blues', vmin=0, vmax=1, extent=box)
    axes.scatter(*data.pos.T.numpy(), s=25, color=KEPT, zorder=3)
    axes.set(title=title, xlim=(-1.4, 1.4), ylim=(-1.35, 1.35))
    axes.title.set_fontsize(9)
    axes.set_axis_off()


def main(path: Path) -> None:
    torch.manual_seed(3)
    data = small_graph()
    views = {
        'The graph, with three features': data,
        'EdgeDropout(0.3)': T.EdgeDropout(0.3, exact=True)(data),
        'NodeDropout(0.2)': T.NodeDropout(0.2, exact=True)(data),
        'EdgeAddition(0.3)': T.EdgeAddition(0.3, fill_values={'edge_attr': 1})(data),
        'LayerwiseEdgeDropout(3, 0.4)\nthicker: in more layers': (
            T.LayerwiseEdgeDropout(3, 0.4)(data)
        ),
        'RandomWalkSubgraph(5, 0.1)': T.RandomWalkSubgraph(5, 0.1)(data),
        'KHopSubgraph(1, 0.1)': T.KHopSubgraph(1, 0.1)(data),
        'SVDView(3)\nthicker: more weight': T.SVDView(3)(data),
        'SimilarityGraph(2)': T.SimilarityGraph(2)(data),
        "FeatureMasking(0.4, 'all')": T.FeatureMasking(0.4, 'all')(data),
        "FeatureMasking(0.4, 'row')": T.FeatureMasking(0.4, 'row')(data),
        'FeatureNoise(0.3)': T.FeatureNoise(0.3)(data),
        'FeatureShuffle()': T.FeatureShuffle()(data),
        "EdgeAttrMasking(0.4, 'row')\nthinner: masked": (
            T.EdgeAttrMasking(0.4, 'row', fill_value=0.25)(data)
        ),
        'Diffusion(k=6)': T.Diffusion(k=6)(data),
        "EdgeDropout(0.3)\nby the centrality 'degree'": (
            T.EdgeDropout(0.3, centrality='degree')(data)
        ),
    }
    figure = Figure((9.6, 10.1), layout='constrained')
    for axes, (title, view) in zip(
        figure.subplots(4, 4).flat, views.items(), strict=True
    ):
        draw(axes, title, data, view)
    figure.savefig(path, dpi=100)


if __name__ == '__main__':
    main(Path(__file__).parent / 'images' / 'transforms.png')
