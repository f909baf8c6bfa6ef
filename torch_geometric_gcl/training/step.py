"""One optimiser step, with no host synchronisation."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl.models import Model
from torch_geometric_gcl.training.parallel import Whole

Step = Callable[[HeteroData], dict[str, Tensor]]


def make_optimizer(
    model: Model, learning_rate: float = 1e-3, weight_decay: float = 0.0
) -> torch.optim.Optimizer:
    return torch.optim.Adam(
        model.parameter_groups(),
        lr=learning_rate,
        weight_decay=weight_decay,
        fused=True,
        capturable=model.device.type == 'cuda',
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
    terms, is_wide = {}, dtype == torch.float32
    optimizer.zero_grad()  # The last gradients need not outlive this forward pass.
    for step in model.steps(batch) if is_wide else _lowered(model, batch, dtype):
        optimizer.zero_grad()
        sum(step.values(), torch.zeros(())).backward()
        optimizer.step()
        terms.update({name: value.detach() for name, value in step.items()})
    return terms


def _lowered(
    model: Model | Whole, batch: HeteroData, dtype: torch.dtype
) -> Iterator[dict[str, Tensor]]:
    """Each loss is computed under autocast, and its backward pass outside."""
    kind = (model.model if isinstance(model, Whole) else model).device.type
    lowering = torch.autocast(kind, dtype, cache_enabled=False)
    with lowering:
        step = next(steps := iter(model.steps(batch)), None)
    while step is not None:
        yield step
        with lowering:
            step = next(steps, None)
