"""What models are trained for: a split, its batches and its metrics."""

from torch_geometric_gcl.tasks.base import Task
from torch_geometric_gcl.tasks.ranking import RankingTask

__all__ = ['RankingTask', 'Task']
