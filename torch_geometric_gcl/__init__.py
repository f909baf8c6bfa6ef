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
from torch_geometric_gcl.pipeline import (
    Comparison,
    Recommendation,
    Run,
    ScoredItem,
    Tuning,
    compare,
    report,
    train,
    tune,
)

__all__ = [
    'Comparison',
    'Recommendation',
    'Run',
    'ScoredItem',
    'Tuning',
    '__version__',
    'compare',
    'data',
    'datasets',
    'loader',
    'metrics',
    'models',
    'nn',
    'ops',
    'report',
    'tasks',
    'train',
    'training',
    'transforms',
    'tune',
]
