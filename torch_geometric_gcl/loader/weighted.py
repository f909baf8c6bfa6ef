"""Drawing, by weight, an item that a user does not have."""

import torch
from torch import Tensor

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils.devices import in_float64

RESOLUTION = 2**30  # Weights become whole numbers with about this sum.


class WeightedDraw:
    """Draws by the inverse of the cumulative weights, stepping over the user's own
    items. Nothing is rejected, so a user who holds nearly all the weight takes no
    longer. One who holds all of it gets a uniform draw."""

    def __init__(self, seen: ops.CSR, weight: Tensor) -> None:
        weight = in_float64(weight)
        share = weight / weight.sum().clamp(min=1e-300)
        mass = (share * RESOLUTION).ceil().long().to(seen.device)
        self._seen, self._end = seen, mass.cumsum(0)
        self.device, rows = seen.device, seen._distinct
        user, item, self._ptr = rows.row_of_entries(), rows.col.long(), rows.ptr
        self._held = torch.cat([mass.new_zeros(1), mass[item].cumsum(0)])
        held_so_far = self._held[1:] - self._held[self._ptr[user]]
        self._free_before = user << 32 | self._end[item] - held_so_far

    def __call__(self, user: Tensor, generator: torch.Generator | None) -> Tensor:
        start, stop = self._held[self._ptr[user]], self._held[self._ptr[user + 1]]
        free = self._end[-1] - (stop - start)
        draw = torch.randint(2**62, user.shape, generator=generator, device=user.device)
        draw %= free.clamp(min=1)
        passed = torch.searchsorted(self._free_before, user << 32 | draw, right=True)
        draw += self._held[passed] - start
        uniform = ops.sample_negatives(self._seen, user, generator=generator)
        return torch.searchsorted(self._end, draw, right=True).where(free > 0, uniform)
