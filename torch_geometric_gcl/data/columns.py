"""Finding a column under the titles that people give it."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Self

VALUES = ('number', 'time', 'text')  # Any other kind of column is a set of ids.


class Column(NamedTuple):
    """`titles` are further headers, in `plain` form. `title` is the user's choice."""

    name: str
    kind: str
    titles: tuple[str, ...] = ()
    optional: bool = False
    title: str | None = None

    def named(self, title: str | None) -> Self:
        """A column that the user has named must be there."""
        return (
            self if title is None else self._replace(title=str(title), optional=False)
        )

    @property
    def spellings(self) -> tuple[str, ...]:
        if self.title is not None:
            return (plain(self.title),)
        return self.name, f'{self.name}id', *self.titles

    def find(self, header: Sequence[str]) -> int | None:
        """Its place in a header, if it has one."""
        found = [n for n, title in enumerate(header) if title == self.title] or [
            n for n, title in enumerate(header) if plain(title) in self.spellings
        ]
        if len(found) > 1 or not (found or self.optional):
            raise ValueError(
                f'it needs one column named {self.title or self.name!r}, and its '
                f'header is {str(list(header))[:200]}'
                + f': name the right one (--{self.name}-col)'
                * (self.name in NAMEABLE)
            )
        return found[0] if found else None


def plain(title: str) -> str:
    """Without letter case, separators, or the type that RecBole appends."""
    return re.sub(r':(token|float)(_seq)?$|[\W_]', '', title.casefold())


USER = Column(
    'user', 'user', ('uid', 'customer', 'customerid', 'reviewerid', 'visitorid')
)
ITEM = Column(
    'item', 'item', ('iid', 'product', 'productid', 'movie', 'movieid', 'asin', 'sku')
)
BUNDLE = Column('bundle', 'bundle')
TIME = Column(
    'time',
    'time',
    ('timestamp', 'ts', 'date', 'datetime', 'eventtime', 'createdat', 'unixreviewtime'),
    optional=True,
)
RATING = Column('rating', 'number', ('overall', 'stars'), optional=True)
REVIEW = Column('review', 'text', ('reviewtext', 'text'), optional=True)
TEXT = Column('text', 'text', ('description',))
LABEL = Column('label', 'number', ('click', 'clicked'), optional=True)
ENTITY = Column('entity', 'entity')
TRIPLE = (
    Column('head', 'entity'),
    Column('relation', 'relation'),
    Column('tail', 'entity'),
)
NAMEABLE = ('user', 'item', 'time', 'rating')
