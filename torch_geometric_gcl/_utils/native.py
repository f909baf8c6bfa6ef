"""Finds, loads and calls the compiled core. It needs no torch."""

import ctypes
import os
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import numpy as np

FOLDER = Path(__file__).parents[1] / 'ops' / 'backends'
LANES = {'avx512': 16, 'avx2': 8, 'portable': 4}  # The floats in a vector of each.
#: PyTorch's variable ATEN_CPU_CAPABILITY lowers our instruction set too.
CAPABILITIES = {'avx2': 8, 'default': 4}


def _path(instruction_set: str) -> str | None:
    spec = PathFinder.find_spec(f'_core_{instruction_set}', [str(FOLDER)])
    return spec.origin if spec else None


@cache
def instruction_sets() -> tuple[str, ...]:
    """Returns the builds that this CPU can run, fastest first."""
    if not _path('portable'):
        return ()
    try:
        most = load('portable').gcl_most_lanes()
    except OSError:  # A wheel relies on torch's OpenMP, which a server may lack.
        return ()
    most = min(most, CAPABILITIES.get(os.environ.get('ATEN_CPU_CAPABILITY', ''), most))
    return tuple(name for name, lanes in LANES.items() if lanes <= most and _path(name))


@cache
def load(instruction_set: str) -> ctypes.CDLL:
    """Loads one build. It shares its pool of OpenMP threads with torch."""
    return ctypes.CDLL(_path(instruction_set))


def core() -> ctypes.CDLL:
    return load(instruction_sets()[0])


def call(name: str, *args: Any) -> int:
    """Calls a kernel. Arrays and tensors go as pointers, integers as int64, floats as
    doubles and `None` as a null pointer."""
    function = getattr(core(), f'gcl_{name}')
    function.restype = ctypes.c_int64
    dense = [*map(_contiguous, args)]
    result = function(*map(_to_c, dense))
    if result < 0:
        raise MemoryError(f"The kernel '{name}' has run out of memory")
    return result


def _contiguous(arg: Any) -> Any:
    if isinstance(arg, np.ndarray):
        return np.ascontiguousarray(arg)
    return arg.contiguous() if hasattr(arg, 'contiguous') else arg


def _to_c(arg: Any) -> object:
    if arg is None:
        return ctypes.c_void_p()
    if isinstance(arg, np.ndarray):
        return ctypes.c_void_p(arg.ctypes.data)
    if isinstance(arg, float):
        return ctypes.c_double(arg)
    if hasattr(arg, 'data_ptr'):
        return ctypes.c_void_p(arg.data_ptr())
    return ctypes.c_int64(arg)
