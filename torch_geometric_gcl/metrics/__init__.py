"""Measures of recommendations and of learned vectors."""

from torch_geometric_gcl.metrics.geometry import embedding_metrics
from torch_geometric_gcl.metrics.groups import group_recall, user_recall
from torch_geometric_gcl.metrics.pointwise import click_metrics, rating_metrics
from torch_geometric_gcl.metrics.probes import linear_probe, svm_probe
from torch_geometric_gcl.metrics.ranking import ranking_metrics
from torch_geometric_gcl.metrics.significance import paired_test

__all__ = [
    'click_metrics',
    'embedding_metrics',
    'group_recall',
    'linear_probe',
    'paired_test',
    'ranking_metrics',
    'rating_metrics',
    'svm_probe',
    'user_recall',
]
