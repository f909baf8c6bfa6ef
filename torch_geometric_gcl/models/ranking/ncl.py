import warnings
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.models.base import Epoch
from torch_geometric_gcl.models.ranking.light_gcn import LightGCN
from torch_geometric_gcl.nn import InfoNCELoss, L2Penalty, Nodes, k_means
from torch_geometric_gcl.nn.contrast import as_contrast


class NCL(LightGCN):
    r"""The model from `"Improving Graph Collaborative Filtering with
    Neighborhood-enriched Contrastive Learning"
    <https://arxiv.org/abs/2202.06200>`_. Nothing is augmented: :class:`LightGCN`
    contrasts a node's even layer :math:`\mathbf{e}^{(l^*)}` with its own layer
    0, and layer 0 with the centre of its cluster. :meth:`on_epoch_start`
    clusters the users and the items.

    The terms are :obj:`bpr`, :obj:`l2` (the norm form, on the batch's three rows
    of layer 0), :obj:`contrast` and, after the warm-up, :obj:`prototype`. The
    last two are each a mean over the batch's users plus one over its positives.
    The authors take sums, so multiply their weights by the batch size.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        embedding_dim (int, optional): The width. (default: :obj:`64`)
        num_layers (int, optional): :math:`L`. (default: :obj:`3`)
        contrast_layer (int, optional): :math:`l^*`, an even number.
            (default: :obj:`2`)
        contrast_keys (str, optional): :obj:`"all"` nodes of the anchor's type,
            or the cheaper distinct anchors of the :obj:`"batch"`.
            (default: :obj:`"all"`)
        temperature (float, optional): That of the contrast and of the prototypes.
            (default: :obj:`0.05`)
        contrast_weight (float, optional): The weight of the contrast.
            (default: :obj:`4e-3`)
        item_weight (float, optional): The factor of the items' half of the
            contrast. (default: :obj:`1.5`)
        prototype_weight (float, optional): The weight of the prototype term.
            (default: :obj:`4e-4`)
        num_clusters (int, optional): Of users, and of items. It is cut to the
            number of nodes, with a warning. (default: :obj:`1000`)
        warmup_epochs (int, optional): The epochs without prototypes.
            (default: :obj:`20`)
        l2_weight (float, optional): The weight of the penalty.
            (default: :obj:`1e-4`)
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

    parallel = ('samples',)
    node_tables: ClassVar = {'cluster': ('user', 'item'), 'centroids': ()}
    centroids: Tensor
    cluster: Tensor

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        embedding_dim: int = 64,
        num_layers: int = 3,
        contrast_layer: int = 2,
        contrast_keys: str = 'all',
        temperature: float = 0.05,
        contrast_weight: float = 4e-3,
        item_weight: float = 1.5,
        prototype_weight: float = 4e-4,
        num_clusters: int = 1000,
        warmup_epochs: int = 20,
        l2_weight: float = 1e-4,
        encoder: Module | None = None,
        ranking_loss: Callable | None = None,
        contrast: Callable | None = None,
        max_anchors: int | None = None,
    ) -> None:
        super().__init__(
            data,
            edge_type=edge_type,
            embedding_dim=embedding_dim,
            num_layers=num_layers,
            l2_weight=l2_weight,
            encoder=encoder,
            ranking_loss=ranking_loss,
        )
        self.contrast_layer = check.count('contrast_layer', contrast_layer, 2)
        if contrast_layer % 2:
            raise InputError(f"'contrast_layer' must be even (got {contrast_layer})")
        if contrast_layer > num_layers:
            self.encoder = self.bind(encoder, contrast_layer)
        self._refuse_unused(locals())
        self.temperature = check.positive('temperature', temperature)
        self.contrast_weight = check.non_negative('contrast_weight', contrast_weight)
        loss = contrast or InfoNCELoss(temperature)
        self.contrast = as_contrast(
            loss,
            contrast_keys,
            count_repeats=True,
            max_anchors=max_anchors,
            item_weight=item_weight,
        )
        self.prototype_weight = check.non_negative('prototype_weight', prototype_weight)
        self.warmup_epochs = check.count('warmup_epochs', warmup_epochs, 0)
        self.l2, self.epoch = L2Penalty('norm'), Epoch()

        check.count('num_clusters', num_clusters)
        self._counts = [min(num_clusters, n) for n in (self.num_users, self.num_items)]
        if min(self._counts) < num_clusters:
            warnings.warn(
                f"'num_clusters' is {num_clusters}, more than there are nodes: using "
                f'{self._counts[0]} for users and {self._counts[1]} for items',
                stacklevel=2,
            )
        centroids = self.embedding.new_zeros(sum(self._counts), embedding_dim)
        self.register_buffer('centroids', centroids)
        self.register_buffer('cluster', self.edge_index.new_zeros(len(self.embedding)))

    @classmethod
    def unused_settings(cls, settings: Mapping[str, Any]) -> dict[str, str]:
        unused = super().unused_settings(settings)
        return {k: v for k, v in unused.items() if k != 'temperature'}

    def _uses_prototypes(self) -> bool:
        return self.epoch.value > self.warmup_epochs and self.prototype_weight > 0

    def on_epoch_start(self, epoch: int) -> None:
        super().on_epoch_start(epoch)
        if self._uses_prototypes():
            users, items = map(k_means, self.by_type(self.embedding), self._counts)
            self.centroids.copy_(torch.cat([users[0], items[0]]))
            self.cluster.copy_(torch.cat([users[1], items[1]]))

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        [z] = self.encoder(self.embedding, batch)
        return {
            **self.rank(z.mean(0, self.num_layers + 1)),
            'contrast': self.contrast_weight
            * self.contrast(z[self.contrast_layer], z[0]),
            'l2': self.l2_weight * self.l2(*z[0]),
            **(self._prototype_term(z[0]) if self._uses_prototypes() else {}),
        }

    def _prototype_term(self, e: Nodes) -> dict[str, Tensor]:
        sides = (e.user, e.positive), self.centroids.split(self._counts), e.ids
        on_users, on_items = (
            ops.info_nce(x, centers, self.temperature, positive=self.cluster[node])
            for x, centers, node in zip(*sides, strict=True)
        )
        return {'prototype': self.prototype_weight * (on_users + on_items)}
