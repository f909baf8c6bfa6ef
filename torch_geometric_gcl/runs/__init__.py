"""A run, from a file to answers in the file's own ids. The top level exports these."""

from torch_geometric_gcl.runs.evaluation import evaluate
from torch_geometric_gcl.runs.own_vectors import from_vectors
from torch_geometric_gcl.runs.reports.html_report import report
from torch_geometric_gcl.runs.run import Run
from torch_geometric_gcl.runs.studies.comparison import compare
from torch_geometric_gcl.runs.studies.comparison_table import Comparison
from torch_geometric_gcl.runs.studies.tuning import Tuning, tune
from torch_geometric_gcl.runs.training import train
from torch_geometric_gcl.serving import (
    AudienceMember,
    Recommendation,
    ScoredItem,
    ScoredUser,
    SimilarItem,
)

__all__ = [
    'AudienceMember',
    'Comparison',
    'Recommendation',
    'Run',
    'ScoredItem',
    'ScoredUser',
    'SimilarItem',
    'Tuning',
    'compare',
    'evaluate',
    'from_vectors',
    'report',
    'train',
    'tune',
]
