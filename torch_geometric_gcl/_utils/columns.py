"""Finding a column under the titles that people give it."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self
from unicodedata import normalize

from torch_geometric_gcl._utils.errors import InputError

#: Any other kind of column is a set of ids.
VALUES = ('number', 'weight', 'time', 'text', 'session')
MOST_SHOWN = 2000  # An error shows so many characters of a header.


class Column(NamedTuple):
    """`titles` are further headers, in `plain` form. `title` is the user's choice, and
    `usual` the title that it has in the log. A table that lacks it may have its
    `stand_in`."""

    name: str
    kind: str
    titles: tuple[str, ...] = ()
    optional: bool = False
    title: str | None = None
    flag: str = ''  # The option that names it.
    may_be_blank: bool = False
    usual: str | None = None
    stand_in: 'Column | None' = None

    def named(self, title: str | int | None) -> Self:
        """A column that the user has named must be there."""
        return (
            self if title is None else self._replace(title=str(title), optional=False)
        )

    def as_in(self, titles: Mapping[str, str]) -> Self:
        """Returns the column of a further table, beside a log with these titles."""
        return self._replace(usual=titles.get(self.name))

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
        fits_stand_in = self.stand_in is not None and self.stand_in.fits(title)
        return fits_stand_in or self.is_titled(title)

    def is_titled(self, title: str) -> bool:
        return title == self.title or (plain(title) or None) in self.spellings

    def find(self, header: Sequence[str]) -> int | None:
        """Returns its place in a header, if it has one."""
        chosen = self.usual if self.title is None else self.title
        found = [n for n, title in enumerate(header) if title == chosen] or [
            n for n, title in enumerate(header) if self.is_titled(title)
        ]
        if not found and self.stand_in and any(map(self.stand_in.fits, header)):
            return self.stand_in.find_first(header)
        if len(found) > 1 or not (found or self.optional):
            raise InputError(
                f'it needs one column named {self.title or self.name!r}, and its '
                f'header is {shown_titles(header)}'
                + (self.flag and f': name the right one ({self.flag})')
            )
        return found[0] if found else None

    def find_first(self, header: Sequence[str]) -> int | None:
        """Does what `find` does. Of several columns that fit, it takes the one whose
        title comes first among the spellings."""
        titles = [title for title in header if self.is_titled(title)]
        if self.title is not None or self.usual in titles or len(titles) < 2:
            return self.find(header)
        return header.index(min(titles, key=lambda x: self.spellings.index(plain(x))))


def plain(title: str) -> str:
    """Returns the title without letter case, separators, or the type that RecBole
    appends."""
    return re.sub(r'[\W_]', '', without_type(normalize('NFKC', title)).casefold())


def words_of(title: str) -> str:
    """Returns the words of a title such as 'InvoiceDate', in lower case."""
    words = re.findall(r'[A-Z]+(?![a-z])|[A-Z]?[a-z]+', without_type(title))
    return ' '.join(words).lower()


def shown_titles(titles: Sequence[str]) -> str:
    """Lists titles for an error."""
    text = str([title[:60] for title in titles])
    return text if len(text) <= MOST_SHOWN else f'{text[:MOST_SHOWN]} ...'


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
SESSION = Column(
    'session',
    'session',
    (
        *('sessionkey', 'usersession', 'visitid', 'basket', 'basketid', 'cartid'),
        *('orderid', 'orderno', 'ordernumber', 'invoice', 'invoiceid', 'invoiceno'),
    ),
    optional=True,
    flag='--session-col',
)
WEIGHT = Column('weight', 'weight', flag='--weight-col')
EVENT = Column('event', 'event', flag='--event-col')
REVIEW = Column('review', 'text', ('reviewtext', 'text'), optional=True)
TEXT = Column('text', 'text', ('description',))
LABEL = Column('label', 'number', ('click', 'clicked'), optional=True)
ENTITY = Column('entity', 'entity')
RELATION = Column('relation', 'relation', ('rel', 'predicate'))
TRIPLE = (
    Column('head', 'entity'),
    RELATION,
    Column('tail', 'entity'),
)
