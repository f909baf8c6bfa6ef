"""Tuning ALS, our cheap peer, on validation."""

from torch_geometric.data import HeteroData

import torch_geometric_gcl as gcl
from torch_geometric_gcl.models import ALS

WIDTHS = 64, 128, 256
CONFIDENCES, PENALTIES = (2, 5, 10, 20, 50, 100, 200), (1, 5, 20, 50, 100, 200, 500)


def tuned(
    data: HeteroData, widths=WIDTHS, valid_users: int | None = None, **cut
) -> list[dict]:
    """The settings of each width, with their validation recall under 'valid'. It moves
    to a better neighbour on the grid while there is one, from the last width's best.
    `cut` has keywords of the split."""
    split = gcl.data.split_edges(data, **cut)._replace(test=None)
    task, found, at = gcl.tasks.RankingTask(split, valid_users=valid_users), [], (3, 3)

    def settings(width: int, at: tuple[int, int]) -> dict:
        return {
            'embedding_dim': width,
            'confidence': CONFIDENCES[at[0]],
            'l2_weight': PENALTIES[at[1]],
        }

    for width in widths:
        scores: dict[tuple[int, int], float] = {}
        moves = [(0, 1), (1, 1), (1, 0), (0, -1), (-1, 0)]
        untried = [at]
        while untried:
            model = ALS(split.train, **settings(width, untried[0]))
            scores[untried[0]] = task.validate(model)['recall@20']
            at = max(scores, key=scores.get)
            near = ((at[0] + a, at[1] + b) for a, b in moves)
            untried = [x for x in near if x not in scores and 0 <= min(x) <= max(x) < 7]
        found.append(settings(width, at) | {'valid': scores[at]})
    return found
