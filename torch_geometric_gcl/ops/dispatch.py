"""Chooses the back end of each call."""

import importlib.util
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType

import torch
from torch import Tensor

from torch_geometric_gcl import _check
from torch_geometric_gcl.ops.backends import cpp, library, reference

BACKENDS = ('auto', 'reference', 'cpp', 'triton')
NATIVE = {'cpu': 'cpp', 'cuda': 'triton'}
MISSING = {
    'cpp': 'the C++ core was not built (install a C++ compiler, then reinstall)',
    'triton': "Triton is not installed ('pip install triton')",
}

# Not a context variable: autograd runs CUDA's backward pass in its own thread.
_forced: str | None = None


@contextmanager
def use_backend(name: str) -> Iterator[None]:
    r"""Forces one back end for all ops inside a :obj:`with` block. The
    environment variable :obj:`TORCH_GCL_BACKEND` does so for a whole process.

    Args:
        name (str): :obj:`"auto"`, :obj:`"reference"`, :obj:`"cpp"` or
            :obj:`"triton"`. Float64 takes the reference in any case.
    """
    global _forced
    previous, _forced = _forced, _check.choice('name', name, BACKENDS)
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
    kind = torch.device(device).type
    name = _forced or os.environ.get('TORCH_GCL_BACKEND', 'auto')
    if _check.choice('TORCH_GCL_BACKEND', name, BACKENDS) == 'auto':
        return _automatic(kind)
    if name == 'reference':
        return name
    if not _is_installed(name):
        raise ImportError(f"Cannot use the back end '{name}': {MISSING[name]}")
    interpreted = name == 'triton' and os.environ.get('TRITON_INTERPRET') == '1'
    if NATIVE.get(kind) != name and not interpreted:
        raise ValueError(f"The back end '{name}' cannot run on the device '{kind}'")
    return name


def _is_installed(name: str) -> bool:
    if name == 'cpp':
        return bool(library.instruction_sets())
    return importlib.util.find_spec('triton') is not None


@cache  # Hence the warning comes once.
def _automatic(device_type: str) -> str:
    name = NATIVE.get(device_type, 'reference')
    if name == 'reference' or _is_installed(name):
        return name
    warnings.warn(
        f'torch_geometric_gcl runs on its slower reference back end: {MISSING[name]}',
        stacklevel=2,
    )
    return 'reference'


def backend_for(x: Tensor) -> ModuleType:
    name = 'reference' if x.dtype == torch.float64 else get_backend(x.device)
    if name == 'triton':
        return importlib.import_module('torch_geometric_gcl.ops.backends.triton')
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
    """The precision in which sums over `x` are taken."""
    return torch.promote_types(x.dtype, torch.float32)
