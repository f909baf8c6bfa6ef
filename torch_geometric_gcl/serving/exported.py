from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from torch_geometric_gcl.serving import archive
from torch_geometric_gcl.serving.histories import Histories
from torch_geometric_gcl.serving.lists import Exclusions, ListPolicy, Lists, Ranked
from torch_geometric_gcl.serving.questions import Questions
from torch_geometric_gcl.serving.scorers import Query, State, best, score


@dataclass(frozen=True)
class ArrayRanker:
    """Lets the list policy ask an exported model, which knows its `trained` pairs."""

    model: State
    trained: Histories

    def top_k(
        self,
        histories: Histories | None,
        k: int,
        exclude: Exclusions,
        mask: np.ndarray | None,
    ) -> Ranked:
        users, barred = exclude.users.tolist(), exclude.rows()
        rows = self.trained.take(exclude.users) if histories is None else histories
        queries = zip(
            users, rows.split(rows.item), rows.split(rows.weights), strict=True
        )
        values = np.full((len(users), k), -np.inf, np.float32)
        index = np.full((len(users), k), -1)
        for n, (user, *history) in enumerate(queries):
            scores = score(
                self.model, Query(user if histories is None else None, *history)
            )
            scores[barred.item[barred.ptr[n] : barred.ptr[n + 1]]] = -np.inf
            if mask is not None:
                scores[~mask] = -np.inf
            found = best(scores, k, self.model['priority'])
            values[n, : len(found)], index[n, : len(found)] = scores[found], found
        return values, index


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
        self._item_table, self._name = content['item_table'], content['name']
        trained, known, barred = (
            Histories(**content[name]) if content[name] else Histories.of([])
            for name in ('trained', 'known', 'dropped')
        )
        self._lists = Lists(
            ArrayRanker(content['model'], trained),
            ListPolicy(**content['policy']),
            known,
            barred,
            content['is_trained'],
            content['listable'],
            np.argsort(-content['popular']['priority']),
            content['popular']['scores'],
        )

    @classmethod
    def load(cls, path: str | Path) -> Self:
        r"""Opens an exported folder, or its :obj:`bundle.npz`. No code in it is run."""
        file = Path(path, archive.NAME) if Path(path).is_dir() else Path(path)
        if not file.is_file():
            raise FileNotFoundError(f"There is no '{file}': export the run first")
        return cls(archive.read(file))

    def __repr__(self) -> str:
        return f'ExportedRun(model={self._name})'
