"""Reading the files that name some of a run's users or items."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from operator import call
from pathlib import Path

from torch_geometric_gcl._utils.columns import (
    EVENT,
    ITEM,
    QUANTITY,
    RATING,
    TIME,
    USER,
    WEIGHT,
    Column,
)
from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.config import ReadConfig
from torch_geometric_gcl.data.io.formats import Wanted
from torch_geometric_gcl.data.io.log import read_log
from torch_geometric_gcl.data.io.spellings import speller
from torch_geometric_gcl.data.io.tables import open_tables


@dataclass(frozen=True)
class IdFiles:
    """Reads them as the run's log was read, and spells their ids as that does."""

    settings: Settings
    user_ids: Iterable[str]
    item_ids: Iterable[str]

    def users(self, file: Path) -> list[str]:
        return [name for (name,) in self._rows(file, [USER])]

    def items(self, file: Path) -> list[str]:
        return [name for (name,) in self._rows(file, [ITEM])]

    def pairs(self, file: Path) -> list[tuple[str, ...]]:
        return self._rows(file, [USER, ITEM])

    def histories(self, file: Path) -> 'Frame':
        """Reads a log, and returns its columns under their plain names."""
        _check_exists(file)
        named = [x for x in (WEIGHT, EVENT) if self.settings.get(f'{x.name}_col')]
        columns = [USER, ITEM, TIME, RATING, QUANTITY]
        columns += [column._replace(optional=True) for column in named]
        clock = {name: self.settings.get(name) for name in ('time_format', 'time_zone')}
        wanted = [column.as_in(self.settings) for column in columns]
        log = read_log(file, wanted, self._reading.replace(**clock))
        for cause in log.unread.values():
            raise InputError(cause)

        frame = Frame({name: x.tolist() for name, x in log.tables['train'].items()})
        known = {'user': self.user_ids, 'item': self.item_ids}
        for name in frame.keys() & log.ids.keys():
            ids = [*map(speller({*known.get(name, ())}), log.ids[name])]
            frame[name] = [ids[n] for n in frame[name]]
        if log.has_dates and 'time' in frame:
            frame['time'] = [datetime.fromtimestamp(x, UTC) for x in frame['time']]
        return frame

    @property
    def _reading(self) -> ReadConfig:
        return ReadConfig(encoding=self.settings.get('encoding'))

    def _rows(self, file: Path, columns: list[Column]) -> list[tuple[str, ...]]:
        _check_exists(file)
        known = [set(self.user_ids if x is USER else self.item_ids) for x in columns]
        wanted = Wanted(
            [column.as_in(self.settings) for column in columns],
            is_list=len(columns) == 1,
            is_known=lambda words: any(word in ids for word in words for ids in known),
        )
        with open_tables() as tables:
            rows = tables.ids(file, wanted, self._reading)
        spellers = [*map(speller, known)]
        spelled = (tuple(map(call, spellers, row)) for row in rows)
        return [*filter(all, spelled)]


class Frame(dict[str, list]):
    """Holds cells by their title, and stands for a data frame."""

    @property
    def columns(self) -> list[str]:
        return [*self]


def _check_exists(file: Path) -> None:
    if not file.exists():
        raise FileNotFoundError(f"There is no file '{file}'")
