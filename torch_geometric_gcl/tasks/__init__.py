"""What models are trained for: a split, its batches and its metrics."""

from torch_geometric_gcl.tasks.base import Task
from torch_geometric_gcl.tasks.bundle import BundleTask
from torch_geometric_gcl.tasks.click import ClickTask
from torch_geometric_gcl.tasks.cold_start import ColdStartTask
from torch_geometric_gcl.tasks.next_item import NextItemTask
from torch_geometric_gcl.tasks.protocols import Recommender
from torch_geometric_gcl.tasks.ranking import RankingTask
from torch_geometric_gcl.tasks.rating import RatingTask

__all__ = [
    'BundleTask',
    'ClickTask',
    'ColdStartTask',
    'NextItemTask',
    'RankingTask',
    'RatingTask',
    'Recommender',
    'Task',
]
