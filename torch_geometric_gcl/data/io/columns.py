"""Finding a column under the titles that people give it."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Self

#: Any other kind of column is a set of ids. A verdict is only remarked on.
VALUES = ('number', 'weight', 'time', 'text', 'verdict')


class Column(NamedTuple):
    """`titles` are further headers, in `plain` form. `title` is the user's choice."""

    name: str
    kind: str
    titles: tuple[str, ...] = ()
    optional: bool = False
    title: str | None = None
    flag: str = ''  # The option that names it.
    may_be_blank: bool = False

    def named(self, title: str | int | None) -> Self:
        """A column that the user has named must be there."""
        return (
            self if title is None else self._replace(title=str(title), optional=False)
        )

    @property
    def spellings(self) -> tuple[str, ...]:
        if self.title is not None:
            return (plain(self.title),)
        return self.name, f'{self.name}id', *self.titles

    @property
    def is_id(self) -> bool:
        return self.kind not in VALUES

    def fits(self, title: str) -> bool:
        return title == self.title or (plain(title) or None) in self.spellings

    def find(self, header: Sequence[str]) -> int | None:
        """Returns its place in a header, if it has one."""
        found = [n for n, title in enumerate(header) if title == self.title] or [
            n for n, title in enumerate(header) if self.fits(title)
        ]
        if len(found) > 1 or not (found or self.optional):
            raise ValueError(
                f'it needs one column named {self.title or self.name!r}, and its '
                f'header is {str(list(header))[:200]}'
                + (self.flag and f': name the right one ({self.flag})')
            )
        return found[0] if found else None


def plain(title: str) -> str:
    """Returns the title without letter case, separators, or the type that RecBole
    appends."""
    return re.sub(r':(token|float)(_seq)?$|[\W_]', '', title.casefold())


USER = Column(
    'user',
    'user',
    ('uid', 'customer', 'customerid', 'reviewerid', 'visitorid'),
    flag='--user-col',
)
ITEM = Column(
    'item',
    'item',
    ('iid', 'product', 'productid', 'movie', 'movieid', 'asin', 'sku'),
    flag='--item-col',
)
BUNDLE = Column('bundle', 'bundle')
TIME = Column(
    'time',
    'time',
    ('timestamp', 'ts', 'date', 'datetime', 'eventtime', 'createdat', 'unixreviewtime'),
    optional=True,
    flag='--time-col',
)
RATING = Column(
    'rating',
    'number',
    ('overall', 'stars'),
    optional=True,
    flag='--rating-col',
    may_be_blank=True,
)
QUANTITY = Column(
    'quantity',
    'number',
    ('qty',),
    optional=True,
    flag='--quantity-col',
    may_be_blank=True,
)
WEIGHT = Column('weight', 'weight', flag='--weight-col')
EVENT = Column('event', 'event', flag='--event-col')
REVIEW = Column('review', 'text', ('reviewtext', 'text'), optional=True)
TEXT = Column('text', 'text', ('description',))
LABEL = Column('label', 'number', ('click', 'clicked'), optional=True)
VERDICT = Column('liked', 'verdict', ('like', *LABEL.spellings), optional=True)
ENTITY = Column('entity', 'entity')
TRIPLE = (
    Column('head', 'entity'),
    Column('relation', 'relation'),
    Column('tail', 'entity'),
)
