from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import BatchNorm1d, Linear, Module, ReLU, Sequential
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.models.ranking.light_gcn import LightGCN
from torch_geometric_gcl.nn import BarlowTwinsLoss, Nodes, View
from torch_geometric_gcl.nn.layers import mean


class RecDCL(LightGCN):
    r"""The model from `"RecDCL: Dual Contrastive Learning for Recommendation"
    <https://arxiv.org/abs/2401.15635>`_. It needs no negatives. With
    :math:`\mathbf{e}` the readout of :class:`LightGCN`, and :math:`\mathbf{Z}` a
    batch of unit readouts after a shared projector and standardisation, the
    terms are:

    - :obj:`cross`, the :class:`~torch_geometric_gcl.nn.BarlowTwinsLoss` of
      :math:`\mathbf{Z}_U` and :math:`\mathbf{Z}_I`;
    - :obj:`uniformity`, the mean over both of :math:`\ln \mathrm{mean}_{m,n}
      ((\mathbf{Z}^{\top} \mathbf{Z})_{mn} + 10^{-7})^4`;
    - :obj:`contrast`, minus the mean cosine of a linear map of each
      :math:`\mathbf{e}` with its partner's target :math:`\mu \,
      \mathbf{e}_{\mathrm{old}} + (1 - \mu) \, \mathbf{e}`, held constant.

    In training mode, :meth:`loss` stores each :math:`\mathbf{e}` as the next
    :math:`\mathbf{e}_{\mathrm{old}}`. A batch of one pair has only the last term.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        embedding_dim (int, optional): The width; the authors take 2048.
            (default: :obj:`256`)
        num_layers (int, optional): :math:`L`. (default: :obj:`2`)
        redundancy_weight (float, optional): The weight of the off-diagonal part
            of :obj:`cross`. (default: :obj:`0.01`)
        uniformity_weight (float, optional): The weight of :obj:`uniformity`.
            (default: :obj:`0.2`)
        contrast_weight (float, optional): The weight of the contrast.
            (default: :obj:`5.0`)
        momentum (float, optional): :math:`\mu`. (default: :obj:`0.1`)
        encoder (torch.nn.Module, optional): An
            :class:`~torch_geometric_gcl.nn.Encoder`, or a PyG layer to stack.
            (default: :class:`~torch_geometric_gcl.nn.LightEncoder`)
        use_projector (bool, optional): If :obj:`False`, :math:`\mathbf{Z}` holds the
            unit readouts themselves, times the root of the width. A projector can
            satisfy the first two terms alone, while the readouts, which make the
            scores, collapse into a few directions. (default: :obj:`True`)
    """

    node_tables: ClassVar = {'history': ('user', 'item')}
    history: Tensor

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        embedding_dim: int = 256,
        num_layers: int = 2,
        redundancy_weight: float = 0.01,
        uniformity_weight: float = 0.2,
        contrast_weight: float = 5.0,
        momentum: float = 0.1,
        encoder: Module | None = None,
        use_projector: bool = True,
    ) -> None:
        super().__init__(
            data,
            edge_type=edge_type,
            embedding_dim=embedding_dim,
            num_layers=num_layers,
            l2_weight=0.0,
            encoder=encoder,
        )
        self.uniformity_weight = check.non_negative(
            'uniformity_weight', uniformity_weight
        )
        self.contrast_weight = check.non_negative('contrast_weight', contrast_weight)
        self.momentum = check.rate('momentum', momentum)
        self.cross = BarlowTwinsLoss(redundancy_weight)

        def block(affine: bool) -> list[torch.nn.Module]:
            norm = BatchNorm1d(embedding_dim, affine=affine, track_running_stats=False)
            return [Linear(embedding_dim, embedding_dim, bias=False), norm]

        self.projector = Sequential()
        if check.flag('use_projector', use_projector):
            self.projector.extend(
                [*block(True), ReLU(), *block(True), ReLU(), *block(False)]
            )
        self.predictor = Linear(embedding_dim, embedding_dim)
        self.register_buffer('history', torch.empty_like(self.embedding.detach()))
        self.to(self.embedding.device).reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        for layer in self.projector:
            if isinstance(layer, Linear):
                torch.nn.init.xavier_normal_(layer.weight)
            elif isinstance(layer, BatchNorm1d):
                layer.reset_parameters()
        self.predictor.reset_parameters()
        self.history.normal_()

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        [z] = self.encoder(self.embedding, batch, View(nodes='pairs'))
        e = z.mean()
        terms = {'contrast': -self.contrast_weight * self._agreement(e)}
        if len(e.user) > 1:
            sides = [self._features(x) for x in (e.user, e.positive)]
            moments = [((x.T @ x).float() + 1e-7).pow(4).mean().log() for x in sides]
            terms['cross'] = self.cross(*sides)
            terms['uniformity'] = self.uniformity_weight * mean(moments)
        return terms

    def _features(self, x: Tensor) -> Tensor:
        unit = F.normalize(x)
        return self.projector(unit) if self.projector else unit * x.size(1) ** 0.5

    def _agreement(self, e: Nodes) -> Tensor:
        """Returns the mean cosine of each node's prediction with its partner's
        target."""
        x, node = torch.cat([e.user, e.positive]), torch.cat(e.ids)
        new = x.detach().to(self.history.dtype)
        target = new.lerp(self.history[node], self.momentum).roll(len(e.user), 0)
        if self.training:
            self.history.index_copy_(0, node, new)
        return F.cosine_similarity(self.predictor(x), target).mean()
