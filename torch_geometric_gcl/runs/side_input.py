"""What a run is given beside its log: an item table, and further relations."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.keywords import call
from torch_geometric_gcl.data import EventLog, ReadConfig, add_item_table, add_relation
from torch_geometric_gcl.data.io.files import suffix_of
from torch_geometric_gcl.data.io.layouts import beside_log


@dataclass(frozen=True)
class SideInput:
    """Holds any table of `items`, and the `relations`, each with any name of its
    own."""

    items: Any
    relations: Sequence[tuple[str | None, Any]]

    @property
    def option(self) -> str | None:
        """The name of an option that has given any."""
        if self.items is not None:
            return 'items'
        return 'relations' if self.relations else None

    @property
    def files(self) -> list[Path]:
        sources = self.items, *(source for _, source in self.relations)
        return [Path(source) for source in sources if is_path(source)]

    def with_folder(self, folder: Path, takes_knowledge: bool) -> Self:
        """Adds the item table that RecBole keeps beside a log, and its knowledge
        graph."""
        items = beside_log(folder, '.item') if self.items is None else self.items
        found = [beside_log(folder, suffix) for suffix in ('.link', '.kg')]
        if not (takes_knowledge and all(found)):
            return replace(self, items=items)
        given = {file.resolve() for file in self.files}
        more = [(None, x) for x in found if x is not None and x.resolve() not in given]
        return replace(self, items=items, relations=[*more, *self.relations])

    def added_to(
        self,
        data: HeteroData,
        settings: Settings,
        given: Settings,
        old: EventLog | None,
    ) -> HeteroData:
        """Returns a graph with all of it. The ids of an `old` log count as the
        graph's."""
        earlier = None if old is None else old.context
        if self.items is not None:
            known = {
                'known_items': [] if old is None else old.ids(1),
                'known_kinds': getattr(earlier, 'item_table', {}).get('kinds'),
            }
            data = call(add_item_table, settings | known, data, self.items)
        elif given.get('item_kinds') is not None:
            raise InputError("'item_kinds' goes only with 'items' (--items)")
        options = dict(ReadConfig.of(settings)) | {
            'edge_type': settings.get('edge_type')
        }
        for name, source in sorted(self.relations, key=_follows_links):
            data = add_relation(data, source, name, earlier=earlier, **options)
        return data


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _follows_links(relation: tuple[str | None, Any]) -> bool:
    """RecBole's links come first, since its triples are joined through them."""
    source = relation[1]
    return not (is_path(source) and suffix_of(Path(source)) == '.link')
