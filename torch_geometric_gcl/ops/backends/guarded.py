"""The Triton back end behind a safety net.

Before a kernel first serves a device, a type, a width, a length of lists, a precision
of products or a set of options, it must agree with the reference on a small input of
that kind.
"""

import importlib
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from torch_geometric_gcl._utils import devices
from torch_geometric_gcl.ops.backends import reference
from torch_geometric_gcl.ops.backends.probes import Probe

TOLERANCE = {torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 5e-2}

_trusted: set[tuple] = set()
_failed: set[tuple[str, torch.device]] = set()


class Guarded:
    """It has the functions of a back end. If `strict`, a failure is an error."""

    def __init__(self, strict: bool) -> None:
        self._strict = strict

    def __getattr__(self, op: str) -> Callable:
        return partial(self._call, op)

    def _call(self, op: str, *args: Any, **options: Any) -> Any:
        x = next(arg for arg in args if isinstance(arg, Tensor))
        if self._strict or (op, x.device) not in _failed:
            try:
                kernel = getattr(importlib.import_module(f'{__package__}.triton'), op)
                lengths = [arg for arg in args if isinstance(arg, int)]  # Such as k.
                kind = (
                    *(op, x.device, x.dtype, x.shape[1:], _is_rounded(), *lengths),
                    _kind((*args, *options.items())),
                )
                if kind not in _trusted and not _is_recording(x.device):
                    verify(op, kernel, getattr(Probe(), op)(*args, **options), x)
                    _trusted.add(kind)
                return kernel(*args, **options)
            except torch.OutOfMemoryError:
                raise
            except Exception as error:  # Compilers and drivers raise all sorts.
                fault = f"The Triton kernel '{op}' fails on {devices.name_of(x.device)}"
                if devices.is_poisoned(x.device):
                    raise RuntimeError(
                        f'{fault}, and has left the device unusable for this process: '
                        f'{cause_of(error)}. Start again with '
                        'TORCH_GCL_BACKEND=reference'
                    ) from error
                if self._strict:
                    raise RuntimeError(f'{fault}: {cause_of(error)}') from error
                _failed.add((op, x.device))
                warnings.warn(
                    f'{fault}, so the slower reference takes its place: '
                    f"{cause_of(error)}. See 'torch-gcl info --check'",
                    stacklevel=2,
                )
        return getattr(reference, op)(*args, **options)


def _kind(value: Any) -> Any:
    """Returns what decides which variant of a kernel is compiled."""
    if isinstance(value, tuple):
        return tuple(map(_kind, value))
    if isinstance(value, Tensor):
        return value.dtype
    return value if isinstance(value, bool | str) else value is None


def _is_recording(device: torch.device) -> bool:
    """A CUDA graph cannot wait for a result. Its warm-up has been checked."""
    return device.type == 'cuda' and torch.cuda.is_current_stream_capturing()


def _is_rounded() -> bool:
    return torch.backends.cuda.matmul.fp32_precision == 'tf32'


def verify(op: str, kernel: Callable, small: tuple, like: Tensor) -> None:
    found = kernel(
        *tree_map_only(Tensor, lambda x: devices.upload(x, like.device), small)
    )
    wanted = getattr(reference, op)(*small)
    for ours, theirs in zip(tree_leaves(found), tree_leaves(wanted), strict=True):
        if theirs is not None:
            allowed = tolerance(like.dtype) * theirs.is_floating_point()
            if not (error := error_of(ours, theirs)) <= allowed:
                raise ArithmeticError(f'it is off by {error:.1e} from the reference')


def tolerance(dtype: torch.dtype) -> float:
    return max(TOLERANCE.get(dtype, 0), 1e-2 * _is_rounded())


def error_of(found: Tensor, wanted: Tensor) -> float:
    """Returns the largest difference, relative to the largest finite value that is
    wanted."""
    found, wanted = (x.detach().cpu().double() for x in (found, wanted))
    if found.shape != wanted.shape or not wanted.numel():
        return 0.0 if found.shape == wanted.shape else torch.inf
    reach = wanted.nan_to_num(0, 0, 0).abs().max().clamp(min=1e-30)
    return float((found - wanted).where(found != wanted, 0).abs().max() / reach)


def cause_of(error: BaseException) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    text = ' '.join(str(error).split())
    text = text if len(text) < 300 else f'{text[:100]} ... {text[-200:]}'
    needs = "Triton needs a C compiler and Python's headers at first use"
    is_build = any(word in str(error) for word in ('C compiler', 'Python.h', '-shared'))
    return f'{type(error).__name__}: {text}' + f' ({needs})' * is_build
