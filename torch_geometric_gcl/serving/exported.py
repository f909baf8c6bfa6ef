from pathlib import Path
from typing import Any, Self

from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.native import host_kernels
from torch_geometric_gcl.scoring.readings import Reading
from torch_geometric_gcl.scoring.saving import scorer_of
from torch_geometric_gcl.scoring.shared import Shared
from torch_geometric_gcl.serving import archive, migrate
from torch_geometric_gcl.serving.answers import Answers
from torch_geometric_gcl.serving.schema import Schema


class ExportedRun(Answers):
    r"""Gives the answers of a :class:`~torch_geometric_gcl.Run` from the files that its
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
        self._schema = Schema.from_dict(content['schema'])
        self._present = content['present']
        trained, known, barred, events, seen = (
            content[name] and Histories(**content[name])
            for name in ('trained', 'known', 'dropped', 'events', 'seen')
        )
        kernels = host_kernels()
        self._lists = migrate.lists_of(content['list_format'])(
            scorer_of(content['model'], kernels),
            Shared(kernels=kernels, name=self._name, **content['popular']),
            content['keep_seen'],
            known,
            trained,
            barred or Histories.empty(0),
            content['is_trained'],
            content['listable'],
            events=events,
            reading=content['reading'] and Reading(**content['reading']),
            seen=seen,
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
