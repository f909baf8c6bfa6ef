"""Lists from an exported run, on NumPy alone. Nothing here imports torch."""

from torch_geometric_gcl.serving.exported import ExportedRun
from torch_geometric_gcl.serving.lines import (
    AudienceMember,
    Recommendation,
    ScoredItem,
    ScoredUser,
    SimilarItem,
)

__all__ = [
    'AudienceMember',
    'ExportedRun',
    'Recommendation',
    'ScoredItem',
    'ScoredUser',
    'SimilarItem',
]
