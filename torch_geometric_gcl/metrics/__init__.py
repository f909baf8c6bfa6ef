"""Measures of recommendations."""

from torch_geometric_gcl.metrics.ranking import ranking_metrics

__all__ = ['ranking_metrics']
