"""A run, from a file to answers in the file's own ids."""

from torch_geometric_gcl.pipeline.run import Recommendation, Run
from torch_geometric_gcl.pipeline.train import train

__all__ = ['Recommendation', 'Run', 'train']
