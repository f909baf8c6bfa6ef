"""Working through a large log with little memory, at the cost of some time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

from torch_geometric_gcl._utils.memory import capacity
from torch_geometric_gcl._utils.parking import is_large, park
from torch_geometric_gcl._utils.ranks import Ranks

BYTES_PER_ROW = 200  # Cutting a log with times and repeats takes so many in memory.


def is_short_of_memory(size: float) -> bool:
    """Returns whether work of so many bytes should go through temporary files. The
    first of several ranks always should, so that it needs no more than the others."""
    return Ranks.current().size > 1 or size > capacity('cpu') / 2


def spilling(num_rows: int) -> AbstractContextManager:
    """If memory is short for a log of so many rows, then within this context each large
    result of torch is parked at once. Only one operation's tensors are in memory at a
    time, and the results are the same."""
    if is_large(8 * num_rows) and is_short_of_memory(BYTES_PER_ROW * num_rows):
        return _Spilling()
    return nullcontext()


class _Spilling(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable, types: Any, args: Sequence = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        given = [*_tensors([*args, *kwargs.values()])]
        places = {_place(x) for x in given}
        new = [x for x in _tensors([result]) if _place(x) not in places]
        if any(is_large(x.nbytes) for x in (*given, *new)):
            park(*new)  # It also drops the pages that were read.
        return result


def _tensors(values: Sequence) -> Iterator[Tensor]:
    """Yields the tensors among some arguments or results, and in lists of them."""
    for value in values:
        for x in value if isinstance(value, list | tuple) else [value]:
            if isinstance(x, Tensor):
                yield x


def _place(x: Tensor) -> int:
    return x.untyped_storage().data_ptr()
