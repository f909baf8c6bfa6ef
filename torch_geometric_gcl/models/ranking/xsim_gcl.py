from collections.abc import Callable
from typing import Literal

from torch import Tensor
from torch.nn import Module
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.relations import count_nodes, target_edge_type
from torch_geometric_gcl.models.ranking.sim_gcl import SimGCL


class XSimGCL(SimGCL):
    r"""The model from `"XSimGCL: Towards Extremely Simple Graph Contrastive
    Learning for Recommendation" <https://arxiv.org/abs/2209.02544>`_. It ranks
    as :class:`SimGCL` does, and trains on a single noisy pass:

    .. math::
        \mathbf{\tilde{E}}^{(l)} = \mathrm{perturb}(\mathbf{\hat{A}}
        \mathbf{\tilde{E}}^{(l-1)}), \qquad
        \mathbf{\tilde{H}} = \frac{1}{L} \sum_{l=1}^{L} \mathbf{\tilde{E}}^{(l)}

    The terms are those of :class:`SimGCL`, all on :math:`\mathbf{\tilde{H}}`,
    which is contrasted with its own layer :math:`l^*`.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        embedding_dim (int or str, optional): The width. :obj:`"auto"` is 256
            while the table stays within 64 MiB, that is up to 65,536 users and
            items, and then 128. (default: :obj:`64`)
        num_layers (int, optional): :math:`L`. (default: :obj:`3`)
        contrast_layer (int, optional): :math:`l^*`, from 0 to :math:`L`.
            (default: :obj:`1`)
        noise (float, optional): The length of the noise. (default: :obj:`0.2`)
        temperature (float, optional): The temperature of the contrast.
            (default: :obj:`0.15`)
        contrast_weight (float or str, optional): The weight of the contrast.
            :obj:`"auto"` is :math:`\min(0.08, N / 200000)` for :math:`N` users
            and items, since a small graph needs less.
            (default: :obj:`0.2`)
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
        embedding_dim: int | Literal['auto'] = 64,
        num_layers: int = 3,
        contrast_layer: int = 1,
        noise: float = 0.2,
        temperature: float = 0.15,
        contrast_weight: float | Literal['auto'] = 0.2,
        l2_weight: float = 1e-4,
        contrast_keys: str = 'batch',
        encoder: Module | None = None,
        ranking_loss: Callable | None = None,
        contrast: Callable | None = None,
        max_anchors: int | None = None,
    ) -> None:
        edge_type = target_edge_type(data, edge_type)
        size = sum(count_nodes(data, name) for name in edge_type[::2])
        if embedding_dim == 'auto':
            embedding_dim = 256 if size <= 2**16 else 128
        if contrast_weight == 'auto':
            contrast_weight = min(0.08, size / 200_000)
        super().__init__(
            data,
            edge_type=edge_type,
            embedding_dim=embedding_dim,
            num_layers=num_layers,
            noise=noise,
            temperature=temperature,
            contrast_weight=contrast_weight,
            l2_weight=l2_weight,
            contrast_keys=contrast_keys,
            encoder=encoder,
            ranking_loss=ranking_loss,
            contrast=contrast,
            max_anchors=max_anchors,
        )
        self.contrast_layer = check.count('contrast_layer', contrast_layer, 0)
        if contrast_layer > num_layers:
            raise InputError(f"'contrast_layer' must be at most {num_layers = }")

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        [z] = self.encoder(self.embedding, batch, self.noisy_view)
        h = z.mean(1)
        return {
            **self.rank(h),
            'contrast': self.contrast_weight * self.contrast(h, z[self.contrast_layer]),
            'l2': self.l2_weight * self.l2(h.user, h.positive),
        }
