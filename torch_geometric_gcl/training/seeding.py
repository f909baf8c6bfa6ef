from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def seeded(seed: int, epoch: int, device: torch.device | None = None) -> Iterator[None]:
    """Seeds torch from (seed, epoch), and restores the caller's state after.

    An epoch's randomness thus depends on nothing before it, and a checkpoint
    needs no generator state. Epoch 0 builds the model.
    """
    state = int(np.random.SeedSequence([seed, epoch]).generate_state(1)[0])
    on_gpu = device is not None and device.type == 'cuda'
    with torch.random.fork_rng([device] if on_gpu else [], device_type='cuda'):
        torch.default_generator.manual_seed(state)
        if on_gpu:
            with torch.cuda.device(device):
                torch.cuda.manual_seed(state)
        yield
