"""A target network that follows another."""

import copy
from collections.abc import Callable

import torch
from torch.nn.parameter import is_lazy

from torch_geometric_gcl._utils.errors import InputTypeError


def target_of(online: Callable, target: Callable | None) -> torch.nn.Module:
    """Returns the target, by default a copy, with no parameter left to train."""
    target = copy.deepcopy(online) if target is None else target
    if not isinstance(online, torch.nn.Module) or not isinstance(
        target, torch.nn.Module
    ):
        raise InputTypeError("With 'momentum', encoders and projectors must be Modules")
    for parameter in target.parameters():
        parameter.requires_grad = False
    return target


@torch.no_grad()
def follow(target: torch.nn.Module, online: torch.nn.Module, momentum: float) -> None:
    """Moves the target's parameters towards the others. Its buffers stay its own."""
    for own, other in zip(target.parameters(), online.parameters(), strict=True):
        if not (is_lazy(own) or is_lazy(other)):
            own.lerp_(other, 1 - momentum)
