from collections.abc import Callable
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.models.ranking.embedding import EmbeddingModel
from torch_geometric_gcl.nn import BPRLoss, InfoNCELoss, L2Penalty, LightEncoder, View
from torch_geometric_gcl.nn.contrast import as_contrast
from torch_geometric_gcl.scoring.base import Scorer
from torch_geometric_gcl.scoring.vectors import Vectors


class SimGCL(EmbeddingModel):
    r"""The model from `"Are Graph Augmentations Necessary? Simple Graph
    Contrastive Learning for Recommendation"
    <https://arxiv.org/abs/2112.08679>`_. The readout leaves out layer 0:

    .. math::
        \mathbf{H} = \frac{1}{L} \sum_{l=1}^{L} \mathbf{\hat{A}}^l \mathbf{E}

    Two more passes add noise after every layer, and are contrasted. The terms
    are :obj:`bpr` (a mean, on the clean pass), :obj:`contrast` (the mean over
    the batch's distinct users plus that over its distinct positives) and
    :obj:`l2` (the norm form, on the readouts of users and positives).

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        embedding_dim (int, optional): The width. (default: :obj:`64`)
        num_layers (int, optional): :math:`L`. (default: :obj:`3`)
        noise (float, optional): The length of the noise. (default: :obj:`0.1`)
        temperature (float, optional): The temperature of the contrast.
            (default: :obj:`0.2`)
        contrast_weight (float, optional): The weight of the contrast.
            (default: :obj:`0.5`)
        l2_weight (float, optional): The weight of the penalty.
            (default: :obj:`1e-4`)
        contrast_keys (str, optional): The distinct nodes of the :obj:`"batch"`, or
            :obj:`"all"` nodes of the anchor's type. (default: :obj:`"batch"`)
        encoder (torch.nn.Module, optional): An
            :class:`~torch_geometric_gcl.nn.Encoder`, or a PyG layer to stack.
            (default: :class:`~torch_geometric_gcl.nn.LightEncoder`)
        ranking_loss (callable, optional): A loss whose term, :obj:`ranking`, takes
            the place of :obj:`bpr`. (default: :obj:`None`)
        contrast (callable, optional): A loss that compares two views, or a whole
            :class:`~torch_geometric_gcl.nn.Contrast`. (default:
            :class:`~torch_geometric_gcl.nn.InfoNCELoss` at :obj:`temperature`)
        max_anchors (int, optional): Bounds the contrast of a large batch; see
            :class:`~torch_geometric_gcl.nn.Contrast`. (default: :obj:`None`)
    """

    parallel = ('columns', 'samples')

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        embedding_dim: int = 64,
        num_layers: int = 3,
        noise: float = 0.1,
        temperature: float = 0.2,
        contrast_weight: float = 0.5,
        l2_weight: float = 1e-4,
        contrast_keys: str = 'batch',
        encoder: Module | None = None,
        ranking_loss: Callable | None = None,
        contrast: Callable | None = None,
        max_anchors: int | None = None,
    ) -> None:
        super().__init__(data, edge_type=edge_type, embedding_dim=embedding_dim)
        self._refuse_unused(locals())
        self.num_layers = check.count('num_layers', num_layers)
        self.noise = check.non_negative('noise', noise)
        self.contrast_weight = check.non_negative('contrast_weight', contrast_weight)
        self.l2_weight = check.non_negative('l2_weight', l2_weight)
        self.bpr, self.l2 = BPRLoss(), L2Penalty('norm')
        self.encoder, self.ranking_loss = self.bind(encoder, num_layers), ranking_loss
        loss = contrast or InfoNCELoss(temperature)
        self.contrast = as_contrast(loss, contrast_keys, max_anchors=max_anchors)

    def forward(self) -> tuple[Tensor, Tensor]:
        return self.by_type(self.encoder.readout(self.embedding, 1))

    def _scorer(self) -> Scorer:
        """Folds a history in exactly, since a user's vector is one more step from the
        layers below."""
        scorer, encoder = cast(Vectors, super()._scorer()), self.encoder
        if not isinstance(encoder, LightEncoder):
            return scorer

        @torch.no_grad()
        def messages() -> Tensor:
            return self.by_type(encoder.messages(self.embedding))[1].float()

        return replace(scorer, history=messages, exponent=encoder.exponents[0])

    @property
    def noisy_view(self) -> View:
        r"""The plain graph, with :obj:`noise`."""
        nodes = 'all' if self.contrast.needs_all_nodes else 'triplets'
        return View(noise=self.noise, nodes=nodes)

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        views = self.encoder(
            self.embedding, batch, View(), self.noisy_view, self.noisy_view
        )
        h, first, second = (z.mean(1) for z in views)
        return {
            **self.rank(h),
            'contrast': self.contrast_weight * self.contrast(first, second),
            'l2': self.l2_weight * self.l2(h.user, h.positive),
        }
