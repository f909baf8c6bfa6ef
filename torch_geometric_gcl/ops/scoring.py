"""The kernels of `scoring` for a model in torch, and its matrices as rows of items."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from torch_geometric_gcl._utils.devices import upload
from torch_geometric_gcl.ops.csr import CSR
from torch_geometric_gcl.ops.dispatch import get_backend
from torch_geometric_gcl.ops.product import spmm
from torch_geometric_gcl.ops.ranking import top_k
from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.kernels import Kernels, Order, Ranked, as_numpy
from torch_geometric_gcl.scoring.native import NativeKernels, host_kernels


def kernels_for(device: torch.device) -> Kernels:
    """Returns the kernels that score on a device. On the C++ core they are the very
    ones that serve an export."""
    if get_backend(device) == 'cpp':
        return NativeKernels(torch.get_num_threads)
    return DeviceKernels(device)


class DeviceKernels(Kernels):
    """Keeps vectors, dense rows and a blend's network on a device. Sparse products are
    looked up on the host, where the histories are."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        if device.type != 'cpu':
            self.block, self.dense_block = 4096, 2**26

    @property
    def xp(self) -> Any:
        return torch

    def array(self, x: np.ndarray | Tensor) -> Tensor:
        if isinstance(x, np.ndarray):
            x = torch.from_numpy(np.require(x, requirements=['C', 'W']))
        return upload(x.detach(), self._device)

    def zeros(self, *shape: int) -> Tensor:
        return torch.zeros(shape, device=self._device)

    def gather(self, scores: Tensor, items: np.ndarray) -> Tensor:
        return scores.gather(1, self.array(items).long())

    def matrix(self, rows: Histories, width: int) -> CSR:
        return as_matrix(rows, width, self._device)

    def spmm(self, matrix: CSR, x: Tensor) -> Tensor:
        return spmm(matrix, x).float()

    def top_k(
        self,
        query: Tensor,
        key: Tensor,
        k: int,
        barred: Histories,
        mask: np.ndarray | None,
        sketch: None = None,
    ) -> Ranked:
        exclude = self.matrix(barred, len(key)) if len(barred.item) else None
        key_mask = None if mask is None else self.array(mask)
        score, index = top_k(query, key, k, exclude=exclude, key_mask=key_mask)
        return as_numpy(score), as_numpy(index)

    def best_of(
        self,
        scores: Tensor,
        k: int,
        barred: Histories,
        mask: np.ndarray | None,
        order: Order,
    ) -> Ranked:
        """Sorts integers that hold a score and its place, so that no two tie."""
        scores = scores.nan_to_num(-torch.inf, torch.inf, -torch.inf) + 0
        row, item = (self.array(x).long() for x in (barred.owner, barred.item))
        scores[row, item] = -torch.inf
        if mask is not None:
            scores.masked_fill_(self.array(~mask), -torch.inf)
        bits = scores.view(torch.int32)
        rising = bits ^ (bits >> 31 & 2**31 - 1)
        keys = (rising.long() << 32) - self.array(order.place)
        index = keys.topk(min(k, scores.size(1))).indices
        score, padding = scores.gather(1, index), (0, k - index.size(1))
        index = F.pad(index.masked_fill(score == -torch.inf, -1), padding, value=-1)
        return as_numpy(F.pad(score, padding, value=-torch.inf)), as_numpy(index)

    def product_top_k(self, *args: Any, **options: Any) -> Ranked:
        return host_kernels().product_top_k(*args, **options)

    def product_at(self, *args: Any, **options: Any) -> np.ndarray:
        return host_kernels().product_at(*args, **options)


def as_matrix(rows: Histories, width: int, device: torch.device) -> CSR:
    index = upload(torch.from_numpy(np.stack([rows.owner, rows.item])), device)
    weight = upload(torch.from_numpy(rows.weights.astype(np.float32)), device)
    return CSR(index, weight, size=(len(rows), width))


def as_rows(matrix: CSR, age: Tensor | None = None) -> Histories:
    """Returns the rows of a matrix. Their entries keep the order that they were given
    in, and have these ages."""
    row, item = as_numpy(matrix.index)
    ages = None if age is None else as_numpy(age.float())
    weight = as_numpy(matrix.weight.float())
    return Histories.grouped(row, item.astype(np.int32), matrix.shape[0], weight, ages)


def stored_rows(matrix: CSR) -> Histories:
    """Returns the rows of a matrix as it stores them, with rising columns."""
    rows = matrix._rows
    return Histories(*map(as_numpy, (rows.ptr, rows.col, rows.value.float())))
