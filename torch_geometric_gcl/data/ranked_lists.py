"""Reading a table of lists that anyone has made."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torch_geometric_gcl._utils.columns import ITEM, USER, Column
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.config import ReadConfig
from torch_geometric_gcl.data.io.database import label_of, open_database
from torch_geometric_gcl.data.io.formats import Wanted
from torch_geometric_gcl.data.io.loading import Loader
from torch_geometric_gcl.data.nodes import index_of
from torch_geometric_gcl.data.relations import first_occurrence, pair_keys
from torch_geometric_gcl.serving.schema import Schema

RANK = Column('rank', 'number', ('position', 'pos'))


class RankedLists(NamedTuple):
    """Holds a line for each listed item, with its place from 0."""

    user_ids: list[str]
    item_ids: list[str]
    user: Tensor
    item: Tensor
    place: Tensor

    def table(self, users: list[str], items: list[str], k: int) -> Tensor:
        """Returns the first `k` places of each of some users' lists, and -1 for an
        empty one. An item is its place among the `items`, which must have all."""
        row = index_of(self.user_ids, users)[self.user]
        is_wanted = (row >= 0) & (self.place < k)
        item = index_of(self.item_ids, items)[self.item[is_wanted]]
        ranked = torch.full((len(users), k), -1)
        return ranked.index_put_((row[is_wanted], self.place[is_wanted]), item)


def read_lists(source: Any, schema: Schema) -> RankedLists:
    """Reads the columns user, rank and item, also under the titles of a log. The ranks
    start at 1, or at 0 if any is 0."""
    if isinstance(source, list | Iterator):
        source = [x._asdict() if hasattr(x, '_asdict') else x for x in source]
    source = Path(source) if isinstance(source, str) else source
    if isinstance(source, Path) and not source.exists():
        raise FileNotFoundError(f"There is no file '{source}'")
    columns = [*(x.as_in(schema.titles)._replace(flag='') for x in (USER, ITEM)), RANK]
    reading = ReadConfig(encoding=schema.encoding)
    with open_database() as database:
        loader = Loader(database.db, reading, Schema())
        with database.opened(source, Wanted(columns), reading) as rows:
            loader.load('lists', label_of(source), rows, columns)
        found = loader.fetch()
    table = found.tables['lists']
    user, item, rank = (torch.as_tensor(table[x]) for x in ('user', 'item', 'rank'))

    def refuse(is_wrong: Tensor, what: str) -> None:
        if is_wrong.any():
            first = int(is_wrong.nonzero()[0])
            raise InputError(
                f'{int(is_wrong.sum()):,} line(s) of the lists {what}; the first is '
                'row '
                f'{first + 1:,}, of the user {found.ids["user"][user[first]][:100]!r}'
            )

    is_rank = (rank >= 0) & (rank < 2**31) & (rank == rank.round())
    refuse(~is_rank, "have a 'rank' that is no whole number from 0 or 1 on")
    place = rank.long() - int(rank.min() > 0)
    for name, values in (('rank', place), ('item', item)):
        is_first = first_occurrence(
            pair_keys(torch.stack([user.long(), values.long()]))
        )
        refuse(~is_first, f"repeat an earlier {name} of their user's list")
    ids = found.ids['user'], found.ids['item']
    return RankedLists(*ids, user.long(), item.long(), place)
