"""Batches for training."""

from torch_geometric_gcl.loader.labelled import LabelLoader
from torch_geometric_gcl.loader.negatives import NegativeSampler
from torch_geometric_gcl.loader.neighbor_sampler import NeighborSampler
from torch_geometric_gcl.loader.sequence import SequenceLoader
from torch_geometric_gcl.loader.triplet import TripletLoader

__all__ = [
    'LabelLoader',
    'NegativeSampler',
    'NeighborSampler',
    'SequenceLoader',
    'TripletLoader',
]
