"""Lists from an exported run, on NumPy alone. Nothing here imports torch."""

from torch_geometric_gcl.serving.explanations import ScoredItem
from torch_geometric_gcl.serving.exported import ExportedRun
from torch_geometric_gcl.serving.questions import Recommendation, ScoredUser

__all__ = ['ExportedRun', 'Recommendation', 'ScoredItem', 'ScoredUser']
