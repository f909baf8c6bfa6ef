import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import _check, ops
from torch_geometric_gcl import transforms as T
from torch_geometric_gcl.models.ranking.contrast import KEYS, contrast_by_type
from torch_geometric_gcl.models.ranking.embedding import mean
from torch_geometric_gcl.models.ranking.light_gcn import LightGCN
from torch_geometric_gcl.nn import bipartite_adjacency


class SGL(LightGCN):
    r"""The model from `"Self-supervised Graph Learning for Recommendation"
    <https://arxiv.org/abs/2010.10783>`_: :class:`LightGCN`, whose readouts
    :math:`\mathbf{H}'` and :math:`\mathbf{H}''` on two thinned graphs are
    contrasted. :meth:`on_epoch_start` draws the two, and each is normalised
    with its own degrees.

    To the terms of :class:`LightGCN`, on the intact graph, it adds
    :obj:`contrast`: the mean over the batch's users plus that over its
    positives.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        embedding_dim (int, optional): The width. (default: :obj:`64`)
        num_layers (int, optional): :math:`L`. (default: :obj:`3`)
        augmentation (str, optional): Node dropout (:obj:`"ND"`), edge dropout
            (:obj:`"ED"`), edge dropout for each layer (:obj:`"RW"`), or none
            (:obj:`"WA"`). (default: :obj:`"ED"`)
        drop_rate (float, optional): The share of nodes or edges to drop.
            (default: :obj:`0.1`)
        contrast_keys (str, optional): :obj:`"all"` nodes of the anchor's type,
            or the cheaper distinct anchors of the :obj:`"batch"`.
            (default: :obj:`"all"`)
        temperature (float, optional): The temperature of the contrast.
            (default: :obj:`0.2`)
        contrast_weight (float, optional): The weight of the contrast.
            (default: :obj:`0.1`)
        l2_weight (float, optional): The weight of the penalty.
            (default: :obj:`1e-4`)
    """

    parallel = ('columns', 'samples')

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        embedding_dim: int = 64,
        num_layers: int = 3,
        augmentation: str = 'ED',
        drop_rate: float = 0.1,
        contrast_keys: str = 'all',
        temperature: float = 0.2,
        contrast_weight: float = 0.1,
        l2_weight: float = 1e-4,
    ) -> None:
        super().__init__(
            data,
            edge_type=edge_type,
            embedding_dim=embedding_dim,
            num_layers=num_layers,
            l2_weight=l2_weight,
        )
        kinds = 'ND', 'ED', 'RW', 'WA'
        self.augmentation = _check.choice('augmentation', augmentation, kinds)
        self.drop_rate = _check.rate('drop_rate', drop_rate)
        self.contrast_keys = _check.choice('contrast_keys', contrast_keys, KEYS)
        self.temperature = _check.positive('temperature', temperature)
        self.contrast_weight = _check.non_negative('contrast_weight', contrast_weight)
        self._views: list[list[ops.CSR]] = []

    def on_epoch_start(self, epoch: int) -> None:
        self._views = []  # Frees the old ones first.
        self._views = [self._draw_view(), self._draw_view()]

    def _draw_view(self) -> list[ops.CSR]:
        """The matrix of each layer."""
        if self.augmentation == 'WA':
            return [self.adj] * self.num_layers
        kind = T.NodeDropout if self.augmentation == 'ND' else T.EdgeDropout
        drop, size = kind(self.drop_rate, exact=True), (self.num_users, self.num_items)

        def draw() -> ops.CSR:
            pairs = drop(self._graph())[self.edge_type].edge_index
            return bipartite_adjacency(pairs, size)

        if self.augmentation == 'RW':
            return [draw() for _ in range(self.num_layers)]
        return [draw()] * self.num_layers

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        if not self._views or any(adj.device != self.device for adj in self._views[0]):
            self.on_epoch_start(1)
        at = self.triplets(batch)
        first, second = ([at.local(adj) for adj in view] for view in self._views)
        anchors = at.user, at.positive
        rows = torch.cat(anchors)
        queries = mean(ops.propagate(first, at.table, rows=rows))
        whole = self.contrast_keys == 'all'
        keys = mean(ops.propagate(second, at.table, rows=None if whole else rows))
        on_users, on_items = contrast_by_type(
            self.all_columns(queries).chunk(2),
            anchors,
            self.all_columns(keys),
            at.num_users if whole else None,
            self.temperature,
        )
        contrast = self.contrast_weight * (on_users + on_items)
        return {**self._ranking_terms(at), 'contrast': contrast}
