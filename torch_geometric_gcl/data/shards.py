"""What a graph knows of the whole, if it has only the pairs of one rank's users."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import ranks as sending
from torch_geometric_gcl._utils.counting import counts
from torch_geometric_gcl._utils.parking import drop_pages
from torch_geometric_gcl._utils.ranks import ALONE, Ranks
from torch_geometric_gcl.data.degrees import degree
from torch_geometric_gcl.data.frozen import once
from torch_geometric_gcl.data.relations import checked_pairs
from torch_geometric_gcl.data.weights import pair_weights


class Totals(NamedTuple):
    """Holds what is known of each user, and then of each item, in a whole graph.

    Attributes:
        counts: The number of their pairs.
        degrees: The sum of those pairs' weights.
        ranks: Unless it is a lone process, the graph has only this rank's pairs.
    """

    counts: tuple[Tensor, ...]
    degrees: tuple[Tensor, ...]
    ranks: Ranks = ALONE


def totals_of(data: HeteroData, key: EdgeType) -> Totals:
    """Returns the totals of a relation, on the CPU."""
    count = partial(_counted, data, key)
    return shard_totals(data) or once(data, ('totals', key), count)


def _counted(data: HeteroData, key: EdgeType) -> Totals:
    pairs, *size = checked_pairs(data, key)
    sides = [*zip(pairs.cpu(), size, strict=True)]
    numbers = tuple(counts(side, n) for side, n in sides)
    weight = pair_weights(data, key)
    if weight is None:
        return Totals(numbers, tuple(x.float() for x in numbers))
    return Totals(numbers, tuple(degree(side, weight.cpu(), n) for side, n in sides))


def shard_totals(data: HeteroData) -> Totals | None:
    """Returns the totals of the whole, if the graph is a shard."""
    return getattr(data, 'totals_of_whole', None)


def own_pairs(
    pairs: Tensor, weight: Tensor | None, ranks: Ranks
) -> tuple[Tensor, Tensor | None]:
    """Returns the pairs of one rank's users, with their weights. It reads the others a
    block at a time, so they may stay parked."""
    parts, marks = [], []
    for block in pairs.split(sending.MESSAGE, dim=1):
        marks.append(block[0] % ranks.size == ranks.rank)
        parts.append(block[:, marks[-1]])
        drop_pages()
    return torch.cat(parts, dim=1), None if weight is None else weight[torch.cat(marks)]
