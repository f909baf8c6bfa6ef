import threading
import time
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np

from torch_geometric_gcl._utils.columns import ITEM, TIME
from torch_geometric_gcl._utils.dates import TICKS
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.native import host_kernels
from torch_geometric_gcl.scoring.readings import Reading
from torch_geometric_gcl.scoring.saving import scorer_of
from torch_geometric_gcl.scoring.shared import Shared
from torch_geometric_gcl.serving import archive, migrate
from torch_geometric_gcl.serving.answers import Answers
from torch_geometric_gcl.serving.baskets import Basket
from torch_geometric_gcl.serving.catalogue import index_of, is_missing
from torch_geometric_gcl.serving.feed import Feed, NewRows
from torch_geometric_gcl.serving.lists import Request
from torch_geometric_gcl.serving.live_trend import LiveTrend
from torch_geometric_gcl.serving.row_tables import as_table
from torch_geometric_gcl.serving.schema import Schema

DAY = 86_400
#: These are worked out from the items when they are first needed.
OF_ITEMS = '_columns', '_by_value', '_item_ids', '_whole_ids'

_updating = threading.Lock()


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
        trend = content.get('trend')
        trend = trend and LiveTrend(**trend | {'rows': Histories(**trend['rows'])})
        self._feed = Feed(self._lists, self._present, events, trend)
        self._is_updatable = 'trend' in content

    @classmethod
    def load(cls, path: str | Path, *, mmap: bool = False) -> Self:
        r"""Opens an exported folder, or its :obj:`bundle.npz`. No code in it is run.

        Args:
            path (str or Path): The export.
            mmap (bool, optional): Whether to map the file, so that only the rows of
                the users who are asked about come into memory. It may then be replaced
                by another export, but not be overwritten in place, as by :obj:`cp`.
                (default: :obj:`False`)
        """
        file = Path(path, archive.NAME) if Path(path).is_dir() else Path(path)
        if not file.is_file():
            raise FileNotFoundError(f"There is no '{file}': export the run first")
        return cls(archive.read(file, mmap))

    def update(self, rows: Any) -> None:
        r"""Takes in the rows that have come since. They join their users' histories. A
        model that goes by what is popular now renews that, and can list the new items.
        Nothing is trained, and no file is changed.

        Other threads may go on asking, and each answer has all of the rows or none.
        If any row does not fit, none is taken. A row that it has already is skipped.

        Args:
            rows (DataFrame or list or dict): A data frame, a list of dictionaries or a
                dictionary of columns, which is read by the rules of the log; or a list
                of (user, item, time) tuples.
        """
        if not self._is_updatable:
            raise InputError(
                'This export is too old to be updated: export its run again'
            )
        with _updating:
            baskets = self._new_rows(as_table(rows))
            if baskets:
                self.__dict__ = vars(self._updated(baskets))

    def _now(self) -> Self:
        """An update replaces the attributes as a whole, and this keeps today's."""
        view = object.__new__(type(self))
        view.__dict__ = self.__dict__
        return view

    def _new_rows(self, table: Any) -> dict[str, Basket]:
        """Reads and checks the rows of each user."""
        clock, origin = self._schema.clock, self._feed.origin
        items = self._in_frame(ITEM, table)
        if items is None or any(map(is_missing, items)):
            raise InputError("Each row needs an 'item'")
        has_times = self._in_frame(TIME, table) is not None
        if clock not in (None, 'order') and not has_times:
            raise InputError("Each row needs a 'time', as those of the log have")
        baskets = self._baskets_in(table, origin)
        if '' in baskets:
            raise InputError("Each row needs a 'user'")
        if clock in (None, 'order'):  # They follow all rows so far, user by user.
            start = self._feed.latest[1] + 1
            for name, basket in baskets.items():
                steps = start + np.arange(len(basket.items), dtype=np.float32)
                baskets[name], start = basket._replace(age=-steps), start + len(steps)
        if clock in TICKS:
            latest = max(origin, (time.time() + 2 * DAY) * TICKS[clock])
            for name, basket in baskets.items():
                if len(basket.age) and origin - float(basket.age[-1]) > latest:
                    raise InputError(f'A row of {name[:100]!r} is dated in the future')
        return baskets

    def _updated(self, baskets: dict[str, Basket]) -> Self:
        after = object.__new__(type(self))
        vars(after).update(vars(self).copy())
        after._index = self._index.copy()
        items = chain.from_iterable((*x.items, *x.barred) for x in baskets.values())
        after.users = after._extended('user', self.users, [*baskets])
        after.items = after._extended('item', self.items, [*dict.fromkeys(items)])
        for name in OF_ITEMS if after.items is not self.items else ():
            vars(after).pop(name, None)

        names = [*baskets]
        request = after._with_baskets(Request(1), baskets)
        assert request.basket is not None and request.denied is not None
        seen = after._rows(names, {k: [*x.targets] for k, x in baskets.items()}, False)
        new = NewRows(after._find('user', names), request.basket, seen, request.denied)
        after._feed = feed = self._feed.taking(new, len(after.items))
        after._lists, after._present = feed.lists, feed.origin + feed.elapsed
        return after

    def _extended(self, kind: str, ids: list[str], names: list[str]) -> list[str]:
        """Returns the ids with any further ones, which it also enters in the index."""
        new = [name for name in names if name not in self._index[kind]]
        if not new:
            return ids
        self._index[kind] = self._index[kind] | index_of(new, len(ids))
        return [*ids, *new]

    def __repr__(self) -> str:
        return f'ExportedRun(model={self._name})'
