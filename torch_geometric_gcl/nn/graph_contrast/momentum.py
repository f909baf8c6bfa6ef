"""A target network that follows another."""

import copy

import torch
from torch.nn.parameter import is_lazy


def frozen(module: torch.nn.Module, is_copy: bool = False) -> torch.nn.Module:
    """Returns the module, or a copy of it, with no parameter left to train."""
    if not isinstance(module, torch.nn.Module):
        raise TypeError(
            f"With 'momentum', the encoder must be a Module (got {module!r})"
        )
    module = copy.deepcopy(module) if is_copy else module
    for parameter in module.parameters():
        parameter.requires_grad = False
    return module


@torch.no_grad()
def follow(target: torch.nn.Module, online: torch.nn.Module, momentum: float) -> None:
    """Moves the target's parameters towards the others. Its buffers stay its own."""
    for own, other in zip(target.parameters(), online.parameters(), strict=True):
        if not (is_lazy(own) or is_lazy(other)):
            own.lerp_(other, 1 - momentum)
