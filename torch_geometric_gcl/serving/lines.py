"""The lines of an answer, and the columns that it stays in until they are needed."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from torch_geometric_gcl.scoring.kernels import Ranked

Columns = Sequence[np.ndarray]  # A block of lines. Text is an array of objects.

BLOCK = 2**17  # About so many lines are made at a time.


class Recommendation(NamedTuple):
    r"""One line of a user's list, in the log's own ids. Ranks start at 1."""

    user: str
    rank: int
    item: str
    score: float


class ScoredItem(NamedTuple):
    r"""An item with its similarity, or with its share in a score."""

    item: str
    score: float


class ScoredUser(NamedTuple):
    r"""A user with their score for one item."""

    user: str
    score: float


class SimilarItem(NamedTuple):
    r"""One line of the list of the items that are like a :obj:`source`."""

    source: str
    rank: int
    item: str
    score: float


class AudienceMember(NamedTuple):
    r"""One line of the list of an item's best users."""

    item: str
    rank: int
    user: str
    score: float


def columns_of(owners: np.ndarray, ranked: Ranked, ids: np.ndarray) -> Columns:
    """Returns the owner, the rank, the id and the score of each entry of some lists."""
    score, index = ranked
    row, place = np.nonzero(index >= 0)
    rank = (place + 1).astype(np.int32)
    return owners[row], rank, ids[index[row, place]], score[row, place]


def lines_of(kind: type, blocks: Iterable[Columns]) -> Iterator[Any]:
    """Yields each line of some blocks as a named tuple of this kind."""
    rows = (zip(*(x.tolist() for x in block), strict=True) for block in blocks)
    return map(partial(tuple.__new__, kind), chain.from_iterable(rows))


def frame_of(
    titles: Sequence[str], blocks: Iterable[Columns], whole_ids: Collection[str]
) -> Any:
    """Returns a data frame. The ids of some kinds become whole numbers, unless a caller
    has made up another, as for a new user."""
    import pandas as pd

    columns = [*map(np.concatenate, zip(*blocks, strict=True))]
    frame = pd.DataFrame(dict(zip(titles, columns, strict=False)), columns=[*titles])
    for title in titles:
        if ('item' if title == 'source' else title) in whole_ids:
            with suppress(ValueError, OverflowError):
                frame[title] = frame[title].astype('int64')
    return frame


def blocks_of(lengths: np.ndarray) -> Iterator[np.ndarray]:
    """Yields runs of lists that have at most `BLOCK` places together, each counted as
    long as the longest of its run. A run has at least one list."""
    start = 0
    while start < len(lengths):
        longest = np.maximum.accumulate(lengths[start : start + BLOCK])
        count = max(int((longest * np.arange(1, len(longest) + 1) <= BLOCK).sum()), 1)
        yield np.arange(start, start + count)
        start += count
