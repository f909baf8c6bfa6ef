import warnings
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import _check, ops
from torch_geometric_gcl.models.ranking.base import RankingModel
from torch_geometric_gcl.models.ranking.dense import (
    best_columns,
    blocks,
    sparse,
    tie_break,
    top_k_of,
)


class ItemKNN(RankingModel):
    r"""The neighbourhood model from `"Item-based Top-N Recommendation Algorithms"
    <https://doi.org/10.1145/963770.963776>`_, a baseline that is hard to beat. It
    has nothing to train. With :math:`U_i` the users of item :math:`i`:

    .. math::
        s_{ji} = \frac{|U_j \cap U_i|}{\sqrt{|U_j| \, |U_i|} + h}, \qquad
        \hat{y}_{ui} = \sum_{j : u \in U_j} s_{ji}

    Each item :math:`j` keeps only its most similar other items. Ties go to the
    more popular item. It has no vectors, so use :meth:`recommend` or
    :meth:`predict`.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        num_similar (int, optional): The similar items kept for each item.
            (default: :obj:`100`)
        shrinkage (float, optional): :math:`h`, which distrusts rare items.
            (default: :obj:`10.0`)
    """

    has_vectors = False

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        num_similar: int = 100,
        shrinkage: float = 10.0,
    ) -> None:
        super().__init__(data, edge_type=edge_type)
        self.num_similar = _check.count('num_similar', num_similar)
        self.shrinkage = _check.non_negative('shrinkage', shrinkage)
        self._similar: Tensor | None = None

    def forward(self) -> tuple[Tensor, Tensor]:
        raise ValueError('ItemKNN has no vectors')

    def _scorer(self, history: Tensor | None = None) -> Callable[[Tensor], Tensor]:
        """Maps a few rows of `history`, or users, to their scores of all items."""
        own = self._once(
            'own', lambda: sparse(self.edge_index, (self.num_users, self.num_items))
        )
        if self._similar is None or self._similar.device != self.device:
            self._similar = self._similarity(own)
        return partial(_product, own if history is None else history, self._similar)

    def _top_k_new(
        self, history: ops.CSR, k: int, candidates: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        score = self._scorer(sparse(history.index, history.shape))
        rows = torch.arange(history.shape[0], device=self.device)
        return top_k_of(score, rows, k, history, candidates, self._item_counts())

    def _contributions(self, history: Tensor, item: int) -> Tensor:
        rows = torch.arange(len(history), device=self.device)
        score = self._scorer(
            sparse(torch.stack([rows, history]), (len(rows), self.num_items))
        )
        return torch.cat(
            [score(at)[:, item] for at in blocks(rows, self.num_items)]
        ).float()

    def _predict(self, pairs: Tensor) -> Tensor:
        score, parts = self._scorer(), blocks(pairs.T, self.num_items)
        return (
            torch.cat([score(at[:, 0]).gather(1, at[:, 1:]) for at in parts])
            .view(-1)
            .float()
        )

    def _top_k(
        self, users: Tensor, k: int, exclude: ops.CSR, candidates: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        return top_k_of(
            self._scorer(), users, k, exclude, candidates, self._item_counts()
        )

    def _similarity(self, history: Tensor) -> Tensor:
        count, by_item = self._item_counts().double(), history.t().coalesce()
        pairs, values, norm = [], [], count.clamp(min=1).sqrt()
        nudge = tie_break(count)
        for rows in blocks(count.nonzero().view(-1), len(count)):
            shared = _product(by_item, history, rows).scatter_(1, rows.unsqueeze(1), 0)
            shared /= norm[rows, None] * norm + self.shrinkage
            value, best = best_columns(shared, self.num_similar, nudge)
            pairs.append(
                torch.stack([rows[:, None].expand_as(best), best])[:, value > 0]
            )
            values.append(value[value > 0])
        return sparse(torch.cat(pairs, 1), (len(count), len(count)), torch.cat(values))


def _product(left: Tensor, right: Tensor, rows: Tensor) -> Tensor:
    with warnings.catch_warnings(action='ignore'):  # Of torch's own CSR being beta.
        return torch.sparse.mm(left.index_select(0, rows), right).to_dense()
