"""Published datasets and a generated one, each with one `HeteroData`; and public event
logs, which are files."""

from torch_geometric_gcl.datasets.adagcl import LastFM, Yelp
from torch_geometric_gcl.datasets.demo import Demo
from torch_geometric_gcl.datasets.iclrec import Beauty, Sports
from torch_geometric_gcl.datasets.lightgcn import Gowalla, Yelp2018
from torch_geometric_gcl.datasets.log_sources import LOGS
from torch_geometric_gcl.datasets.logs import log_file
from torch_geometric_gcl.datasets.sessions import Diginetica
from torch_geometric_gcl.datasets.side_information import (
    Book,
    Music,
    MusicalInstruments,
    Youshu,
)

__all__ = [
    'Beauty',
    'Book',
    'Demo',
    'Diginetica',
    'Gowalla',
    'LastFM',
    'Music',
    'MusicalInstruments',
    'Sports',
    'Yelp',
    'Yelp2018',
    'Youshu',
    'log_file',
]

DATASETS = {
    'demo': Demo,
    'lastfm': LastFM,
    'yelp': Yelp,
    'yelp2018': Yelp2018,
    'gowalla': Gowalla,
    'beauty': Beauty,
    'sports': Sports,
    'diginetica': Diginetica,
    'musical_instruments': MusicalInstruments,
    'music': Music,
    'book': Book,
    'youshu': Youshu,
}
#: All that may stand for the data of a run.
NAMES = *DATASETS, *LOGS
