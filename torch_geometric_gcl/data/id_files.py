"""Reading the files that name some of a run's users or items."""

from collections.abc import Iterable
from dataclasses import dataclass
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

    def users(self, file: Path | None) -> list[str] | None:
        return self._list(file, USER)

    def items(self, file: Path | None) -> list[str] | None:
        return self._list(file, ITEM)

    def pairs(self, file: Path) -> list[tuple[str, ...]]:
        return self._rows(file, [USER, ITEM])

    def _list(self, file: Path | None, column: Column) -> list[str] | None:
        return None if file is None else [x for (x,) in self._rows(file, [column])]

    def _rows(self, file: Path, columns: list[Column]) -> list[tuple[str, ...]]:
        if not file.exists():
            raise FileNotFoundError(f"There is no file '{file}'")
        known = [set(self.user_ids if x is USER else self.item_ids) for x in columns]
        wanted = Wanted(
            [column.as_in(self.settings) for column in columns],
            is_list=len(columns) == 1,
            is_known=lambda words: any(word in ids for word in words for ids in known),
        )
        reading = ReadConfig(encoding=self.settings.get('encoding'))
        with open_tables() as tables:
            rows = tables.ids(file, wanted, reading)
        spellers = [*map(speller, known)]
        spelled = (tuple(map(call, spellers, row)) for row in rows)
        return [*filter(all, spelled)]
