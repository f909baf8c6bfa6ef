"""Batches for training."""

from torch_geometric_gcl.loader.triplet import TripletLoader

__all__ = ['TripletLoader']
