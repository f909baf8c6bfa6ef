import warnings

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import _check, ops
from torch_geometric_gcl.models.base import Epoch
from torch_geometric_gcl.models.ranking.contrast import KEYS, contrast_by_type
from torch_geometric_gcl.models.ranking.embedding import mean
from torch_geometric_gcl.models.ranking.light_gcn import LightGCN
from torch_geometric_gcl.nn import L2Penalty, k_means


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
        temperature (float, optional): The temperature of the contrast.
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
    """

    parallel = ('samples',)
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
    ) -> None:
        super().__init__(
            data,
            edge_type=edge_type,
            embedding_dim=embedding_dim,
            num_layers=num_layers,
            l2_weight=l2_weight,
        )
        self.contrast_layer = _check.count('contrast_layer', contrast_layer, 2)
        if contrast_layer % 2:
            raise ValueError(f"'contrast_layer' must be even (got {contrast_layer})")
        self.contrast_keys = _check.choice('contrast_keys', contrast_keys, KEYS)
        self.temperature = _check.positive('temperature', temperature)
        self.contrast_weight = _check.non_negative('contrast_weight', contrast_weight)
        self.item_weight = _check.non_negative('item_weight', item_weight)
        self.prototype_weight = _check.non_negative(
            'prototype_weight', prototype_weight
        )
        self.warmup_epochs = _check.count('warmup_epochs', warmup_epochs, 0)
        self.l2, self.epoch = L2Penalty('norm'), Epoch()

        _check.count('num_clusters', num_clusters)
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

    def _uses_prototypes(self) -> bool:
        return self.epoch.value > self.warmup_epochs and self.prototype_weight > 0

    def on_epoch_start(self, epoch: int) -> None:
        self.epoch.value = epoch
        if self._uses_prototypes():
            users, items = map(k_means, self.by_type(self.embedding), self._counts)
            self.centroids.copy_(torch.cat([users[0], items[0]]))
            self.cluster.copy_(torch.cat([users[1], items[1]]))

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        at = self.triplets(batch)
        adjs = [at.local(self.adj)] * max(self.num_layers, self.contrast_layer)
        layers = ops.propagate(adjs, at.table, rows=at.rows)
        own, (user, item, _) = layers[0].chunk(3), layers[self.contrast_layer].chunk(3)
        anchors, whole = (at.user, at.positive), self.contrast_keys == 'all'
        keys, split = (at.table, at.num_users) if whole else (torch.cat(own[:2]), None)
        on_users, on_items = contrast_by_type(
            (user, item), anchors, keys, split, self.temperature
        )
        terms = {
            'bpr': self.bpr(*mean(layers[: self.num_layers + 1]).chunk(3)),
            'contrast': self.contrast_weight * (on_users + self.item_weight * on_items),
            'l2': self.l2_weight * self.l2(*own),
        }
        if self._uses_prototypes():
            cluster = self.cluster if at.node is None else self.cluster[at.node]
            centroids = self.centroids.split(self._counts)
            on_users, on_items = (
                ops.info_nce(x, centers, self.temperature, positive=cluster[rows])
                for x, centers, rows in zip(own[:2], centroids, anchors, strict=True)
            )
            terms['prototype'] = self.prototype_weight * (on_users + on_items)
        return terms
