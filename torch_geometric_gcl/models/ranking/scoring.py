from functools import partial

import torch
from torch import Tensor

from torch_geometric_gcl import ops
from torch_geometric_gcl.models.ranking.base import Lists, RankingModel
from torch_geometric_gcl.ops.csr import submatrix
from torch_geometric_gcl.ops.dense_ranking import BLOCK, top_k_of


class ScoringModel(RankingModel):
    r"""A ranking model whose score is no dot product of vectors. A subclass gives
    :meth:`score`, and has lists, new users, similar items and explanations from it. One
    that must know the user gives :meth:`score_users` instead, and has only lists.

    Both are called for a few users at a time. A tie goes to the more popular item, and
    an item that scores :math:`-\infty` is not listed.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)

    Attributes:
        is_additive (bool): Whether a history scores the sum of what its items score
            alone. If not, an item's :meth:`contributions` are the drop in the score
            when it is left out.
    """

    has_vectors, is_additive, _ranks_densely = False, False, True

    def forward(self) -> tuple[Tensor, Tensor]:
        raise ValueError(f'{type(self).__name__} has no vectors')

    @property
    def takes_histories(self) -> bool:
        return type(self).score is not ScoringModel.score

    def score(self, history: ops.CSR) -> Tensor:
        r"""Maps :math:`B` rows of items to their scores of all items :math:`(B, I)`."""
        raise ValueError(f'{type(self).__name__} cannot score a bare history')

    def score_users(self, users: Tensor) -> Tensor:
        r"""Returns the scores :math:`(B, I)` of trained users. The default is the
        :meth:`score` of their training pairs."""
        return self._score_rows(self._pairs(), users)

    @torch.no_grad()
    def score_all(self, who: Tensor | ops.CSR) -> Tensor:
        return self.score(who) if isinstance(who, ops.CSR) else self.score_users(who)

    def _score_rows(self, history: ops.CSR, rows: Tensor) -> Tensor:
        return self.score(submatrix(history, rows))

    def _similar(
        self, item: int, own: ops.CSR, k: int, candidates: Tensor | None
    ) -> Lists:
        return self.recommend_new(own, k, candidates=candidates)

    def _top_k(
        self, users: Tensor, k: int, exclude: ops.CSR, candidates: Tensor | None
    ) -> Lists:
        return top_k_of(
            self.score_users, users, k, exclude, candidates, self._priority()
        )

    def _top_k_new(
        self, history: ops.CSR, k: int, exclude: ops.CSR, candidates: Tensor | None
    ) -> Lists:
        rows = torch.arange(history.shape[0], device=self.device)
        score = partial(self._score_rows, history)
        return top_k_of(score, rows, k, exclude, candidates, self._priority())

    def _predict(self, pairs: Tensor) -> Tensor:
        users, row = pairs[0].unique(return_inverse=True)
        out = torch.empty(len(row), device=self.device)
        for start in range(0, len(users), BLOCK):
            scores = self.score_users(users[start : start + BLOCK]).float()
            at = ((row >= start) & (row < start + BLOCK)).nonzero().view(-1)
            out[at] = scores[row[at] - start, pairs[1, at]]
        return out

    def _contributions(self, history: Tensor, item: int, weight: Tensor) -> Tensor:
        """Each row is one item alone, or all but one; the last has none, or all."""
        count = len(history)
        alone = torch.eye(count + 1, count, dtype=torch.bool, device=self.device)
        row, place = (alone if self.is_additive else ~alone).nonzero().T
        rows = ops.CSR(
            torch.stack([row, history[place]]),
            weight[place],
            size=(count + 1, self.num_items),
        )
        blocks = torch.arange(count + 1, device=self.device).split(BLOCK)
        score = torch.cat(
            [self._score_rows(rows, at)[:, item].float() for at in blocks]
        )
        return score[:-1] if self.is_additive else score[-1] - score[:-1]
