"""What models are trained for: a kind of target, its batches and its metrics."""

from torch_geometric_gcl.tasks.base import Task, TaskConfig
from torch_geometric_gcl.tasks.bundle import BundleTask
from torch_geometric_gcl.tasks.click import ClickTask
from torch_geometric_gcl.tasks.cold_start import ColdStartTask
from torch_geometric_gcl.tasks.knowledge import KnowledgeTask
from torch_geometric_gcl.tasks.next_item import NextItemTask
from torch_geometric_gcl.tasks.ranking import RankingConfig, RankingTask
from torch_geometric_gcl.tasks.rating import RatingTask
from torch_geometric_gcl.tasks.timed import TimedTask
from torch_geometric_gcl.tasks.user_batches import UserTask
from torch_geometric_gcl.tasks.whole_graph import (
    HistoryTask,
    WholeGraphConfig,
    WholeGraphTask,
)

__all__ = [
    'BundleTask',
    'ClickTask',
    'ColdStartTask',
    'HistoryTask',
    'KnowledgeTask',
    'NextItemTask',
    'RankingConfig',
    'RankingTask',
    'RatingTask',
    'Task',
    'TaskConfig',
    'TimedTask',
    'UserTask',
    'WholeGraphConfig',
    'WholeGraphTask',
]
