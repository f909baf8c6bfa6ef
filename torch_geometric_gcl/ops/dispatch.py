"""Chooses the back end of each call."""

import importlib.util
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor

from torch_geometric_gcl._utils import check, native
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.ops.backends import cpp, reference
from torch_geometric_gcl.ops.backends.guarded import Guarded

BACKENDS = ('auto', 'reference', 'cpp', 'triton')
NATIVE = {'cpu': 'cpp', 'cuda': 'triton'}
MISSING = {
    'cpp': 'the C++ core was not built '
    + (
        '(it needs GCC or Clang, so on Windows use WSL)'
        if sys.platform == 'win32'
        else '(install a C++ compiler, then reinstall)'
    ),
    'triton': "Triton is not installed ('pip install triton')",
}
OLDEST_CARD = 8, 0  # The lowest capability of NVIDIA's that Triton supports.

# Not a context variable: autograd runs CUDA's backward pass in its own thread.
_forced: str | None = None


@contextmanager
def use_backend(name: str) -> Iterator[None]:
    r"""Forces one back end for all ops inside a :obj:`with` block. The
    environment variable :obj:`TORCH_GCL_BACKEND` does so for a whole process.

    Args:
        name (str): :obj:`"auto"`, :obj:`"reference"`, :obj:`"cpp"` or
            :obj:`"triton"`. Float64 takes the reference in any case. A Triton
            kernel that fails is an error if it was forced, and otherwise gives way
            to the reference.
    """
    global _forced
    previous, _forced = _forced, check.choice('name', name, BACKENDS)
    try:
        yield
    finally:
        _forced = previous


def get_backend(device: torch.device | str = 'cpu') -> str:
    r"""Returns the name of the back end that serves a device.

    Args:
        device (torch.device or str, optional): The device.
            (default: :obj:`"cpu"`)
    """
    device, name = torch.device(device), _asked()
    if (
        (kind := device.type) == 'cuda'
        and device.index is None
        and torch.cuda.is_available()
    ):
        device = torch.device(kind, torch.cuda.current_device())
    if name == 'auto':
        return _automatic(device)
    if name == 'reference':
        return name
    if not _is_installed(name):
        raise ImportError(f"Cannot use the back end '{name}': {MISSING[name]}")
    interpreted = name == 'triton' and os.environ.get('TRITON_INTERPRET') == '1'
    if NATIVE.get(kind) != name and not interpreted:
        raise InputError(f"The back end '{name}' cannot run on the device '{kind}'")
    return name


def _asked() -> str:
    name = _forced or os.environ.get('TORCH_GCL_BACKEND', 'auto')
    return check.choice('TORCH_GCL_BACKEND', name, BACKENDS)


def _is_installed(name: str) -> bool:
    if name == 'cpp':
        return bool(native.instruction_sets())
    return importlib.util.find_spec('triton') is not None


@cache  # Hence the warning comes once.
def _automatic(device: torch.device) -> str:
    name = NATIVE.get(device.type, 'reference')
    if name == 'reference' or not (cause := _obstacle(name, device)):
        return name
    warnings.warn(
        f'torch_geometric_gcl runs on its slower reference back end: {cause}',
        stacklevel=2,
    )
    return 'reference'


def _obstacle(name: str, device: torch.device) -> str | None:
    if not _is_installed(name):
        return MISSING[name]
    is_nvidia = (
        device.type == 'cuda' and torch.cuda.is_available() and not torch.version.hip
    )
    if is_nvidia and (found := torch.cuda.get_device_capability(device)) < OLDEST_CARD:
        card = torch.cuda.get_device_name(device)
        return f'Triton needs capability 8.0, and the {card} has {found[0]}.{found[1]}'
    return None


def backend_for(x: Tensor) -> Any:
    name = 'reference' if x.dtype == torch.float64 else get_backend(x.device)
    if name == 'triton':
        return Guarded(strict=_asked() == 'triton')
    return cpp if name == 'cpp' else reference


def autocast(x: Tensor) -> Tensor:
    """Lowers float32 to the precision of an enclosing `torch.autocast`."""
    kind = x.device.type
    if x.dtype == torch.float32 and kind in NATIVE and torch.is_autocast_enabled(kind):
        return x.to(torch.get_autocast_dtype(kind))
    return x


def common_dtype(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    dtype = torch.promote_types(a.dtype, b.dtype)
    return autocast(a.to(dtype)), autocast(b.to(dtype))


def sum_dtype(x: Tensor) -> torch.dtype:
    """Returns the precision in which sums over `x` are taken."""
    return torch.promote_types(x.dtype, torch.float32)
