"""implicit's ALS as a model of ours, so that it has the same splits and metrics."""

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData

import torch_geometric_gcl as gcl
from torch_geometric_gcl._utils import check

WIDTHS = 64, 128, 256
CONFIDENCES, PENALTIES = (2, 5, 10, 20, 50, 100, 200), (1, 5, 20, 50, 100, 200, 500)


class ALS(gcl.models.RankingModel):
    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type=None,
        embedding_dim: int = 64,
        confidence: float = 20,
        l2_weight: float = 50,
    ) -> None:
        super().__init__(data, edge_type=edge_type)
        self.options = {
            'factors': embedding_dim,
            'alpha': confidence,
            'regularization': l2_weight,
        }
        self.register_buffer(
            'table', torch.zeros(self.num_users + self.num_items, embedding_dim)
        )

    def solve(self) -> None:
        pairs, size = self.edge_index.numpy(), (self.num_users, self.num_items)
        ones = np.ones(pairs.shape[1], np.float32)
        matrix = check.extra('scipy.sparse', 'benchmark').csr_matrix(
            (ones, pairs), size
        )
        peer = check.extra('implicit.cpu.als', 'benchmark').AlternatingLeastSquares(
            **self.options, num_threads=torch.get_num_threads(), random_state=0
        )
        peer.fit(matrix, show_progress=False)
        self.table = torch.from_numpy(
            np.concatenate([peer.user_factors, peer.item_factors])
        )

    def forward(self) -> tuple[Tensor, Tensor]:
        return self.table.split([self.num_users, self.num_items])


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
            model.solve()
            scores[untried[0]] = task.validate(model)['recall@20']
            at = max(scores, key=scores.get)
            near = ((at[0] + a, at[1] + b) for a, b in moves)
            untried = [x for x in near if x not in scores and 0 <= min(x) <= max(x) < 7]
        found.append(settings(width, at) | {'valid': scores[at]})
    return found
