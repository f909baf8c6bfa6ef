"""Measures of recommendations."""

from torch_geometric_gcl.metrics.pointwise import click_metrics, rating_metrics
from torch_geometric_gcl.metrics.ranking import ranking_metrics

__all__ = ['click_metrics', 'ranking_metrics', 'rating_metrics']
