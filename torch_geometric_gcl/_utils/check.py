"""Argument checks, whose errors name the argument."""

import inspect
import math
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from importlib import import_module
from numbers import Integral, Real
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad

from torch_geometric_gcl._utils.errors import (
    InputError,
    InputIndexError,
    InputTypeError,
)

T = TypeVar('T')

MAX_WIDTH, MAX_COUNT = 2**20, 2**31 - 1
#: By name, wherever it is an argument. More could only hang, or overflow an index.
MOST = {
    'num_layers': 1024,
    **dict.fromkeys(('embedding_dim', 'channels', 'hidden_dims'), MAX_WIDTH),
    'other_columns': MAX_WIDTH,
    **dict.fromkeys(('num_negatives', 'cutoffs'), MAX_COUNT),
}


def count(name: str, value: int, low: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral | torch.SymInt):
        raise InputTypeError(f"'{name}' must be a whole number (got {value!r})")
    if value < low:
        raise InputError(f"'{name}' must be at least {low} (got {value})")
    if name in MOST and value > MOST[name]:
        raise InputError(f"'{name}' must be at most {MOST[name]:,} (got {value})")
    return value


def counts(name: str, values: Sequence[int], allow_empty: bool = False) -> list[int]:
    if not isinstance(values, list | tuple) or not (values or allow_empty):
        raise InputTypeError(f"'{name}' must be a list, as [10, 20] (got {values!r})")
    return [count(name, value) for value in values]


def finite(name: str, value: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InputTypeError(f"'{name}' must be a number (got {value!r})")
    if not math.isfinite(value):
        raise InputError(f"'{name}' must be finite (got {value})")
    return float(value)


def numbers(name: str, values: Sequence[float]) -> list[float]:
    if not isinstance(values, list | tuple) or not values:
        raise InputTypeError(f"'{name}' must be a list, as [0, 1.5] (got {values!r})")
    return [finite(name, value) for value in values]


def non_negative(name: str, value: float) -> float:
    if finite(name, value) < 0:
        raise InputError(f"'{name}' must not be negative (got {value})")
    return float(value)


def positive(name: str, value: float) -> float:
    if non_negative(name, value) == 0:
        raise InputError(f"'{name}' must be above 0 (got {value})")
    return float(value)


def rate(name: str, value: float) -> float:
    if isinstance(value, Real) and not 0 <= float(value) <= 1:
        raise InputError(f"'{name}' must lie in [0, 1] (got {value})")
    return non_negative(name, value)


def choice(name: str, value: str, options: Collection[str]) -> str:
    if value not in options:
        raise InputError(f"'{name}' must be one of {list(options)} (got {value!r})")
    return value


def tensor(
    name: str,
    value: Tensor,
    kind: str,
    shape: tuple[int | None, ...],
    device: torch.device | None = None,
) -> None:
    """Checks a dense tensor. `kind` is 'float', 'index' or 'bool', and `None`
    in `shape` stands for any size."""
    if not isinstance(value, Tensor) or value.layout != torch.strided:
        got = value.layout if isinstance(value, Tensor) else type(value).__name__
        raise InputTypeError(f"'{name}' must be a dense tensor (got {got})")
    fits, wanted = {
        'float': (value.is_floating_point(), 'a floating-point dtype'),
        'index': (value.dtype in (torch.int64, torch.int32), 'dtype int64 or int32'),
        'bool': (value.dtype == torch.bool, 'dtype bool'),
    }[kind]
    if not fits:
        raise InputTypeError(f"'{name}' must have {wanted} (got {value.dtype})")
    if value.dim() != len(shape) or any(
        size is not None and size != actual
        for size, actual in zip(shape, value.shape, strict=True)
    ):
        wanted = ', '.join('*' if size is None else str(size) for size in shape)
        raise InputError(
            f"'{name}' must have shape [{wanted}] (got {list(value.shape)})"
        )
    if device is not None and value.device != device:
        raise InputError(f"'{name}' must be on device {device} (got {value.device})")


def no_tangent(op: str, *values: Tensor | None) -> None:
    """PyTorch would take a custom op's forward-mode derivative for zero."""
    if torch.compiler.is_compiling() or forward_ad._current_level < 0:
        return
    transforms = torch._C._functorch.get_interpreter_stack() or ()
    is_hidden = sum(x.key().name == 'Jvp' for x in transforms[:-1])
    tangents = (forward_ad.unpack_dual(x).tangent for x in values if x is not None)
    if is_hidden or any(tangent is not None for tangent in tangents):
        raise NotImplementedError(
            f"'{op}' has no forward-mode derivative: use reverse mode, or a layer"
        )


def on_host(value: Tensor) -> bool:
    """Returns whether reading the tensor is free. Reading a GPU's stalls the host."""
    return value.device.type == 'cpu'


def in_range(name: str, index: Tensor, size: int) -> None:
    """Checks that `0 <= index < size`. On an accelerator, or under a compiler, this is
    an assertion, as in PyTorch's own indexing, so the host does not wait."""
    if index.numel() == 0:
        return
    low, high = torch.aminmax(index)
    message = f"'{name}' must lie in [0, {size})"
    if not on_host(index) or torch.compiler.is_compiling():
        torch._assert_async((low >= 0) & (high < size), message)
    elif int(low) < 0 or int(high) >= size:
        raise InputIndexError(f'{message} (got {int(low if low < 0 else high)})')


def holds(condition: Tensor, message: str) -> None:
    """Raises a `ValueError` unless the condition is true. On an accelerator, or under a
    compiler, it is an assertion."""
    if not on_host(condition) or torch.compiler.is_compiling():
        torch._assert_async(condition, message)
    elif not condition:
        raise InputError(message)


def flag(name: str, value: bool) -> bool:
    if not isinstance(value, bool):
        raise InputTypeError(f"'{name}' must be true or false (got {value!r})")
    return value


def loss(name: str, function: Any, *arguments: str) -> None:
    """Checks that a function or a module can be called with these arguments."""
    try:
        if isinstance(function, type):
            raise TypeError
        inspect.signature(getattr(function, 'forward', function)).bind(*arguments)
    except TypeError:
        raise InputTypeError(
            f"'{name}' must be a loss that is called with ({', '.join(arguments)}) "
            f'(got {function!r})'
        ) from None
    if getattr(function, 'reduction', None) == 'none':
        raise InputError(f"'{name}' must give a scalar, but its 'reduction' is 'none'")


def extra(module: str, name: str) -> Any:
    """Imports a module that one of the package's extras brings."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs the [{name}] extra: pip install 'torch_geometric_gcl[{name}]' "
            f'({error})'
        ) from None


def lookup(kind: str, name: str, table: Mapping[str, T]) -> T:
    """Finds a name in a table, ignoring letter case and hyphens. A + is 'plus'."""
    wanted = name.lower().replace('-', '').replace('+', 'plus')
    for key, value in table.items():
        if key.lower().replace('-', '').replace('+', 'plus') == wanted:
            return value
    raise InputError(unknown(kind, name, table))


def unknown(kind: str, name: str, known: Collection[str]) -> str:
    lowered = {key.lower(): key for key in known}
    nearest = get_close_matches(name.lower(), lowered, n=1)
    hint = f"Did you mean '{lowered[nearest[0]]}'? " if nearest else ''
    return f'Unknown {kind} {name!r}. {hint}Choose from: {", ".join(known)}'
