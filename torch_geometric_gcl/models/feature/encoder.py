from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.nn import MLP

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.features import checked_features


class FeatureEncoder(torch.nn.Module):
    """Holds the items' features, and a network from them to unit vectors. The scaling
    is fitted on the items with a training pair, and is saved with the weights."""

    x: Tensor
    mean: Tensor
    scale: Tensor

    def __init__(
        self,
        data: HeteroData,
        node_type: str,
        warm: Tensor,
        hidden_dims: Sequence[int],
        embedding_dim: int,
        dropout: float,
    ) -> None:
        super().__init__()
        x = checked_features(data, node_type)
        self.further_inputs = {(node_type, 'x')}
        fitted = x[warm & x.any(1)]
        if len(fitted) == 0:
            raise InputError('No item has both features and a training pair')
        spread = fitted.std(0, correction=0)
        self.register_buffer('x', x, persistent=False)
        self.register_buffer('mean', fitted.mean(0))
        self.register_buffer('scale', spread.reciprocal().where(spread > 1e-12, 0))
        self.mlp = MLP(
            [
                x.size(1),
                *check.counts('hidden_dims', hidden_dims, allow_empty=True),
                check.count('embedding_dim', embedding_dim),
            ],
            dropout=check.rate('dropout', dropout),
            norm=None,
        ).to(x.device)

    def reset_parameters(self) -> None:
        self.mlp.reset_parameters()

    def features(self, items: Tensor | slice = slice(None)) -> Tensor:
        """Returns them standardised. A row of zeros means none, and gets the mean."""
        x = self.x[items]
        return (x - self.mean) * self.scale * x.any(1, keepdim=True)

    def forward(self, x: Tensor) -> Tensor:
        return F.normalize(self.mlp(x))
