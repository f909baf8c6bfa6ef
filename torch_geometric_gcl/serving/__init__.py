"""Lists from an exported run, on NumPy alone. Nothing here imports torch."""

from torch_geometric_gcl.serving.exported import ExportedRun
from torch_geometric_gcl.serving.questions import Recommendation

__all__ = ['ExportedRun', 'Recommendation']
