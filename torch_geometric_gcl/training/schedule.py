"""The learning rate of each step."""

import torch
from torch.optim.lr_scheduler import LambdaLR

WARM_UP, FLOOR = 0.03, 0.01


def make_schedule(
    optimizer: torch.optim.Optimizer,
    num_steps: int,
    epochs_done: int,
    epoch_decay: float,
    decay_epochs: int | None,
) -> LambdaLR:
    """`num_steps` are those of an epoch. The rate depends on the step alone, and not on
    the most epochs, so a run that is resumed for longer equals an unbroken one."""

    def factor(step: int) -> float:
        step += epochs_done * num_steps
        share = epoch_decay ** (step // num_steps)
        if decay_epochs is None:
            return share
        total = decay_epochs * num_steps
        falling = max((total - step) / ((1 - WARM_UP) * total), FLOOR)
        return share * min((step + 1) / (WARM_UP * total), falling, 1)

    for group in optimizer.param_groups:
        if group['capturable']:  # A recorded step would keep a plain number for ever.
            group['initial_lr'] = group['lr']
            group['lr'] = torch.tensor(group['lr'], device=group['params'][0].device)
    return LambdaLR(optimizer, factor)
