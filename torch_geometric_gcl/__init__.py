"""Contrastive learning for recommendation, as a PyTorch Geometric extension."""

from torch_geometric_gcl import (
    data,
    datasets,
    loader,
    metrics,
    models,
    nn,
    ops,
    tasks,
    training,
    transforms,
)
from torch_geometric_gcl._version import __version__
from torch_geometric_gcl.pipeline import Recommendation, Run, train

__all__ = [
    'Recommendation',
    'Run',
    '__version__',
    'data',
    'datasets',
    'loader',
    'metrics',
    'models',
    'nn',
    'ops',
    'tasks',
    'train',
    'training',
    'transforms',
]
