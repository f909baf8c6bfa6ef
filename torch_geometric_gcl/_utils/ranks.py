"""The processes of one training, and what they send each other."""

import atexit
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import lru_cache
from typing import Any, NamedTuple, Self

import torch
import torch.distributed as dist
from torch import Tensor

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.parking import drop_pages, new_parked

# For rank 0 alone to read and split a log. A process that dies is noticed at once.
PATIENCE = timedelta(days=7)
MESSAGE = 2**20  # A large tensor is sent in blocks of about so many entries.


class Ranks(NamedTuple):
    """Stands for this process among `size`. Every rank must make the same calls, in the
    same order. Alone, each call returns what it is given."""

    rank: int = 0
    size: int = 1

    @classmethod
    def current(cls) -> Self:
        """Returns the ranks of the default process group, if there is one."""
        if dist.is_available() and dist.is_initialized():
            return cls(dist.get_rank(), dist.get_world_size())
        return cls()

    def part(self, count: int) -> slice:
        """Returns this rank's range of `count` things."""
        return slice(*(n * count // self.size for n in (self.rank, self.rank + 1)))

    def join(self, x: Tensor, count: int, dim: int) -> Tensor:
        """Returns the parts of all ranks, end to end. Each is to compute the same loss
        from them, so the gradient of its own part needs no exchange."""
        if self.size == 1:
            return x
        shape = list(x.shape)
        shape[dim] = -(-count // self.size)
        own, parts = x.new_zeros(shape), [x.new_empty(shape) for _ in range(self.size)]
        own.narrow(dim, 0, x.size(dim)).copy_(x.detach())
        dist.all_gather(parts, own, group=_group_for(own))
        for rank, padded in enumerate(parts):
            at = self._replace(rank=rank).part(count)
            parts[rank] = padded.narrow(dim, 0, at.stop - at.start)
        parts[self.rank] = x
        return torch.cat(parts, dim)

    def sum(self, x: Tensor) -> Tensor:
        """Adds up the tensors of all ranks, in place."""
        if self.size > 1:
            dist.all_reduce(x, group=_group_for(x))
        return x

    def exchange(
        self, x: Tensor, sent: Sequence[int], received: Sequence[int]
    ) -> Tensor:
        """Sends so many rows of `x` to each rank, and returns those that they send."""
        out = x.new_empty(sum(received), *x.shape[1:])
        group = _group_for(x)
        dist.all_to_all_single(out, x.contiguous(), [*received], [*sent], group=group)
        return out

    def turns(self) -> Iterator[tuple[int, int]]:
        """Yields the rank that this one sends to in each turn, and the rank that sends
        to it. In the end, each has sent to all others."""
        for step in range(1, self.size):
            yield (self.rank + step) % self.size, (self.rank - step) % self.size

    def pass_on(self, x: Tensor, after: int, before: int, count: int) -> Tensor:
        """Takes one of the `turns`: sends `x`, and returns the `count` rows it gets."""
        sent, received = [0] * self.size, [0] * self.size
        sent[after], received[before] = len(x), count
        return self.exchange(x, sent, received)

    def from_first(self, value: Any, _sent: dict | None = None) -> Any:
        """Returns rank 0's value. A dictionary goes entry by entry and a tensor in
        blocks, which bounds the size of a message. A tensor that occurs twice goes
        once."""
        if self.size == 1:
            return value
        sent = {} if _sent is None else _sent
        header: tuple[str, Any] = 'value', value
        if isinstance(value, dict):
            header = 'dict', list(value)
        elif isinstance(value, Tensor) and value.is_cpu and value.numel() >= MESSAGE:
            place = value.data_ptr(), value.stride()
            header = 'tensor', (value.shape, value.dtype, place)
        message = [header]
        dist.broadcast_object_list(message, group=_host_group(dist.group.WORLD))
        [(kind, content)] = message
        if kind == 'dict':
            own = dict.fromkeys(content) if self.rank else value
            return {key: self.from_first(x, sent) for key, x in own.items()}
        if kind == 'value':
            return content if self.rank else value
        if content not in sent:
            like = torch.empty(0, dtype=content[1])
            sent[content] = (
                new_parked(content[0], like) if self.rank else value.contiguous()
            )
            self.copy_first(sent[content])
        return sent[content]

    def copy_first(self, x: Tensor) -> None:
        """Overwrites a contiguous tensor with that of rank 0."""
        for block in x.view(-1).split(MESSAGE) if self.size > 1 else ():
            dist.broadcast(block, 0, group=_group_for(block))
            drop_pages()

    def each_from_first(self, values: list[Any] | None) -> Any:
        """Returns this rank's entry of the list that rank 0 gives."""
        own = [None]
        dist.scatter_object_list(own, values, 0, group=_host_group(dist.group.WORLD))
        return own[0]

    def from_all(self, value: Any) -> list[Any]:
        """Returns each rank's value."""
        values = [value] * self.size
        dist.all_gather_object(values, value, group=_host_group(dist.group.WORLD))
        return values

    def to_first(self, value: Any) -> list[Any]:
        """Returns each rank's value on rank 0, and none on the others."""
        values = None if self.rank else [value] * self.size
        dist.gather_object(value, values, group=_host_group(dist.group.WORLD))
        return values or []


ALONE = Ranks()


@lru_cache(maxsize=1)
def _host_group(world: object) -> Any:
    """The user's own group may have NCCL alone, and a short time-out."""
    return dist.new_group(backend='gloo', timeout=PATIENCE)


def _group_for(x: Tensor) -> Any:
    lacks_host = x.is_cpu and 'cpu:' not in dist.get_backend_config()
    return _host_group(dist.group.WORLD) if lacks_host else None


def _several() -> bool:
    return max(Ranks.current().size, int(os.environ.get('WORLD_SIZE', 1))) > 1


@contextmanager
def joined(device: torch.device | str) -> Iterator[tuple[Ranks, torch.device | str]]:
    """Under `torchrun`, joins the process group, and gives this rank's own GPU."""
    if not _several():
        yield ALONE, device
        return
    if str(device) == 'cuda':
        device = f'cuda:{os.environ.get("LOCAL_RANK", 0)}'
    on_gpu = str(device).startswith('cuda') and torch.cuda.is_available()
    if on_gpu:
        torch.cuda.set_device(device)
    if not dist.is_initialized():  # It stays: a second group would need another port.
        dist.init_process_group('cpu:gloo,cuda:nccl' if on_gpu else 'gloo')
        atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
    ranks = Ranks.current()
    try:
        _host_group(dist.group.WORLD)  # While all ranks are at the same place.
        with warnings.catch_warnings(action='ignore' if ranks.rank else None):
            yield ranks, device
    except RuntimeError as error:
        cause = ' '.join(str(error).split())
        if not isinstance(error, dist.DistError) and 'gloo' not in cause:
            raise
        what = 'cannot exchange data with the other processes'
        if re.search('(closed|reset) by peer|Broken pipe|remote process exited', cause):
            what = 'has lost the other processes'
        raise ConnectionError(
            f'Rank {ranks.rank} {what}. The run can be resumed (--resume). '
            f'The cause: {cause}'
        ) from error


def refuse_several(what: str) -> None:
    if _several():
        raise InputError(f"'{what}' takes one process: start it without torchrun")
