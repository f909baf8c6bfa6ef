"""Exact lists for one query at a time, which is bound by the reading of the keys."""

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_geometric_gcl.ops.backends import cpp
from torch_geometric_gcl.ops.csr import CSR, check_csr
from torch_geometric_gcl.ops.dispatch import backend_for
from torch_geometric_gcl.ops.ranking import check_exclusions, check_length

PANEL = 64  # The keys whose words lie side by side.


class Sketch:
    """Holds a byte for each entry of the keys. That bounds every score from above, so
    only the few keys that could enter a list are read in full. A tie goes to the key
    that comes first in `order`."""

    def __init__(self, query: Tensor, key: Tensor, order: Tensor) -> None:
        self._query = query.contiguous()
        self._key, self._order = key.contiguous(), order.contiguous()
        self._column_scale = key.abs().amax(0).clamp(min=1e-30)
        rows = key[order].div_(self._column_scale)
        self._row_scale = rows.abs().amax(1).clamp(min=1e-30) / 127
        rows = rows.div_(self._row_scale.unsqueeze(1)).round_().to(torch.int8)
        words = F.pad(rows, (0, -key.size(1) % 4, 0, -len(key) % PANEL))
        words = words.contiguous().view(torch.int32)
        self._words = words.unflatten(0, (-1, PANEL)).mT.contiguous()

    @staticmethod
    def serves(key: Tensor) -> bool:
        is_plain = key.dtype == torch.float32 and not torch.is_autocast_enabled('cpu')
        return is_plain and key.numel() > 0 and backend_for(key) is cpp

    def top_k(
        self, row: int, k: int, exclude: CSR, mask: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Ranks for one row of the queries and of `exclude`, as `ops.top_k` does. The
        row and the mask must have been checked."""
        query = self._query
        check_length(k, 1, query.device)
        check_csr('exclude', exclude)
        rows = max(exclude.shape[0], row + 1)
        check_exclusions(exclude, (rows, self._key.size(0)), query.device)
        sketch = self._words, self._row_scale, self._column_scale, self._order
        return cpp.sketched_top_k(query, row, self._key, sketch, k, exclude._rows, mask)
