"""Augmentations for any PyG pipeline. Each returns a view and leaves its input intact:
a `Data`, a `HeteroData`, a `TemporalData`, a `Batch` or a sampled mini-batch."""

from torch_geometric_gcl.transforms.addition import EdgeAddition
from torch_geometric_gcl.transforms.age import WeighByAge
from torch_geometric_gcl.transforms.attributes import AttributesAsUsers
from torch_geometric_gcl.transforms.combine import MultiView, RandomChoice
from torch_geometric_gcl.transforms.diffusion import Diffusion
from torch_geometric_gcl.transforms.dropout import (
    EdgeDropout,
    LayerwiseEdgeDropout,
    NodeDropout,
)
from torch_geometric_gcl.transforms.features import FeatureNoise, FeatureShuffle
from torch_geometric_gcl.transforms.knn import SimilarityGraph
from torch_geometric_gcl.transforms.masking import EdgeAttrMasking, FeatureMasking
from torch_geometric_gcl.transforms.subgraph import KHopSubgraph, RandomWalkSubgraph
from torch_geometric_gcl.transforms.svd import SVDView
from torch_geometric_gcl.transforms.temporal import TemporalSplit

__all__ = [
    'AttributesAsUsers',
    'Diffusion',
    'EdgeAddition',
    'EdgeAttrMasking',
    'EdgeDropout',
    'FeatureMasking',
    'FeatureNoise',
    'FeatureShuffle',
    'KHopSubgraph',
    'LayerwiseEdgeDropout',
    'MultiView',
    'NodeDropout',
    'RandomChoice',
    'RandomWalkSubgraph',
    'SVDView',
    'SimilarityGraph',
    'TemporalSplit',
    'WeighByAge',
]
