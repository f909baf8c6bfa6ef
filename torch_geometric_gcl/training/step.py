"""One optimiser step, with no host synchronisation."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils.ranks import Ranks
from torch_geometric_gcl.models import Model
from torch_geometric_gcl.training.adam import NarrowAdam
from torch_geometric_gcl.training.parallel import Whole

LARGE = 2**24  # From so many weights on, Adam's memory matters more than its time.

Step = Callable[[HeteroData], dict[str, Tensor]]


def make_optimizer(
    model: Model,
    learning_rate: float = 1e-3,
    weight_decay: float = 0.0,
    dtype: torch.dtype = torch.float32,
) -> torch.optim.Optimizer:
    options: dict[str, Any] = {'lr': learning_rate, 'weight_decay': weight_decay}
    size = sum(x.numel() for x in model.parameters())  # A rank may have a part of them.
    is_large = size * Ranks.current().size >= LARGE
    if is_large and dtype == torch.bfloat16 and model.device.type == 'cpu':
        narrow = NarrowAdam(model.parameter_groups(), **options)
        if narrow.has_short_memory():
            return narrow
    is_cuda = model.device.type == 'cuda'
    return torch.optim.Adam(
        model.parameter_groups(), **options, fused=True, capturable=is_cuda
    )


def freeze_rows(optimizer: torch.optim.Optimizer, weight: Tensor, rows: Tensor) -> None:
    """Puts these rows, or the entries of a mask, back after each step."""
    values = weight.detach()[rows := rows.to(weight.device)]

    def restore(*_: object) -> None:
        weight.detach()[rows] = values

    optimizer.register_step_post_hook(restore)


def train_step(
    model: Model | Whole,
    optimizer: torch.optim.Optimizer,
    batch: HeteroData,
    dtype: torch.dtype = torch.float32,
) -> dict[str, Tensor]:
    """Trains on one batch, and returns the terms of its loss."""
    terms = {}
    optimizer.zero_grad()  # The last gradients need not outlive this forward pass.
    for step in _lowered(model, batch, dtype):
        optimizer.zero_grad()
        sum(step.values(), torch.zeros(())).backward()
        optimizer.step()
        terms.update({name: value.detach() for name, value in step.items()})
    return terms


def _lowered(
    model: Model | Whole, batch: HeteroData, dtype: torch.dtype
) -> Iterator[dict[str, Tensor]]:
    """Each loss is computed under autocast, and its backward pass outside."""
    device = (model.model if isinstance(model, Whole) else model).device
    with lowering(device, dtype):
        step = next(steps := iter(model.steps(batch)), None)
    while step is not None:
        yield step
        with lowering(device, dtype):
            step = next(steps, None)


def lowering(device: torch.device, dtype: torch.dtype) -> AbstractContextManager:
    if dtype == torch.float32:
        return nullcontext()
    return torch.autocast(device.type, dtype, cache_enabled=False)
