from pathlib import Path
from typing import Any, Self

import numpy as np

from torch_geometric_gcl.serving import archive
from torch_geometric_gcl.serving.questions import Questions, Ranked, Request
from torch_geometric_gcl.serving.scorers import Query, best, score

NOTHING = np.empty(0, np.int64)


class ExportedRun(Questions):
    r"""Gives the lists of a :class:`~torch_geometric_gcl.Run` from the files that its
    :meth:`~torch_geometric_gcl.Run.export` has written. It needs only NumPy, and
    threads may share one.

    .. code-block:: python

        run = ExportedRun.load('runs/mine/vectors')
        run.recommend('ann', k=10, deny=['sku-30'])

    Scores agree to the precision of float32, so two items that all but tie may swap.

    Attributes:
        users (List[str]): The id of each user.
        items (List[str]): The id of each item.
    """

    def __init__(self, content: dict[str, Any]) -> None:
        self.users, self.items = content['users'], content['items']
        self._item_table, self._content = content['item_table'], content
        self._unlisted = np.flatnonzero(~content['listable'])

    @classmethod
    def load(cls, path: str | Path) -> Self:
        r"""Opens an exported folder, or its :obj:`bundle.npz`. No code in it is run."""
        file = Path(path, archive.NAME) if Path(path).is_dir() else Path(path)
        if not file.is_file():
            raise FileNotFoundError(f"There is no '{file}': export the run first")
        return cls(archive.read(file))

    def _rank(self, users: np.ndarray, request: Request) -> Ranked:
        shape = len(users), request.k
        scores, index = np.full(shape, -np.inf, np.float32), np.full(shape, -1)
        for row, user in enumerate(users.tolist()):
            denied = request.denied[row] if request.denied else NOTHING
            values, found = self._list(
                self._query(user), user, NOTHING, denied, request
            )
            scores[row, : len(found)], index[row, : len(found)] = values, found
        return scores, index

    def _rank_history(
        self, user: int, items: np.ndarray, request: Request
    ) -> tuple[Ranked, bool]:
        query = self._folded(user, items)
        denied = request.denied[0] if request.denied else NOTHING
        values, found = self._list(query, user, items, denied, request)
        return (values.astype(np.float32)[None], found[None]), query is None

    def _count_popular(self, users: np.ndarray) -> int:
        cold = users[~self._content['is_trained'][users]]
        return sum(self._query(user) is None for user in cold.tolist())

    def _query(self, user: int) -> Query | None:
        """`None` for a user who gets the popular items."""
        if user < len(self.users) and self._content['is_trained'][user]:
            return Query(user, *self._row('trained', user))
        return self._folded(user, NOTHING) if self._content['folds_in'] else None

    def _folded(self, user: int, more: np.ndarray) -> Query | None:
        known, weights = self._row('known', user)
        items, first = np.unique(np.concatenate([known, more]), return_index=True)
        weights = np.concatenate([weights, np.ones(len(more), np.float32)])[first]
        usable = self._content['listable'][items]
        return Query(None, items[usable], weights[usable]) if usable.any() else None

    def _row(self, name: str, user: int) -> tuple[np.ndarray, np.ndarray]:
        """A user's items in one of the matrices, and their weights."""
        matrix = self._content[name]
        if matrix is None or user == len(self.users):
            return NOTHING, np.empty(0, np.float32)
        items = matrix['item'][at := slice(*matrix['ptr'][user : user + 2])]
        weights = matrix['weight']
        return items, np.ones(len(items), 'f4') if weights is None else weights[at]

    def _list(
        self,
        query: Query | None,
        user: int,
        more: np.ndarray,
        denied: np.ndarray,
        request: Request,
    ) -> Ranked:
        content = self._content
        model = content['popular' if query is None else 'model']
        scores = score(model, query or Query(None, NOTHING, NOTHING))
        barred = [self._unlisted, denied, self._row('dropped', user)[0]]
        keep_seen = request.keep_seen
        if not (content['keep_seen'] if keep_seen is None else keep_seen):
            barred += self._row('known', user)[0], more
        scores[np.concatenate(barred)] = -np.inf
        if request.candidates is not None:
            scores[~request.candidates] = -np.inf
        found = best(scores, request.k, model['priority'])
        return scores[found], found

    def __repr__(self) -> str:
        return f'ExportedRun(model={self._content["name"]})'
