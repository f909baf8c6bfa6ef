"""The one training loop."""

from torch_geometric_gcl.training.callbacks import TensorBoard
from torch_geometric_gcl.training.history import History
from torch_geometric_gcl.training.trainer import Trainer

__all__ = ['History', 'TensorBoard', 'Trainer']
