"""Reading the files that name some of a run's users or items."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from operator import call
from pathlib import Path

from torch_geometric_gcl._utils.columns import ITEM, USER, Column
from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl.data.config import ReadConfig
from torch_geometric_gcl.data.io.formats import Wanted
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

    def table(self, file: Path) -> 'Frame':
        """Reads all columns of a table of users and items, as text."""
        _check_exists(file)
        user, item = (column.as_in(self.settings) for column in (USER, ITEM))

        def title_of(column: Column, texts: dict[str, list[str]]) -> str:
            return [*texts][column.find([*texts]) or 0]

        with open_tables() as tables:
            found = tables.cells(file, item, self._reading, partial(title_of, item))
        frame = Frame(found.texts)
        for column, ids in ((user, self.user_ids), (item, self.item_ids)):
            title = title_of(column, frame)
            frame[title] = [*map(speller({*ids}), frame[title])]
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


class Frame(dict[str, list[str]]):
    """Holds cells by their title, and stands for a data frame."""

    @property
    def columns(self) -> list[str]:
        return [*self]


def _check_exists(file: Path) -> None:
    if not file.exists():
        raise FileNotFoundError(f"There is no file '{file}'")
