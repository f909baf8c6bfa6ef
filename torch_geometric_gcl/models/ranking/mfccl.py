from typing import ClassVar

import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.models.ranking.embedding import EmbeddingModel
from torch_geometric_gcl.models.ranking.low_rank import GraphFactors
from torch_geometric_gcl.nn import BPRLoss, InfoNCELoss, L2Penalty, dropout_entries
from torch_geometric_gcl.nn.layers import mean, total


class MFCCL(EmbeddingModel):
    r"""A **reconstruction** of the model from `"Recommendation Algorithm Based on
    Multi-view Fusion Cross-layer Contrastive Learning"
    <https://doi.org/10.19678/j.issn.1000-3428.0066906>`_. No code was found, and
    the available text lacks its equations: these follow its prose, and
    otherwise the first version of LightGCL.

    Two residual streams of two layers start from one table, with
    :math:`\mathbf{E}^{(l)} = \mathbf{Z}^{(l)} + \mathbf{E}^{(l-1)}` in each. With
    :math:`\mathbf{\bar{E}}` their mean and :math:`\phi` a leaky ReLU:

    .. math::
        \mathbf{Z}_D^{(l)} &= \phi(\mathrm{drop}(\mathbf{\hat{A}})
        \mathbf{E}_D^{(l-1)}), \qquad \mathbf{Z}_N^{(l)} =
        \mathrm{perturb}(\phi(\mathbf{\hat{A}} \mathbf{E}_N^{(l-1)}))

        \mathbf{G}^{(l)} &= \phi(\mathbf{A}_q \mathbf{\bar{E}}^{(l-1)}), \qquad
        \mathbf{H} = \sum_{l=0}^{2} \mathbf{\bar{E}}^{(l)}

    The terms are :obj:`bpr` (a mean), :obj:`l2` (the total form), :obj:`contrast`
    (each :math:`\mathbf{Z}^{(l)}` with :math:`\mathbf{G}^{(l)}`) and :obj:`fusion`
    (:math:`\mathbf{Z}_D^{(1)} + \mathbf{Z}_N^{(1)}` with :math:`\mathbf{Z}_D^{(2)}
    + \mathbf{Z}_N^{(2)}`, and the same with the layers of :math:`N` crossed). Each
    contrast is the mean over the batch's distinct users plus that over its
    distinct items; the paper's weight of :obj:`1e-7` suits only sums. It always
    propagates over the whole graph.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        embedding_dim (int, optional): The width. (default: :obj:`32`)
        ablation (str, optional): The paper's variants: :obj:`"c"` has no fusion,
            :obj:`"d"` no dropout stream, and :obj:`"n"` no noise stream.
            (default: :obj:`None`)
        rank (int, optional): :math:`q`, for the unnormalised graph.
            (default: :obj:`5`)
        drop_rate (float, optional): The share of entries dropped, anew for each
            layer and batch. (default: :obj:`0.25`)
        noise (float, optional): The length of the noise; a guess.
            (default: :obj:`0.1`)
        negative_slope (float, optional): Of :math:`\phi`; a guess.
            (default: :obj:`0.5`)
        readout (str, optional): Whether :math:`\mathbf{H}` sums the
            :obj:`"mean"` of the streams or the :obj:`"noise"` stream alone; the
            prose fits both. (default: :obj:`"mean"`)
        temperature (float, optional): The temperature of the contrast.
            (default: :obj:`0.5`)
        contrast_weight (float, optional): The weight of :obj:`contrast` and of
            :obj:`fusion`. (default: :obj:`0.02`)
        l2_weight (float, optional): The weight of the penalty.
            (default: :obj:`5e-5`)
        layer_sum (str, optional): Whether :math:`\mathbf{H}` sums the layers'
            :obj:`"states"` :math:`\mathbf{E}^{(l)}`, as above, or their
            :obj:`"messages"` :math:`\mathbf{Z}^{(l)}`, as SimGCL does. The states hold
            the table three times over, which soon overfits. (default: :obj:`"states"`)
        low_rank_ratio (float, optional): A further factor of :obj:`contrast` alone. The
            paper has none, but a view of rank 5 holds the table back.
            (default: :obj:`1.0`)
    """

    node_tables: ClassVar = {'low_rank.factor': ('user', 'item')}

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        embedding_dim: int = 32,
        ablation: str | None = None,
        rank: int = 5,
        drop_rate: float = 0.25,
        noise: float = 0.1,
        negative_slope: float = 0.5,
        readout: str = 'mean',
        temperature: float = 0.5,
        contrast_weight: float = 0.02,
        l2_weight: float = 5e-5,
        layer_sum: str = 'states',
        low_rank_ratio: float = 1.0,
    ) -> None:
        super().__init__(data, edge_type=edge_type, embedding_dim=embedding_dim)
        self.ablation = ablation and check.choice('ablation', ablation, tuple('cdn'))
        self.drop_rate = check.rate('drop_rate', drop_rate)
        self.noise = check.non_negative('noise', noise)
        self.negative_slope = check.rate('negative_slope', negative_slope)
        self.readout = check.choice('readout', readout, ('mean', 'noise'))
        self.layer_sum = check.choice('layer_sum', layer_sum, ('states', 'messages'))
        if (ablation, readout) == ('n', 'noise'):
            raise InputError(
                "'readout' names the noise stream, which 'ablation' removes"
            )
        self.contrast_weight = check.non_negative('contrast_weight', contrast_weight)
        self.low_rank_ratio = check.non_negative('low_rank_ratio', low_rank_ratio)
        self.l2_weight = check.non_negative('l2_weight', l2_weight)
        self.bpr, self.l2 = BPRLoss(), L2Penalty('total')
        self.contrast = InfoNCELoss(temperature)
        self.low_rank = GraphFactors(self._graph, rank, normalize=False)

    def _stream(
        self, rows: Tensor | None, drop_rate: float = 0.0, noise: float = 0.0
    ) -> tuple[Tensor, Tensor]:
        """Returns the first layer's message for all nodes, and the second's for
        `rows`."""

        def message(x: Tensor, rows: Tensor | None) -> Tensor:
            adj = dropout_entries(self.adj, drop_rate)
            z = (
                ops.spmm(adj, x)
                if rows is None
                else ops.propagate([adj], x, rows=rows)[1]
            )
            z = F.leaky_relu(z, self.negative_slope)
            return ops.perturb(z, noise, rows=rows) if noise else z

        first = message(self.embedding, None)
        return first, message(self.embedding + first, rows)

    def forward(self) -> tuple[Tensor, Tensor]:
        # Without chance, the streams are one.
        return self.by_type(self._sum(self.embedding, *self._stream(None)))

    def _sum(self, table: Tensor, first: Tensor, second: Tensor) -> Tensor:
        if self.layer_sum == 'messages':
            return first + second
        return 3 * table + 2 * first + second

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        at = self.triplets(batch, whole_graph=True)
        rows, sizes = at.rows, [len(at.user), 2 * len(at.user)]
        streams = []
        if self.ablation != 'd':
            streams.append(self._stream(rows, drop_rate=self.drop_rate))
        if self.ablation != 'n':
            streams.append(self._stream(rows, noise=self.noise))
        inputs = at.table, at.table + mean([first for first, _ in streams])
        g = [F.leaky_relu(self.low_rank(x, rows), self.negative_slope) for x in inputs]
        z = [(first.index_select(0, rows), second) for first, second in streams]
        read = z[-1:] if self.readout == 'noise' else z
        h = mean([self._sum(at.table.index_select(0, rows), *x) for x in read])

        def contrast(*pairs: tuple[Tensor, Tensor]) -> Tensor:
            if not self.contrast_weight:
                return h.new_zeros(())
            terms = [
                self.contrast(*side)
                for query, key in pairs
                for side in zip(
                    *(x.split(sizes) for x in (query, key, rows)), strict=True
                )
            ]
            return self.contrast_weight * total(terms)

        by_layer = ((layers[n], g[n]) for layers in z for n in (0, 1))
        terms = {
            'bpr': self.bpr(*h.chunk(3)),
            'contrast': self.low_rank_ratio * contrast(*by_layer),
            'l2': self.l2_weight * self.l2(at.table),
        }
        if not self.ablation:
            (d1, d2), (n1, n2) = z
            terms['fusion'] = contrast((d1 + n1, d2 + n2), (d1 + n2, d2 + n1))
        return terms
