from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data import degrees
from torch_geometric_gcl.data.degrees import degree_power, normalized_pairs
from torch_geometric_gcl.ops.backends.buffers import new_empty
from torch_geometric_gcl.ops.svd import truncated_svd
from torch_geometric_gcl.scoring.dense import horner

NUM_ITERATIONS = 6  # Of the SVD.


class GraphFilter(torch.nn.Module):
    r"""A linear filter of signals on the items, such as users' histories. With
    :math:`\mathbf{N} = \mathbf{D}_U^{-1/2} \mathbf{R} \mathbf{D}_I^{-1/2}`,
    :math:`\mathbf{P} = \mathbf{N}^{\top} \mathbf{N}`, and :math:`\mathbf{V}` the
    leading right singular vectors of :math:`\mathbf{N}`:

    .. math::
        \mathbf{y} = \Big[ \mathbf{x} \mathbf{D}_I^{-\beta} p(\mathbf{P}) + \alpha \,
        \mathbf{x} \mathbf{D}_I^{-\gamma} \mathbf{V} \mathbf{V}^{\top}
        \mathbf{D}_I^{\gamma - \beta} q(\mathbf{P}) \Big] \mathbf{D}_I^{\beta}

    It covers `GF-CF <https://arxiv.org/abs/2108.07567>`_, `BSPM
    <https://arxiv.org/abs/2211.09324>`_ and `ChebyCF
    <https://arxiv.org/abs/2505.00552>`_. :math:`\mathbf{P}` is never formed: each
    degree of the polynomials costs two sparse products. :math:`\mathbf{V}` is computed
    on first use, and saved in the :meth:`state_dict`.

    Args:
        edge_index (torch.Tensor): The distinct (user, item) pairs.
        size (Tuple[int, int]): The number of users and of items.
        coefficients (List[float], optional): Those of :math:`p`, from the constant
            on. (default: :obj:`(0, 1)`)
        degree_exponent (float, optional): :math:`\beta`. (default: :obj:`0.0`)
        rank (int, optional): The columns of :math:`\mathbf{V}`. (default: :obj:`0`)
        low_rank_weight (float, optional): :math:`\alpha`. (default: :obj:`0.3`)
        low_rank_coefficients (List[float], optional): Those of :math:`q`.
            (default: :obj:`(1,)`)
        low_rank_exponent (float, optional): :math:`\gamma`.
            (default: :math:`\beta`)
        edge_weight (torch.Tensor, optional): The entries of :math:`\mathbf{R}`.
            (default: ones)

    Shapes:
        - **input:** :math:`(B, I)`
        - **output:** :math:`(B, I)`
    """

    edge_index: Tensor
    edge_weight: Tensor | None
    degree: Tensor
    basis: Tensor

    def __init__(
        self,
        edge_index: Tensor,
        size: tuple[int, int],
        coefficients: Sequence[float] = (0, 1),
        *,
        degree_exponent: float = 0.0,
        rank: int = 0,
        low_rank_weight: float = 0.3,
        low_rank_coefficients: Sequence[float] = (1,),
        low_rank_exponent: float | None = None,
        edge_weight: Tensor | None = None,
    ) -> None:
        super().__init__()
        check.tensor('edge_index', edge_index, 'index', (2, None))
        for side in (0, 1):
            check.in_range(f'edge_index[{side}]', edge_index[side], size[side])
        self.size = size
        self.coefficients = check.numbers('coefficients', coefficients)
        self.degree_exponent = check.finite('degree_exponent', degree_exponent)
        self.low_rank_weight = check.non_negative('low_rank_weight', low_rank_weight)
        self.low_rank_coefficients = check.numbers(
            'low_rank_coefficients', low_rank_coefficients
        )
        self.low_rank_exponent = check.finite(
            'low_rank_exponent',
            degree_exponent if low_rank_exponent is None else low_rank_exponent,
        )
        rank = min(check.count('rank', rank, 0), *size) * (low_rank_weight > 0)
        if edge_weight is not None:
            check.tensor('edge_weight', edge_weight, 'float', edge_index.shape[1:])
        degree = degrees.degree(edge_index[1], edge_weight, size[1])
        self.register_buffer('edge_weight', edge_weight, persistent=False)
        self.register_buffer('edge_index', edge_index, persistent=False)
        self.register_buffer('degree', degree, persistent=False)
        self.register_buffer('basis', degree.new_zeros(size[1], rank))
        self._matrix: ops.CSR | None = None

    @property
    def matrix(self) -> ops.CSR:
        r""":math:`\mathbf{N}`."""
        if self._matrix is None or self._matrix.device != self.edge_index.device:
            with torch.inference_mode(False):
                weight = normalized_pairs(self.edge_index, self.size, self.edge_weight)
                self._matrix = ops.CSR(self.edge_index, weight, size=self.size)
        return self._matrix

    def solve(self) -> None:
        r"""Computes :math:`\mathbf{V}`, unless it is known."""
        if self.basis.numel() and not self.basis[:, 0].any():
            rank = self.basis.size(1)
            self.basis.copy_(truncated_svd(self.matrix, rank, NUM_ITERATIONS)[2])

    def forward(self, x: Tensor) -> Tensor:
        check.tensor('x', x, 'float', (None, self.size[1]), self.degree.device)
        self.solve()
        beta, gamma, x = self.degree_exponent, self.low_rank_exponent, x.T
        signals, polynomials = [self._scaled(x, -beta)], [self.coefficients]
        if self.basis.numel():
            inputs = signals[0] if gamma == beta else self._scaled(x, -gamma)
            basis = self.basis
            if not x.requires_grad and check.on_host(x):  # Histories touch few rows.
                used = inputs.abs().sum(1).nonzero().view(-1)
                basis, inputs = basis[used], inputs[used]
            weights = self.low_rank_weight * (basis.T @ inputs)
            signals.append(self._scaled(self.basis @ weights, gamma - beta))
            polynomials.append(self.low_rank_coefficients)

        def step(y: Tensor) -> Tensor:
            return ops.spmm(self.matrix.t(), ops.spmm(self.matrix, y))

        return self._scaled(horner(step, signals, polynomials), beta).T

    def _scaled(self, x: Tensor, exponent: float) -> Tensor:
        if exponent == 0:
            return x.contiguous()
        factor = degree_power(self.degree, exponent).unsqueeze(1)
        return new_empty(x.shape, x).copy_(x).mul_(factor)


def plateau(flatness: float) -> list[float]:
    """Returns the coefficients of ChebyCF's filter. As in the authors' code, the target
    is sampled at the extrema of T_8, to three decimals, but fitted at the roots of
    T_9."""
    step = np.arange(9)
    x = -np.cos(step * np.pi / 8).round(3)
    target = (0.5 - 0.5 * np.sign(x) * np.abs(x) ** flatness).round(3)
    series = np.polynomial.Chebyshev.fit(
        -np.cos((step + 0.5) * np.pi / 9), target, 8, domain=[-1, 1]
    )
    # Its argument is I - 2P. The target is odd about 1/2, so the last term is 0.
    powers: Any = series.cutdeg(7).convert(kind=np.polynomial.Polynomial)
    return powers(np.polynomial.Polynomial([1, -2])).coef.tolist()
