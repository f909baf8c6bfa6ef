"""Lists that hold only so many items of one category."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from torch_geometric_gcl.serving.catalogue import split_tags
from torch_geometric_gcl.serving.lists import Ranked

Cap = tuple[list[str], int]  # Each item's cell, and how many items may share a tag.


def with_caps(
    rank: Callable[[np.ndarray, int], Ranked], count: int, k: int, caps: Sequence[Cap]
) -> Ranked:
    """Goes down each of `count` lists, and skips the items whose category is full.
    `rank` makes some of the lists at a length, which grows until each is complete."""
    score, index = np.full((count, k), -np.inf, np.float32), np.full((count, k), -1)
    rows, length, num_items = np.arange(count), k, len(caps[0][0])
    while len(rows):
        length, unfinished = min(4 * length, num_items), []
        for part in np.array_split(rows, -(-len(rows) * length // 2**22)):
            for row, values, items in zip(part, *rank(part, length), strict=True):
                at = _kept(items[items >= 0].tolist(), k, caps)
                score[row], index[row] = -np.inf, -1
                score[row, : len(at)], index[row, : len(at)] = values[at], items[at]
                if len(at) < k and items[-1] >= 0 and length < num_items:
                    unfinished.append(row)
        rows = np.array(unfinished, np.int64)
    return score, index


def _kept(items: list[int], k: int, caps: Sequence[Cap]) -> list[int]:
    taken, places = Counter[tuple[int, str]](), []
    for place, item in enumerate(items):
        tags = {(n, x) for n, cap in enumerate(caps) for x in split_tags(cap[0][item])}
        if all(taken[tag] < caps[tag[0]][1] for tag in tags):
            taken.update(tags)
            places.append(place)
            if len(places) == k:
                break
    return places
