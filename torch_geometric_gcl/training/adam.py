"""Adam with half the state."""

from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

from torch_geometric_gcl._utils.blocks import in_blocks

MOMENTS = 'exp_avg', 'exp_avg_sq'
LARGEST_BETA = 0.98


class NarrowAdam(torch.optim.Adam):
    """Keeps both moments in bfloat16, and takes each step in the weights' own type."""

    def has_short_memory(self) -> bool:
        """With a longer one, a moment's change would be lost in its rounding."""
        return all(max(x['betas']) <= LARGEST_BETA for x in self.param_groups)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group['params']:
                if weight.grad is not None:
                    self._move(weight, weight.grad, group)

    def _move(self, weight: Tensor, grad: Tensor, group: dict[str, Any]) -> None:
        state = self.state[weight]
        for name in MOMENTS:  # A checkpoint's are widened when they are loaded.
            if name not in state:
                state[name] = torch.zeros_like(weight, dtype=torch.bfloat16)
            state[name] = state[name].bfloat16()
        count = state.setdefault('step', torch.zeros(()))
        tensors = weight, grad, *(state[name] for name in MOMENTS)
        for rows, slope, *moments in in_blocks(*map(torch.atleast_1d, tensors)):
            mean, square = (x.to(weight.dtype) for x in moments)
            adam(
                *([rows], [slope], [mean], [square], [], [count.clone()]),
                fused=True,
                beta1=group['betas'][0],
                beta2=group['betas'][1],
                **{k: group[k] for k in ('lr', 'eps', 'weight_decay', 'maximize')},
                amsgrad=False,
            )
            moments[0].copy_(mean)
            moments[1].copy_(square)
        count += 1
