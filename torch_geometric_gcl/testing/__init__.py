"""The contract of the zoo, for testing a model of your own."""

from torch_geometric_gcl.testing.contract import check_model

__all__ = ['check_model']
