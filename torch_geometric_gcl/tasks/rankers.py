"""A torch model, in the form that the list policy asks."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from torch_geometric_gcl import ops
from torch_geometric_gcl.serving.histories import Histories
from torch_geometric_gcl.serving.lists import Exclusions, Ranked

if TYPE_CHECKING:
    from torch_geometric_gcl.tasks.lists import SplitLists

BLOCK = 256  # So many histories are scored at a time.


@dataclass(frozen=True)
class ModelRanker:
    """The lists need only a `RankingModule`, and the rest a `RankingModel`."""

    model: Any
    lists: 'SplitLists'
    part: str

    @property
    def knows_users(self) -> bool:
        return self.model.knows_users

    @property
    def reads_events(self) -> bool:
        return self._takes_ages or getattr(self.model, 'reading', None) is not None

    def trained(self, users: np.ndarray) -> Histories:
        rows = self.lists.events('train') if self.reads_events else self.lists.trained
        return rows.take(users)

    def top_k(
        self,
        histories: Histories | None,
        k: int,
        exclude: Exclusions,
        mask: np.ndarray | None,
    ) -> Ranked:
        model, size, candidates = self.model, self.lists.size, self._tensor(mask)
        if histories is not None:
            rows, barred = (as_matrix(x, size[1]) for x in (histories, exclude.rows()))
            options = {'candidates': candidates, 'exclude': barred}
            return _arrays(
                *model.recommend_new(rows, k, **options, **self._ages(histories))
            )
        users = self._tensor(exclude.users)
        is_sample = 64 < len(users) < size[0] // 8  # Their own rows are sorted sooner.
        if exclude.more is None and not is_sample:
            barred = self.lists.matrix(exclude.by_user, model.device)
        else:
            pairs = np.stack([exclude.users[(own := exclude.rows()).owner], own.item])
            barred = ops.CSR(self._tensor(pairs), size=size)
        if self._takes_ages and self.part == 'test':  # It follows the validation rows.
            later = self.lists.events('test').take(exclude.users)
            return _arrays(*model.recommend_after(users, later, k, barred, candidates))
        return _arrays(
            *model.recommend(users, k, exclude=barred, candidates=candidates)
        )

    def scores(
        self, histories: Histories | None, users: np.ndarray, items: Histories
    ) -> np.ndarray:
        if histories is None:
            pairs = self._tensor(np.stack([users[items.owner], items.item]))
            return self.model.predict(pairs).float().cpu().numpy()
        scores = []
        for at in np.array_split(np.arange(len(users)), -(-len(users) // BLOCK)):
            rows, own = histories.take(at), items.take(at)
            pairs = self._tensor(np.stack([own.owner, own.item]))
            matrix = as_matrix(rows, self.lists.size[1])
            scores.append(self.model.predict_new(matrix, pairs, **self._ages(rows)))
        return torch.cat(scores).float().cpu().numpy()

    def contributions(self, history: Histories, item: int) -> np.ndarray:
        items, weight = map(self._tensor, (history.item, history.weights))
        share = self.model.contributions(items, item, weight, **self._ages(history))
        return share.float().cpu().numpy()

    def similar(self, item: int, k: int, mask: np.ndarray | None) -> Ranked:
        return _arrays(
            *self.model.similar_items(item, k, candidates=self._tensor(mask))
        )

    @property
    def _takes_ages(self) -> bool:
        return getattr(self.model, 'takes_ages', False)

    def _ages(self, histories: Histories) -> dict[str, Tensor]:
        return {'age': self._tensor(histories.age)} if self._takes_ages else {}

    def _tensor(self, x: np.ndarray | None) -> Any:
        return None if x is None else torch.from_numpy(x).to(self.model.device)


def as_matrix(rows: Histories, num_items: int) -> ops.CSR:
    ptr, item, weight = map(torch.from_numpy, (rows.ptr, rows.item, rows.weights))
    return ops.CSR.from_ptr(ptr, item, weight, num_cols=num_items)


def _arrays(score: Tensor, index: Tensor) -> Ranked:
    return score.float().cpu().numpy(), index.cpu().numpy()
