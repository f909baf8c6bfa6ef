"""The best users for each of some items."""

import numpy as np

from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.kernels import Ranked, as_numpy, best_entries
from torch_geometric_gcl.serving.lists import Group, Lists, Request

PAIRS = 2**22  # The scores of so many users and items are held at a time.
USERS = 2**18  # At most so many users' rows are.


def audiences(
    lists: Lists, ids: np.ndarray, items: np.ndarray, request: Request
) -> Ranked:
    """Returns a list of users for each item. Only those pairs are scored, and each
    user's rows are read once for all the items. A tie goes to the first of the `ids`
    in the alphabet."""
    distinct, column = np.unique(items, return_inverse=True)
    best = Histories.empty(len(distinct))
    step = min(max(PAIRS // len(distinct), 1), USERS)
    for start in range(0, len(ids), step):
        users = np.arange(start, min(start + step, len(ids)))
        scores = _demand(lists, users, distinct, request)
        last = max(len(users) - request.k, 0)
        least = np.partition(scores, last, axis=1)[:, last, None]
        row, at = np.nonzero((scores >= least) & (scores > -np.inf))
        entries = best.then(
            Histories.grouped(row, users[at], len(best), scores[row, at])
        )
        by_id = np.unique(ids[entries.item], return_inverse=True)[1]
        score, index = best_entries(entries, request.k, by_id)
        row, rank = np.nonzero(index >= 0)
        best = Histories.grouped(row, index[row, rank], len(best), score[row, rank])
    return score[column], index[column]


def _demand(
    lists: Lists, users: np.ndarray, items: np.ndarray, request: Request
) -> np.ndarray:
    """Returns the scores of some rising items (K, B). They are -inf for a user whose
    list may not hold the item, or who has no item that the model knows."""
    scorer = lists.scorer
    scores = np.full((len(items), len(users)), -np.inf, np.float32)

    def fill(group: Group) -> None:
        def block(at: np.ndarray) -> None:
            wanted = np.tile(items.astype(np.int32), (len(at), 1))
            found = scorer(group.query.take(at)).demand(wanted)
            scores[:, group.at[at]] = as_numpy(found).T

        scorer.in_blocks(block, np.arange(len(group.at)), scorer.block_for(len(items)))

    for group in lists.groups(users)[:2]:
        if len(group.at):
            fill(group)
    place = np.full(lists.num_items, -1)
    place[items] = np.arange(len(items))
    barred = lists.exclusions(users, request)
    row = place[barred.item]
    scores[row[row >= 0], barred.owner[row >= 0]] = -np.inf
    return scores
