"""The zoo. A model is a plain module, built on the training graph."""

from torch_geometric_gcl.models.base import Model
from torch_geometric_gcl.models.blend.blend import Blend
from torch_geometric_gcl.models.bundle.midgn import MIDGN
from torch_geometric_gcl.models.feature.content_bpr import ContentBPR
from torch_geometric_gcl.models.feature.sim_clr import SimCLR
from torch_geometric_gcl.models.knowledge.kgcl import KGCL
from torch_geometric_gcl.models.knowledge.mcclk import MCCLK
from torch_geometric_gcl.models.knowledge.ranking_mcclk import RankingMCCLK
from torch_geometric_gcl.models.ranking.ada_gcl import AdaGCL
from torch_geometric_gcl.models.ranking.als import ALS
from torch_geometric_gcl.models.ranking.base import RankingModel
from torch_geometric_gcl.models.ranking.bigcf import BIGCF
from torch_geometric_gcl.models.ranking.direct_au import DirectAU
from torch_geometric_gcl.models.ranking.ease import EASE
from torch_geometric_gcl.models.ranking.embedding import EmbeddingModel
from torch_geometric_gcl.models.ranking.given_vectors import GivenVectors
from torch_geometric_gcl.models.ranking.graph_filter import GraphFilter
from torch_geometric_gcl.models.ranking.hccf import HCCF
from torch_geometric_gcl.models.ranking.history_gcl import HistoryGCL
from torch_geometric_gcl.models.ranking.item_knn import ItemKNN
from torch_geometric_gcl.models.ranking.light_gcl import LightGCL
from torch_geometric_gcl.models.ranking.light_gcn import LightGCN, LightGCNPlusPlus
from torch_geometric_gcl.models.ranking.long_tail import LongTail
from torch_geometric_gcl.models.ranking.mf_bpr import MFBPR
from torch_geometric_gcl.models.ranking.mfccl import MFCCL
from torch_geometric_gcl.models.ranking.mult_vae import MultVAE
from torch_geometric_gcl.models.ranking.multi_view_gcl import MultiViewGCL
from torch_geometric_gcl.models.ranking.ncl import NCL
from torch_geometric_gcl.models.ranking.ngcf import NGCF
from torch_geometric_gcl.models.ranking.popularity import Popularity
from torch_geometric_gcl.models.ranking.rec_dcl import RecDCL
from torch_geometric_gcl.models.ranking.scoring import ScoringModel
from torch_geometric_gcl.models.ranking.sgl import SGL
from torch_geometric_gcl.models.ranking.sim_gcl import SimGCL
from torch_geometric_gcl.models.ranking.softmax_gcl import SoftmaxGCL
from torch_geometric_gcl.models.ranking.towers import RCL, TwoTower
from torch_geometric_gcl.models.ranking.xsim_gcl import XSimGCL
from torch_geometric_gcl.models.rating.base import RatingModel
from torch_geometric_gcl.models.rating.baselines import GlobalMean, UserItemBias
from torch_geometric_gcl.models.rating.rgcl import RGCL
from torch_geometric_gcl.models.sequence.cl4s_rec import CL4SRec
from torch_geometric_gcl.models.sequence.icl_rec import ICLRec
from torch_geometric_gcl.models.sequence.sas_rec import SASRec
from torch_geometric_gcl.models.timed.buy_again import BuyAgain
from torch_geometric_gcl.models.timed.sequential_rules import SequentialRules
from torch_geometric_gcl.models.timed.taken_together import TakenTogether
from torch_geometric_gcl.models.timed.trending import Trending

#: Every model by name. The command line, the docs and the tests read this.
ZOO: dict[str, type[RankingModel]] = {
    cls.__name__: cls
    for cls in (
        Popularity,
        ItemKNN,
        EASE,
        GraphFilter,
        ALS,
        Trending,
        BuyAgain,
        SequentialRules,
        TakenTogether,
        Blend,
        MFBPR,
        DirectAU,
        MultVAE,
        NGCF,
        LightGCN,
        LightGCNPlusPlus,
        SGL,
        SimGCL,
        XSimGCL,
        SoftmaxGCL,
        MultiViewGCL,
        HistoryGCL,
        NCL,
        HCCF,
        BIGCF,
        AdaGCL,
        LightGCL,
        MFCCL,
        RecDCL,
        RCL,
        TwoTower,
        LongTail,
        GlobalMean,
        UserItemBias,
        RGCL,
        KGCL,
        MCCLK,
        RankingMCCLK,
        MIDGN,
        SASRec,
        CL4SRec,
        ICLRec,
        SimCLR,
        ContentBPR,
    )
}
#: A run of one of these opens without any code of the user's.
BUILT_IN = ZOO | {'GivenVectors': GivenVectors}

__all__ = [
    'ALS',
    'BIGCF',
    'EASE',
    'HCCF',
    'KGCL',
    'MCCLK',
    'MFBPR',
    'MFCCL',
    'MIDGN',
    'NCL',
    'NGCF',
    'RCL',
    'RGCL',
    'SGL',
    'ZOO',
    'AdaGCL',
    'Blend',
    'BuyAgain',
    'CL4SRec',
    'ContentBPR',
    'DirectAU',
    'EmbeddingModel',
    'GlobalMean',
    'GraphFilter',
    'HistoryGCL',
    'ICLRec',
    'ItemKNN',
    'LightGCL',
    'LightGCN',
    'LightGCNPlusPlus',
    'LongTail',
    'Model',
    'MultVAE',
    'MultiViewGCL',
    'Popularity',
    'RankingMCCLK',
    'RankingModel',
    'RatingModel',
    'RecDCL',
    'SASRec',
    'ScoringModel',
    'SequentialRules',
    'SimCLR',
    'SimGCL',
    'SoftmaxGCL',
    'TakenTogether',
    'Trending',
    'TwoTower',
    'UserItemBias',
    'XSimGCL',
]
