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
    SESSION,
    TIME,
    USER,
    WEIGHT,
    Column,
)
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.config import ReadConfig
from torch_geometric_gcl.data.io.formats import Wanted
from torch_geometric_gcl.data.io.log import read_log
from torch_geometric_gcl.data.io.tables import read_ids
from torch_geometric_gcl.serving.row_tables import Frame
from torch_geometric_gcl.serving.schema import Schema
from torch_geometric_gcl.serving.spellings import speller


@dataclass(frozen=True)
class IdFiles:
    """Reads them as the run's log was read, and spells their ids as that does."""

    schema: Schema
    user_ids: Iterable[str]
    item_ids: Iterable[str]

    def users(self, file: Path) -> list[str]:
        return [name for (name,) in self._rows(file, [USER])]

    def items(self, file: Path) -> list[str]:
        return [name for (name,) in self._rows(file, [ITEM])]

    def pairs(self, file: Path) -> list[tuple[str, ...]]:
        return self._rows(file, [USER, ITEM])

    def histories(self, file: Path) -> Frame:
        """Reads a log, and returns its columns under their plain names."""
        _check_exists(file)
        named = [x for x in (WEIGHT, EVENT) if x.name in self.schema.titles]
        columns = [USER, ITEM, TIME, RATING, QUANTITY, SESSION, *named]
        wanted = [x._replace(flag='', optional=x not in (USER, ITEM)) for x in columns]
        if self.schema.is_anonymous:
            wanted[0] = wanted[0]._replace(stand_in=SESSION)
        log = read_log(file, wanted, self._reading, self.schema, is_piece=False)
        for cause in log.unread.values():
            raise InputError(cause)

        table = log.tables['train']
        frame = Frame(
            {x.name: table[x.name].tolist() for x in columns if x.name in table}
        )
        known = {'user': self.user_ids, 'item': self.item_ids}
        for name in frame.keys() & log.ids.keys():
            ids = [*map(speller({*known.get(name, ())}), log.ids[name])]
            frame[name] = [ids[n] for n in frame[name]]
        if 'session' in frame:
            frame['session'] = [None if x < 0 else x for x in frame['session']]
        if log.has_dates and 'time' in frame:
            frame['time'] = [datetime.fromtimestamp(x, UTC) for x in frame['time']]
        return frame

    @property
    def _reading(self) -> ReadConfig:
        return ReadConfig(
            encoding=self.schema.encoding, time_zone=self.schema.time_zone
        )

    def _rows(self, file: Path, columns: list[Column]) -> list[tuple[str, ...]]:
        _check_exists(file)
        known = [set(self.user_ids if x is USER else self.item_ids) for x in columns]
        wanted = Wanted(
            [x.as_in(self.schema.titles)._replace(flag='') for x in columns],
            is_list=len(columns) == 1,
            is_known=lambda words: any(word in ids for word in words for ids in known),
        )
        rows = read_ids(file, wanted, self._reading)
        spellers = [*map(speller, known)]
        spelled = (tuple(map(call, spellers, row)) for row in rows)
        return [*filter(all, spelled)]


def _check_exists(file: Path) -> None:
    if not file.exists():
        raise FileNotFoundError(f"There is no file '{file}'")
