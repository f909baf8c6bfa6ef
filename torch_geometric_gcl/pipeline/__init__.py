"""A run, from a file to answers in the file's own ids. The package's top level
exports these names."""

from torch_geometric_gcl.pipeline.answering.answers import ScoredItem
from torch_geometric_gcl.pipeline.answering.html_report import report
from torch_geometric_gcl.pipeline.answering.run import Run
from torch_geometric_gcl.pipeline.making.train import train
from torch_geometric_gcl.pipeline.studies.comparison import compare
from torch_geometric_gcl.pipeline.studies.comparison_table import Comparison
from torch_geometric_gcl.pipeline.studies.tuning import Tuning, tune
from torch_geometric_gcl.serving import Recommendation

__all__ = [
    'Comparison',
    'Recommendation',
    'Run',
    'ScoredItem',
    'Tuning',
    'compare',
    'report',
    'train',
    'tune',
]
