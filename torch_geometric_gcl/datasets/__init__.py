"""Published datasets and a generated one. Each holds one `HeteroData`."""

from torch_geometric_gcl.datasets.adagcl import LastFM, Yelp
from torch_geometric_gcl.datasets.demo import Demo
from torch_geometric_gcl.datasets.lightgcn import Gowalla, Yelp2018

__all__ = ['Demo', 'Gowalla', 'LastFM', 'Yelp', 'Yelp2018']

DATASETS = {name.lower(): globals()[name] for name in __all__}
