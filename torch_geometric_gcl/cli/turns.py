"""Making lists in several processes, which take the blocks of users in turn."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.serving.answers import Answers
from torch_geometric_gcl.serving.lines import Columns

if TYPE_CHECKING:
    from torch_geometric_gcl._utils.ranks import Ranks


class Turns(NamedTuple):
    """Stands for this process. A lone one has no `ranks`, and needs no torch."""

    device: str
    ranks: 'Ranks | None' = None

    @property
    def own(self) -> tuple[int, int]:
        return self.ranks or (0, 1)

    def check_alike(self, loaded: Answers) -> None:
        """Each process opens its own copy of a run."""
        if self.ranks is None:
            return
        items = [line.item for line in loaded.recommend(loaded.users[:1], 3)]
        sample = len(loaded.users), len(loaded.items), items
        if any(other != sample for other in self.ranks.from_all(sample)):
            raise InputError('The processes have opened different runs')

    def to_write(self, blocks: Iterator[Columns]) -> Iterator[Columns] | None:
        """Returns the blocks of all processes in order. Any but the first process
        sends its own, and gets `None`."""
        if self.ranks is None:
            return blocks
        joined = _joined(blocks, self.ranks)
        if self.ranks.rank == 0:
            return joined
        deque(joined, maxlen=0)
        return None


def _joined(blocks: Iterator[Columns], ranks: 'Ranks') -> Iterator[Columns]:
    goes_on = True
    while goes_on:
        block = next(blocks, None)
        yield from (x for x in ranks.to_first(block) if x is not None)
        goes_on = all(ranks.from_all(block is not None))


@contextmanager
def taking_turns(device: str) -> Iterator[Turns]:
    if int(os.environ.get('WORLD_SIZE', 1)) == 1:
        yield Turns(device)
        return
    from torch_geometric_gcl._utils.ranks import joined

    with joined(device) as (ranks, own):
        yield Turns(str(own), ranks)
