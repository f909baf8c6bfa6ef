from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import _check, ops
from torch_geometric_gcl.models.ranking.embedding import EmbeddingModel, mean
from torch_geometric_gcl.models.ranking.triplets import Triplets
from torch_geometric_gcl.nn import BPRLoss, InfoNCELoss, L2Penalty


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
    ) -> None:
        super().__init__(data, edge_type=edge_type, embedding_dim=embedding_dim)
        self.num_layers = _check.count('num_layers', num_layers)
        self.noise = _check.non_negative('noise', noise)
        self.contrast_weight = _check.non_negative('contrast_weight', contrast_weight)
        self.l2_weight = _check.non_negative('l2_weight', l2_weight)
        self.bpr, self.l2 = BPRLoss(), L2Penalty('norm')
        self.contrast = InfoNCELoss(temperature)

    def forward(self) -> tuple[Tensor, Tensor]:
        return self.by_type(self._mean_of_layers(1, self.num_layers))

    def _history_vectors(self) -> Tensor:
        """Exact: a user's vector is one more step from the layers below."""
        below = self._mean_of_layers(0, self.num_layers - 1)
        return self.by_type(below)[1] * self._item_scale()

    def _noisy_layers(self, at: Triplets, noise: float | list[float]) -> list[Tensor]:
        adjs = [at.local(self.adj)] * self.num_layers
        return ops.propagate(
            adjs, at.table, rows=at.rows, noise=noise, other_columns=self.other_columns
        )

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        at = self.triplets(batch)
        layers = self._noisy_layers(at, [0.0, self.noise, self.noise])
        clean, first, second = (h.chunk(3) for h in self.all_columns(mean(layers[1:])))
        on_users = self.contrast(first[0], second[0], at.user)
        on_items = self.contrast(first[1], second[1], at.positive)
        return {
            'bpr': self.bpr(*clean),
            'contrast': self.contrast_weight * (on_users + on_items),
            'l2': self.l2_weight * self.l2(*clean[:2]),
        }
