"""Layers and losses that work alone, in anyone's training loop."""

from torch_geometric_gcl.nn.adjacency import bipartite_adjacency, dropout_entries
from torch_geometric_gcl.nn.clustering import k_means
from torch_geometric_gcl.nn.contrast import Contrast
from torch_geometric_gcl.nn.conv_encoder import ConvEncoder
from torch_geometric_gcl.nn.covariance_losses import (
    BarlowTwinsLoss,
    CCALoss,
    VICRegLoss,
)
from torch_geometric_gcl.nn.encoder import Encoder
from torch_geometric_gcl.nn.geometry_losses import (
    AlignmentLoss,
    BootstrapLoss,
    UniformityLoss,
)
from torch_geometric_gcl.nn.graph_contrast import GraphContrast
from torch_geometric_gcl.nn.graph_filter import GraphFilter
from torch_geometric_gcl.nn.graph_softmax import GraphSoftmaxLoss
from torch_geometric_gcl.nn.intent_routing_conv import IntentRoutingConv
from torch_geometric_gcl.nn.jsd_loss import JSDLoss
from torch_geometric_gcl.nn.layers import Layers, Nodes
from torch_geometric_gcl.nn.light_encoder import LightEncoder
from torch_geometric_gcl.nn.light_gcn_conv import LightGCNConv
from torch_geometric_gcl.nn.link_contrast import LinkContrast
from torch_geometric_gcl.nn.losses import Discriminator, InfoNCELoss, NTXentLoss
from torch_geometric_gcl.nn.low_rank import LowRankConv
from torch_geometric_gcl.nn.memory import KeyQueue, MemoryBank
from torch_geometric_gcl.nn.noise import EmbeddingNoise
from torch_geometric_gcl.nn.ranking_losses import (
    BatchSoftmaxLoss,
    BPRLoss,
    L2Penalty,
    SampledSoftmaxLoss,
)
from torch_geometric_gcl.nn.relation_conv import PathAttentionConv, RelationAwareConv
from torch_geometric_gcl.nn.review_conv import ReviewConv
from torch_geometric_gcl.nn.sequence_encoder import SequenceEncoder
from torch_geometric_gcl.nn.sequence_views import (
    SequenceChoice,
    SequenceCrop,
    SequenceMask,
    SequenceReorder,
)
from torch_geometric_gcl.nn.spectral import spectral_embedding
from torch_geometric_gcl.nn.view_generators import (
    DenoisingViewGenerator,
    VariationalViewGenerator,
)
from torch_geometric_gcl.nn.views import View

__all__ = [
    'AlignmentLoss',
    'BPRLoss',
    'BarlowTwinsLoss',
    'BatchSoftmaxLoss',
    'BootstrapLoss',
    'CCALoss',
    'Contrast',
    'ConvEncoder',
    'DenoisingViewGenerator',
    'Discriminator',
    'EmbeddingNoise',
    'Encoder',
    'GraphContrast',
    'GraphFilter',
    'GraphSoftmaxLoss',
    'InfoNCELoss',
    'IntentRoutingConv',
    'JSDLoss',
    'KeyQueue',
    'L2Penalty',
    'Layers',
    'LightEncoder',
    'LightGCNConv',
    'LinkContrast',
    'LowRankConv',
    'MemoryBank',
    'NTXentLoss',
    'Nodes',
    'PathAttentionConv',
    'RelationAwareConv',
    'ReviewConv',
    'SampledSoftmaxLoss',
    'SequenceChoice',
    'SequenceCrop',
    'SequenceEncoder',
    'SequenceMask',
    'SequenceReorder',
    'UniformityLoss',
    'VICRegLoss',
    'VariationalViewGenerator',
    'View',
    'bipartite_adjacency',
    'dropout_entries',
    'k_means',
    'spectral_embedding',
]
