from collections.abc import Iterator
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data.relations import first_occurrence, occurrences
from torch_geometric_gcl.models.base import Epoch
from torch_geometric_gcl.models.ranking.embedding import EmbeddingModel
from torch_geometric_gcl.nn import (
    BPRLoss,
    DenoisingViewGenerator,
    L2Penalty,
    VariationalViewGenerator,
)
from torch_geometric_gcl.nn.layers import total
from torch_geometric_gcl.nn.triplets import Triplets


class AdaGCL(EmbeddingModel):
    r"""The model from `"Adaptive Graph Contrastive Learning for Recommendation"
    <https://arxiv.org/abs/2305.10837>`_, in the form of the authors' code. The
    readout sums layers 0 to :math:`L` on the graph with self-loops. Its two
    views are learned: :math:`\mathbf{H}_1` by a
    :class:`~torch_geometric_gcl.nn.VariationalViewGenerator` on a second table,
    and :math:`\mathbf{H}_2` by a
    :class:`~torch_geometric_gcl.nn.DenoisingViewGenerator`.

    Each batch takes three :meth:`steps`, on these terms:

    1. :obj:`contrast`, of :math:`\mathbf{H}_1` with :math:`\mathbf{H}_2`: a mean
       over the batch's users and positives pooled, whose denominator leaves out
       the positive;
    2. :obj:`bottleneck`, the same of each view with itself before step 1;
    3. :obj:`bpr` (a mean), :obj:`l2` (the total form), :obj:`generator` and
       :obj:`denoiser`, which share no parameter.

    :meth:`loss` returns all terms at once, but one step on their sum is another
    algorithm. It always propagates over the whole graph.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        embedding_dim (int, optional): The width. (default: :obj:`32`)
        num_layers (int, optional): :math:`L`. (default: :obj:`2`)
        temperature (float, optional): The temperature of the contrast.
            (default: :obj:`0.5`)
        contrast_weight (float, optional): The weight of the contrast.
            (default: :obj:`0.1`)
        bottleneck_weight (float, optional): The weight of the second step.
            (default: :obj:`0.01`)
        gate_floor (float, optional): The lower end of the denoiser's stretched
            gates. (default: :obj:`-0.45`)
        sparsity_weight (float, optional): The weight of the denoiser's share of
            open gates. (default: :obj:`1e-4`)
        denoiser_input (str, optional): The table that the denoiser learns on:
            the :obj:`"initial"` one, as in the authors' code, or the
            :obj:`"current"` one. (default: :obj:`"initial"`)
        l2_weight (float, optional): The weight of the penalty, on all three
            parts. (default: :obj:`1e-5`)
    """

    _self_loops = True
    node_tables: ClassVar = dict.fromkeys(
        ('generator_embedding', 'initial'), ('user', 'item')
    )
    initial: Tensor

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        embedding_dim: int = 32,
        num_layers: int = 2,
        temperature: float = 0.5,
        contrast_weight: float = 0.1,
        bottleneck_weight: float = 0.01,
        gate_floor: float = -0.45,
        sparsity_weight: float = 1e-4,
        denoiser_input: str = 'initial',
        l2_weight: float = 1e-5,
    ) -> None:
        super().__init__(data, edge_type=edge_type, embedding_dim=embedding_dim)
        self.num_layers = check.count('num_layers', num_layers)
        self.temperature = check.positive('temperature', temperature)
        self.contrast_weight = check.non_negative('contrast_weight', contrast_weight)
        self.bottleneck_weight = check.non_negative(
            'bottleneck_weight', bottleneck_weight
        )
        self.sparsity_weight = check.non_negative('sparsity_weight', sparsity_weight)
        self.denoiser_input = check.choice(
            'denoiser_input', denoiser_input, ('initial', 'current')
        )
        self.l2_weight = check.non_negative('l2_weight', l2_weight)
        self.bpr, self.l2, self.epoch = BPRLoss(), L2Penalty('total'), Epoch()
        self.generator_embedding = torch.nn.Parameter(torch.empty_like(self.embedding))
        self.generator = VariationalViewGenerator(embedding_dim)
        self.denoiser = DenoisingViewGenerator(embedding_dim, num_layers, gate_floor)
        self.register_buffer('initial', torch.empty_like(self.embedding.detach()))
        self.to(self.embedding.device).reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.initial.copy_(self.embedding.detach())
        for table in self.by_type(self.generator_embedding.detach()):
            torch.nn.init.xavier_uniform_(table)
        self.generator.reset_parameters()
        self.denoiser.reset_parameters()

    def start_spectrally(self, length: float, num_iterations: int = 4) -> None:
        super().start_spectrally(length, num_iterations)
        for table in (self.initial, self.generator_embedding.detach()):
            table.copy_(self.embedding.detach())

    def parameter_groups(self) -> list[dict]:
        """Adam skips what has no gradient, so each group is its own optimiser."""
        return [
            {'params': [self.embedding]},
            {'params': [self.generator_embedding, *self.generator.parameters()]},
            {'params': list(self.denoiser.parameters()), 'eps': 1e-3},
        ]

    def forward(self) -> tuple[Tensor, Tensor]:
        return self.by_type(self._encode(self.embedding))

    def _encode(self, x: Tensor, rows: Tensor | None = None) -> Tensor:
        return total(ops.propagate([self.adj] * self.num_layers, x, rows=rows))

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        return {k: term for step in self.steps(batch) for k, term in step.items()}

    def steps(self, batch: HeteroData) -> Iterator[dict[str, Tensor]]:
        at = self.triplets(batch, whole_graph=True)
        rows = torch.cat([at.user, at.positive])
        posterior = self.generator.encode(self._encode(self.generator_embedding))
        generated = [self.generator(self.adj, *posterior)] * self.num_layers

        def views() -> list[Tensor]:
            denoised = self.denoiser(self.adj, at.table)
            return [
                total(ops.propagate(adjs, at.table, rows=rows))
                for adjs in (generated, denoised)
            ]

        old = views()
        yield {'contrast': self.contrast_weight * self._contrast(old[0], old[1], rows)}
        terms = [
            self._contrast(x, y.detach(), rows)
            for x, y in zip(views(), old, strict=True)
        ]
        yield {'bottleneck': self.bottleneck_weight * total(terms)}
        yield {
            'bpr': self.bpr(*self._encode(at.table, at.rows).chunk(3)),
            'l2': self.l2_weight * self.l2(at.table),
            'generator': self._generator_loss(at, *posterior),
            'denoiser': self._denoiser_loss(at),
        }

    def _contrast(self, query: Tensor, key: Tensor, rows: Tensor) -> Tensor:
        """Other copies of a node stay in the denominator. They are all alike, so
        the first copy stands for them as a query, and the second as a key."""
        count, first = occurrences(rows), first_occurrence(rows)
        second = first_occurrence(rows.where(~first, -1)) & ~first
        return ops.info_nce(
            query,
            key,
            self.temperature,
            weight=(count * first).float(),
            key_mask=first | second,
            key_bias=(count - 1).where(second, 1).log(),
            exclude_positive=True,
        )

    def _generator_loss(self, at: Triplets, mean: Tensor, std: Tensor) -> Tensor:
        user, positive, negative = self.generator.sample(mean, std, at.rows).chunk(3)
        true, false = (
            self.generator.decode(user, item) for item in (positive, negative)
        )
        encoder = self.generator_embedding, *self.generator.heads.parameters()
        return (
            (F.softplus(-true) + F.softplus(false)).mean()
            + 0.1 * self.generator.kl_loss(mean, std)
            + self.bpr(user, positive, negative)
            + self.l2_weight * self.l2(*encoder)
        )

    def _denoiser_loss(self, at: Triplets) -> Tensor:
        x = self.initial if self.denoiser_input == 'initial' else at.table.detach()
        softness = max(0.05, 2 * 0.98 ** (self.epoch.value - 1))
        layers, open_share = self.denoiser.sample(self.adj, x, softness)
        return (
            self.bpr(*total(layers).index_select(0, at.rows).chunk(3))
            + self.sparsity_weight * open_share
            + self.l2_weight * self.l2(*self.denoiser.parameters())
        )
