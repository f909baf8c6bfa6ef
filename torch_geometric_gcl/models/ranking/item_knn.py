from collections.abc import Iterator

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import _check, ops
from torch_geometric_gcl.models.ranking.base import RankingModel


class ItemKNN(RankingModel):
    r"""The neighbourhood model from `"Item-based Top-N Recommendation Algorithms"
    <https://doi.org/10.1145/963770.963776>`_, a baseline that is hard to beat. It
    has nothing to train. With :math:`U_i` the users of item :math:`i`:

    .. math::
        s_{ji} = \frac{|U_j \cap U_i|}{\sqrt{|U_j| \, |U_i|} + h}, \qquad
        \hat{y}_{ui} = \sum_{j : u \in U_j} s_{ji}

    Each item :math:`j` keeps only its most similar other items. Ties go to the
    more popular item. It has no vectors, so use :meth:`recommend`.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        num_similar (int, optional): The similar items kept for each item.
            (default: :obj:`100`)
        shrinkage (float, optional): :math:`h`, which distrusts rare items.
            (default: :obj:`10.0`)
    """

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

    def _top_k(self, users: Tensor, k: int, exclude: ops.CSR) -> tuple[Tensor, Tensor]:
        size = self.num_users, self.num_items
        history = _sparse(self.edge_index, size)
        count = self.edge_index[1].bincount(minlength=self.num_items).double()
        rank = count.argsort(descending=True, stable=True).argsort()
        tie_break = rank.double() * (1e-9 / self.num_items)  # Far below float32.
        if self._similar is None or self._similar.device != self.device:
            self._similar = self._similarity(history, count, tie_break)

        _check.count('k', k)
        score = count.new_full((len(users), k), -torch.inf)
        index, found = users.new_full(score.shape, -1), min(k, self.num_items)
        barred, start = _sparse(exclude.index, exclude.shape), 0
        for rows, scores in _products(history, self._similar, users):
            scores[
                tuple(barred.index_select(0, rows).coalesce().indices())
            ] = -torch.inf
            block = slice(start, start := start + len(rows))
            index[block, :found] = (scores - tie_break).topk(found).indices
            score[block, :found] = scores.gather(1, index[block, :found])
        return score.float(), index.masked_fill(score == -torch.inf, -1)

    def _similarity(self, history: Tensor, count: Tensor, tie_break: Tensor) -> Tensor:
        pairs, values = [self.edge_index[:, :0]], [count[:0]]
        items, norm = count.nonzero().view(-1), count.clamp(min=1).sqrt()
        for rows, shared in _products(history.t().coalesce(), history, items):
            shared.scatter_(1, rows.unsqueeze(1), 0)
            shared /= norm[rows, None] * norm + self.shrinkage
            best = (shared - tie_break).topk(min(self.num_similar, len(count))).indices
            value = shared.gather(1, best)
            pairs.append(
                torch.stack([rows[:, None].expand_as(best), best])[:, value > 0]
            )
            values.append(value[value > 0])
        return _sparse(torch.cat(pairs, 1), (len(count), len(count)), torch.cat(values))


def _sparse(
    index: Tensor, size: tuple[int, int], value: Tensor | None = None
) -> Tensor:
    value = torch.ones_like(index[0], dtype=torch.float64) if value is None else value
    return torch.sparse_coo_tensor(
        index, value, size, check_invariants=False
    ).coalesce()


def _products(
    left: Tensor, right: Tensor, rows: Tensor
) -> Iterator[tuple[Tensor, Tensor]]:
    """`left[rows] @ right`, dense, but only a few rows at a time."""
    for block in rows.split(max(2**21 // right.size(1), 1)):
        yield block, torch.sparse.mm(left.index_select(0, block), right).to_dense()
