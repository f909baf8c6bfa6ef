from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.models.ranking.base import RankingModel


class ALS(RankingModel):
    r"""The model from `"Collaborative Filtering for Implicit Feedback Datasets"
    <https://doi.org/10.1109/ICDM.2008.22>`_, as `implicit
    <https://github.com/benfred/implicit>`_ fits it on the CPU. Fitting needs the
    :obj:`[als]` extra, and has no training loop. It minimises

    .. math::
        \sum_{u, i} c_{ui} (p_{ui} - \mathbf{x}_u^{\top} \mathbf{y}_i)^2 + \lambda
        \big( \| \mathbf{X} \|_F^2 + \| \mathbf{Y} \|_F^2 \big)

    A pair of weight :math:`r` has :math:`p = 1` and :math:`c = 1 + (\alpha - 1) r`. All
    other entries have :math:`p = 0` and :math:`c = 1`.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        embedding_dim (int, optional): The number of factors. (default: :obj:`64`)
        confidence (float, optional): :math:`\alpha`, from 1 on. (default: :obj:`20.0`)
        l2_weight (float, optional): :math:`\lambda`. (default: :obj:`50.0`)
        num_iterations (int, optional): How often each side is solved for.
            (default: :obj:`15`)
    """

    search_space: ClassVar = {'confidence': (2.0, 200.0)}
    factors: Tensor

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        embedding_dim: int = 64,
        confidence: float = 20.0,
        l2_weight: float = 50.0,
        num_iterations: int = 15,
    ) -> None:
        super().__init__(data, edge_type=edge_type)
        self.embedding_dim = check.count('embedding_dim', embedding_dim)
        if check.positive('confidence', confidence) < 1:
            raise InputError(f"'confidence' must be at least 1 (got {confidence})")
        self.confidence = confidence
        self.l2_weight = check.positive('l2_weight', l2_weight)
        self.num_iterations = check.count('num_iterations', num_iterations)
        self._seed = int(torch.randint(2**31, ()))
        size = self.num_users + self.num_items, embedding_dim
        self.register_buffer('factors', torch.zeros(size, device=self.device))

    def solve(self) -> None:
        if self.factors.any():
            return
        solver = check.extra('implicit.cpu.als', 'als').AlternatingLeastSquares
        # The solver has threads of its own, with which those of BLAS would compete.
        with check.extra('threadpoolctl', 'als').threadpool_limits(1, 'blas'):
            fitted = solver(
                factors=self.embedding_dim,
                regularization=self.l2_weight,
                iterations=self.num_iterations,
                num_threads=torch.get_num_threads(),
                random_state=self._seed,
            )
            fitted.fit(self._confidences(), show_progress=False)
        factors = np.concatenate([fitted.user_factors, fitted.item_factors])
        self.factors.copy_(torch.from_numpy(factors))

    def forward(self) -> tuple[Tensor, Tensor]:
        self.solve()
        user, item = self.factors.split([self.num_users, self.num_items])
        return user, item

    def _confidences(self) -> Any:
        """Returns those of the pairs, as a matrix of SciPy."""
        rows = self._trained()
        values = 1 + (self.confidence - 1) * rows.weights
        return check.extra('scipy.sparse', 'als').csr_matrix(
            (values, rows.item, rows.ptr), (self.num_users, self.num_items), np.float32
        )
