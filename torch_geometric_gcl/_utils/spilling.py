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


def spilling(num_rows: int) -> AbstractContextManager:
    """If memory is short for a log of so many rows, then within this context each large
    result of torch is parked at once. Only one operation's tensors are in memory at a
    time, and the results are the same. It always is short for the first of several
    ranks, which is to need no more than the others."""
    if not is_large(8 * num_rows):
        return nullcontext()
    is_short = BYTES_PER_ROW * num_rows > capacity('cpu') / 2
    return _Spilling() if is_short or Ranks.current().size > 1 else nullcontext()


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
