"""The zoo. A model is a plain module, built on the training graph."""

from torch_geometric_gcl.models.base import Model
from torch_geometric_gcl.models.ranking.base import EmbeddingModel, RankingModel
from torch_geometric_gcl.models.ranking.light_gcn import LightGCN
from torch_geometric_gcl.models.ranking.mf_bpr import MFBPR
from torch_geometric_gcl.models.ranking.popularity import Popularity
from torch_geometric_gcl.models.ranking.sim_gcl import SimGCL
from torch_geometric_gcl.models.ranking.xsim_gcl import XSimGCL

#: Every model by name. The command line, the docs and the tests read this.
ZOO: dict[str, type[Model]] = {
    cls.__name__: cls for cls in (Popularity, MFBPR, LightGCN, SimGCL, XSimGCL)
}

#: The trivial model that a run of each task is compared with.
BASELINES = {cls.task: cls for cls in (Popularity,)}

__all__ = [
    'MFBPR',
    'ZOO',
    'EmbeddingModel',
    'LightGCN',
    'Model',
    'Popularity',
    'RankingModel',
    'SimGCL',
    'XSimGCL',
]
