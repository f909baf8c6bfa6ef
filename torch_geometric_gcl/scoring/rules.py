"""Counting which items follow each other in a visit, and which share one."""

from typing import NamedTuple

import numpy as np

from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.kernels import Kernels, Norms, Order, Ranked
from torch_geometric_gcl.scoring.neighbors import identity

HALF_LIFE = 4.0  # In periods, that of the counts which a blend reads.
LONGEST = 100  # A longer visit counts as several, so that the work is linear.


class Rule(NamedTuple):
    """Says how many further items each item keeps, and how far a rare one is
    distrusted."""

    width: int
    shrinkage: float


TRANSITIONS, TOGETHER = Rule(50, 1.0), Rule(100, 3.0)


def together(
    visits: Histories, items: np.ndarray, rule: Rule, ties: Order, kernels: Kernels
) -> Ranked:
    """Returns the largest cosines of some items over visits. A visit has the weight of
    its last row."""
    size = len(ties.items)
    place = np.arange(len(visits.item)) - visits.ptr[visits.owner]
    ptr = np.append(np.flatnonzero(place % LONGEST == 0), len(place))
    pieces = Histories(ptr, visits.item).rising()
    root = np.sqrt(visits.weights[ptr[1:] - 1])
    pieces = Histories(pieces.ptr, pieces.item, root[pieces.owner])
    norms = np.sqrt(np.bincount(pieces.item, pieces.weights**2, size))
    norms[norms == 0] = 1
    return kernels.product_top_k(
        *(pieces.transposed(size).take(items), pieces, rule.width),
        *(Histories.singles(items.astype(np.int32)), None, ties),
        norms=Norms(norms[items], norms, rule.shrinkage),
    )


def transitions(
    visits: Histories, items: np.ndarray, rule: Rule, ties: Order, kernels: Kernels
) -> Ranked:
    """Returns the shares of the items that come right after some items."""
    size, item = len(ties.items), visits.item
    at = np.flatnonzero((np.diff(visits.owner) == 0) & (np.diff(item) != 0))
    counts = Histories.grouped(item[at], item[at + 1], size, visits.weights[at + 1])
    counts = counts.take(items)
    total = counts.sums(counts.weights).astype(float)
    return kernels.product_top_k(
        *(counts, identity(size), rule.width, Histories.empty(len(items)), None, ties),
        norms=Norms(total, np.ones(size), rule.shrinkage),
    )
