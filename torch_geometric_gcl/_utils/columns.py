"""Finding a column under the titles that people give it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self
from unicodedata import normalize

from torch_geometric_gcl._utils.errors import InputError

#: Any other kind of column is a set of ids. A verdict is only remarked on.
VALUES = ('number', 'weight', 'time', 'text', 'verdict')


class Column(NamedTuple):
    """`titles` are further headers, in `plain` form. `title` is the user's choice, and
    `usual` the title that they have chosen in another table."""

    name: str
    kind: str
    titles: tuple[str, ...] = ()
    optional: bool = False
    title: str | None = None
    flag: str = ''  # The option that names it.
    may_be_blank: bool = False
    usual: str | None = None

    def named(self, title: str | int | None) -> Self:
        """A column that the user has named must be there."""
        return (
            self if title is None else self._replace(title=str(title), optional=False)
        )

    def as_in(self, settings: Mapping[str, Any]) -> Self:
        """Returns the column of a further table, beside a log with these settings."""
        title = settings.get(f'{self.name}_col')
        return self._replace(usual=None if title is None else str(title), flag='')

    @property
    def spellings(self) -> tuple[str, ...]:
        if self.title is not None:
            return (plain(self.title),)
        usual = () if self.usual is None else (plain(self.usual),)
        return self.name, f'{self.name}id', *self.titles, *usual

    @property
    def is_id(self) -> bool:
        return self.kind not in VALUES

    def fits(self, title: str) -> bool:
        return title == self.title or (plain(title) or None) in self.spellings

    def find(self, header: Sequence[str]) -> int | None:
        """Returns its place in a header, if it has one."""
        chosen = self.usual if self.title is None else self.title
        found = [n for n, title in enumerate(header) if title == chosen] or [
            n for n, title in enumerate(header) if self.fits(title)
        ]
        if len(found) > 1 or not (found or self.optional):
            raise InputError(
                f'it needs one column named {self.title or self.name!r}, and its '
                f'header is {str(list(header))[:200]}'
                + (self.flag and f': name the right one ({self.flag})')
            )
        return found[0] if found else None


def plain(title: str) -> str:
    """Returns the title without letter case, separators, or the type that RecBole
    appends."""
    return re.sub(r'[\W_]', '', without_type(normalize('NFKC', title)).casefold())


def without_type(title: str) -> str:
    return re.sub(r'(?i):(token|float)(_seq)?$', '', title)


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
