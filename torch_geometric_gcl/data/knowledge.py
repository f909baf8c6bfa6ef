"""From the triples of a knowledge graph to the links between items and entities."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from torch_geometric_gcl.scoring.histories import Histories


class Triples(NamedTuple):
    """Holds the head and the tail of some links, and the row of a table behind each."""

    head: np.ndarray
    tail: np.ndarray
    rows: np.ndarray

    def take(self, mask: np.ndarray) -> 'Triples':
        return Triples(*(x[mask] for x in self))


def item_links(
    triples: Triples, owners: Sequence[list[str]], shares_ids: bool
) -> tuple[list[str], Triples]:
    """Returns some items, and the links from those to the tails.

    Args:
        owners: The items that each id of a head stands for. An entity has none.
        shares_ids: Whether the tails count among the same ids, and so may be items too.
    """
    names = [*dict.fromkeys(chain.from_iterable(owners))]
    index = {name: n for n, name in enumerate(names)}
    items = np.array([index[name] for own in owners for name in own], np.int64)
    owned = Histories(np.cumsum([0, *map(len, owners)]), items)
    if shares_ids:
        triples = _from_both_ends(triples, owned.lengths > 0)
    edges = owned.take(triples.head)
    return names, Triples(
        edges.item, triples.tail[edges.owner], triples.rows[edges.owner]
    )


def _from_both_ends(triples: Triples, is_item: np.ndarray) -> Triples:
    """Adds a link for each tail that is an item. It leads to the head, or if that is an
    item too, to the tail's own entity, which the two then share."""
    head, tail, rows = triples.take(
        is_item[triples.tail] & (triples.head != triples.tail)
    )
    back = Triples(tail, np.where(is_item[head], tail, head), rows)
    return Triples(*map(np.concatenate, zip(triples, back, strict=True)))
