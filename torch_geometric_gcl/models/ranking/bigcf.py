import math

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl.models.ranking.embedding import EmbeddingModel
from torch_geometric_gcl.nn import L2Penalty, Nodes
from torch_geometric_gcl.nn.layers import total

FLOOR = 1e-5  # It is added to the probability of each positive.


class BIGCF(EmbeddingModel):
    r"""The model from `"Exploring the Individuality and Collectivity of Intents behind
    Interactions for Graph Collaborative Filtering" <https://arxiv.org/abs/2405.09042>`_,
    in the form of the authors' code for all pairs. Users and items each have a matrix
    :math:`\mathbf{C}` of intents, which scale a standard normal noise:

    .. math::
        \mathbf{G} = \sum_{l=1}^{L} \mathbf{\hat{A}}^l \mathbf{E}, \qquad \mathbf{Z} =
        \mathrm{softmax}(\mathbf{G} \mathbf{C}) \, \mathbf{C}^{\top}, \qquad \mathbf{H}
        = \mathbf{G} + \mathbf{Z} \odot \boldsymbol{\epsilon}

    It ranks by :math:`\mathbf{G}`, which is the mean of :math:`\mathbf{H}`. The terms
    are :obj:`bpr` (a mean), :obj:`l2` (the squared form, on the batch's three rows of
    :math:`\mathbf{E}` and on each :math:`\mathbf{C}`) and :obj:`contrast`. That sums
    five means of an InfoNCE over the batch's rows, with their repeats: of the users
    with the positives in :math:`\mathbf{H}`, and of each of the two with itself, in
    :math:`\mathbf{H}` and in :math:`\mathbf{Z}`.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        embedding_dim (int, optional): The width. (default: :obj:`64`)
        num_layers (int, optional): :math:`L`. (default: :obj:`3`)
        num_intents (int, optional): The columns of each :math:`\mathbf{C}`.
            (default: :obj:`128`)
        temperature (float, optional): The temperature of the contrast.
            (default: :obj:`0.2`)
        contrast_weight (float, optional): The weight of the contrast.
            (default: :obj:`0.8`)
        l2_weight (float, optional): The weight of the penalty.
            (default: :obj:`1e-4`)
    """

    fixed_shapes = False  # A node that the batch repeats has one noise.

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        embedding_dim: int = 64,
        num_layers: int = 3,
        num_intents: int = 128,
        temperature: float = 0.2,
        contrast_weight: float = 0.8,
        l2_weight: float = 1e-4,
    ) -> None:
        super().__init__(data, edge_type=edge_type, embedding_dim=embedding_dim)
        self.num_layers = check.count('num_layers', num_layers)
        self.encoder = self.bind(None, num_layers)
        self.temperature = check.positive('temperature', temperature)
        self.contrast_weight = check.non_negative('contrast_weight', contrast_weight)
        self.l2_weight = check.non_negative('l2_weight', l2_weight)
        self.l2 = L2Penalty('squared')
        size = 2, embedding_dim, check.count('num_intents', num_intents)
        self.intents = torch.nn.Parameter(self.embedding.new_empty(size))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        for weight in self.intents.detach():
            torch.nn.init.xavier_uniform_(weight)

    def forward(self) -> tuple[Tensor, Tensor]:
        return self.by_type(self.num_layers * self.encoder.readout(self.embedding, 1))

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        [layers] = self.encoder(self.embedding, batch)
        mean, at = layers.mean(1), layers[0].at
        sides = mean.user, torch.cat([mean.positive, mean.negative])
        g = [self.num_layers * x for x in sides]
        z = torch.cat(
            [(x @ c).softmax(1) @ c.T for x, c in zip(g, self.intents, strict=True)]
        )
        nodes, place = at.rows.unique(return_inverse=True)
        noise = torch.randn(len(nodes), self.embedding_dim, device=self.device)
        h, intent = Nodes(torch.cat(g) + z * noise[place], at), Nodes(z, at)

        alone = h.user, h.positive, intent.user, intent.positive
        contrasts = [self._contrast(h.user, h.positive)]
        contrasts += [self._contrast(x, x) for x in alone]
        penalty = self.l2(*layers[0]) + self.l2(*self.intents)
        return {
            **self.rank(h),
            'contrast': self.contrast_weight * total(contrasts),
            'l2': self.l2_weight * penalty,
        }

    def _contrast(self, x: Tensor, y: Tensor) -> Tensor:
        losses = ops.info_nce(x, y, self.temperature, reduction='none')
        return -torch.logaddexp(-losses, losses.new_full((), math.log(FLOOR))).mean()
