"""The lists that the papers score, which differ from those that are served."""

import numpy as np

from torch_geometric_gcl.scoring.base import Query
from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.serving.lists import Lists, Request


def as_published(
    lists: Lists,
    users: np.ndarray,
    request: Request,
    num_users: int,
    is_sequential: bool,
) -> np.ndarray:
    """Ranks all items by the model's own scores, for some rising users. A user from
    `num_users` on has no node, and gets an empty list."""
    index = np.full((len(users), request.k), -1)
    users = users[users < num_users]
    query = lists.by_index(users)
    if lists.reading:
        query = Query(rows=lists.histories(users))
    elif is_sequential:
        query = Query(rows=lists.known.take(users))
    barred = Histories.empty(len(users)) if lists.keep_seen else lists.had.take(users)
    found = lists.scorer.top(query, request.k, barred, request.candidates)
    index[: len(users)] = found[1]
    return index
