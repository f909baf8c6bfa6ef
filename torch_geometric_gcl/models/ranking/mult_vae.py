from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Linear, Parameter
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl.models.ranking.base import RankingModel
from torch_geometric_gcl.ops.scoring import as_matrix
from torch_geometric_gcl.scoring.autoencoder import Autoencoder
from torch_geometric_gcl.scoring.base import Scorer
from torch_geometric_gcl.tasks import UserTask


class MultVAE(RankingModel):
    r"""The model from `"Variational Autoencoders for Collaborative Filtering"
    <https://arxiv.org/abs/1802.05814>`_. It has no table of users. For a user's row of
    weights :math:`\mathbf{r}`, and with affine maps :math:`f_1` to :math:`f_4`:

    .. math::
        [\boldsymbol{\mu}, \ln \boldsymbol{\sigma}^2] = f_2(\tanh f_1(\mathrm{drop}(
        \mathbf{r} / \| \mathbf{r} \|))), \qquad \hat{\mathbf{y}} = f_4(\tanh
        f_3(\boldsymbol{\mu} + \boldsymbol{\sigma} \odot \boldsymbol{\epsilon}))

    Lists have no dropout and no noise :math:`\boldsymbol{\epsilon}`. Both terms are
    means over the batch's users: :obj:`likelihood` of :math:`-\mathbf{r}^{\top} \ln
    \mathrm{softmax}(\hat{\mathbf{y}})`, and :obj:`kl` of :math:`\beta` times the
    divergence from the standard normal. An epoch takes time in proportion to the users
    times the items.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        hidden_dim (int, optional): The width of the two hidden layers.
            (default: :obj:`600`)
        latent_dim (int, optional): That of :math:`\boldsymbol{\mu}`.
            (default: :obj:`200`)
        dropout (float, optional): The share of a user's items that a step hides.
            (default: :obj:`0.5`)
        kl_weight (float, optional): The most that :math:`\beta` becomes.
            (default: :obj:`0.2`)
        anneal_steps (int, optional): Up to then, :math:`\beta` is the number of steps
            so far over this one. At 0, it starts at its most. (default: :obj:`200000`)
    """

    task, fixed_shapes = UserTask, False
    node_tables: ClassVar = {'encoding': ('item',), 'decoding': ('item',)}
    search_space: ClassVar = {'dropout': (0.3, 0.8)}
    num_steps: Tensor

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        hidden_dim: int = 600,
        latent_dim: int = 200,
        dropout: float = 0.5,
        kl_weight: float = 0.2,
        anneal_steps: int = 200_000,
    ) -> None:
        super().__init__(data, edge_type=edge_type)
        width = check.count('hidden_dim', hidden_dim)
        self.dropout = check.rate('dropout', dropout)
        self.kl_weight = check.non_negative('kl_weight', kl_weight)
        self.anneal_steps = check.count('anneal_steps', anneal_steps, 0)
        self.encoding = Parameter(torch.empty(self.num_items, width))
        self.encoding_bias = Parameter(torch.empty(width))
        self.to_latent = Linear(width, 2 * check.count('latent_dim', latent_dim))
        self.from_latent = Linear(latent_dim, width)
        # Its last column is the bias, so that a dot product is the score.
        self.decoding = Parameter(torch.empty(self.num_items, width + 1))
        self.register_buffer('num_steps', torch.zeros(()))
        self._rows = self._trained()
        self.to(self.edge_index.device).reset_parameters()

    def reset_parameters(self) -> None:
        r"""Draws the learnable parameters again."""
        for weight in (self.encoding, self.decoding[:, :-1]):
            torch.nn.init.xavier_uniform_(weight.detach())
        for bias in (self.encoding_bias, self.decoding[:, -1]):
            torch.nn.init.normal_(bias.detach(), std=0.001)
        for layer in (self.to_latent, self.from_latent):
            torch.nn.init.xavier_uniform_(layer.weight)
            torch.nn.init.normal_(layer.bias, std=0.001)
        self.num_steps.zero_()

    def forward(self) -> tuple[Tensor, Tensor]:
        mean = self._encoded(self._pairs(), 0.0)[0]
        return self._decoded(mean), self.decoding

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        users = batch[self.edge_type[0]].n_id.cpu()
        check.in_range('n_id', users, self.num_users)
        rows = as_matrix(self._rows.take(users.numpy()), self.num_items, self.device)
        mean, log_variance = self._encoded(rows, self.dropout)
        query = self._decoded(mean + (log_variance / 2).exp() * torch.randn_like(mean))

        # An InfoNCE is the log-sum-exp less one logit, here that of the first item.
        first = torch.zeros(len(users), dtype=torch.long, device=self.device)
        counts = ops.scatter(rows, rows.weight)
        push = ops.info_nce(
            query,
            self.decoding,
            1.0,
            positive=first,
            weight=counts,
            normalize=False,
            reduction='sum',
        )
        pull = ops.spmm(rows, self.decoding) - counts.unsqueeze(1) * self.decoding[0]
        divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum() / 2
        return {
            'likelihood': (push - (query * pull).sum()) / len(users),
            'kl': self._next_beta() * divergence / len(users),
        }

    def _next_beta(self) -> Tensor | float:
        if not self.anneal_steps:
            return self.kl_weight
        beta = (self.num_steps / self.anneal_steps).clamp(max=self.kl_weight)
        self.num_steps += self.training
        return beta

    def _encoded(self, rows: ops.CSR, p: float) -> tuple[Tensor, ...]:
        """Returns the mean and the logarithm of the variance."""
        length = ops.scatter(rows, rows.weight.square()).sqrt().clamp(min=1e-12)
        kept = rows.with_weight(F.dropout(rows.weight, p))
        x = ops.spmm(kept, self.encoding) / length.unsqueeze(1)
        return self.to_latent((x + self.encoding_bias).tanh()).chunk(2, dim=1)

    def _decoded(self, latent: Tensor) -> Tensor:
        return F.pad(self.from_latent(latent).tanh(), (0, 1), value=1)

    def _scorer(self) -> Scorer:
        to_mean, mean_bias = (x.chunk(2)[0] for x in self.to_latent.parameters())
        return Autoencoder(
            **self._scorer_basics(),
            users=lambda: self.vectors()[0].float(),
            items=self.decoding.detach().float(),
            history=self.encoding.detach().float(),
            first_bias=self.encoding_bias.detach().float(),
            second=(self.from_latent.weight @ to_mean).T.float(),
            second_bias=self.from_latent(mean_bias).float(),
        )
