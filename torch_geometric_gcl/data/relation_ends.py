"""Telling what the ids of a relation are, by how they match those of the log."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torch_geometric_gcl._utils.columns import (
    ITEM,
    RATING,
    RELATION,
    USER,
    plain,
    shown_titles,
)
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.id_sets import IdSet

ENTITY = 'entity'  # The kind of any ids that the log does not have.
TAIL = (
    'tail'  # That of a knowledge graph's tails, which share their ids with its heads.
)
#: Where numbers leave a doubt, a title or a file's name with these settles it.
HINTS = {'user': 'friend|follow|trust|social', 'item': 'similar|related'}
#: A title that is one of those words names its kind by itself, as 'followee' does.
HINT_TITLE = re.compile(rf'({"|".join(HINTS.values())})(e[edr]|or|s|ing)?(id)?')
#: Such an ending tells two columns of one kind apart, as in 'user1' or 'item_b'.
SIDE = re.compile(r'[\W_]*\d$|[\W_][ab]$|(?<=user|item)[ab]$', re.IGNORECASE)
SCATTERED = 10  # So many numbers with gaps are no numbering of their own.


class Candidate(NamedTuple):
    """Holds a column that may be an end of the edges."""

    title: str
    ids: IdSet
    holds_numbers: bool


class End(NamedTuple):
    """Holds a column's title, and its kind: 'user', 'item', `ENTITY`, `TAIL`, or the
    type of the entities of an earlier relation."""

    title: str
    kind: str


@dataclass(frozen=True)
class Matcher:
    """Finds the ends of one relation.

    Attributes:
        known: The ids of each kind but `ENTITY`.
        titles: Those of the log's columns, by name.
        name: That of the relation.
    """

    known: Mapping[str, IdSet]
    titles: Mapping[str, str]
    name: str

    def ends(self, columns: Sequence[Candidate]) -> list[End]:
        """Returns the two ends. Users come before items, and entities last."""
        first, second = self._two_of(columns)
        if self._are_triples(columns, first, second):
            return [
                End(first.title, self.evident(first) or 'item'),
                End(second.title, TAIL),
            ]
        own, other = self.evident(first), self.evident(second)
        if own is None and other is None:
            own = self._by_numbers(first)
            other = self._by_numbers(second, first.ids, own)
        if {own, other} <= {None, ENTITY}:
            raise InputError(
                f'it matches no user or item: it has ids such as {_some(first.ids)} '
                f'and {_some(second.ids)}, and the log {_some(self.known["user"])} and '
                f'{_some(self.known["item"])}'
            )
        ends = [
            End(first.title, own or self._beside(first, other)),
            End(second.title, other or self._beside(second, own)),
        ]
        return sorted(ends, key=self._place)

    def titles_of_matrix(self, shape: tuple[int, int]) -> list[str]:
        """Returns what the rows and the columns of a matrix are. A square one joins the
        kind that its name hints at, or else the one that has about as many nodes."""
        gaps = {x: abs(len(self.known[x].names) - shape[0]) for x in HINTS}
        kind = _hinted(self.name)
        if kind is None and gaps['user'] != gaps['item']:
            kind = min(gaps, key=gaps.__getitem__)
        if shape[0] != shape[1] or kind is None:
            return ['user', 'item']
        return [f'{kind} 1', f'{kind} 2']

    def named(self, title: str) -> str | None:
        """Returns the kind that a title names."""
        for column in (USER.as_in(self.titles), ITEM.as_in(self.titles)):
            if column.fits(title) or column.fits(SIDE.sub('', title)):
                return column.name
        return _hinted(title) if HINT_TITLE.fullmatch(plain(title)) else None

    def _place(self, end: End) -> tuple[int, bool, str]:
        """Orders the ends by their kinds. Of one kind, a 'user' or a 'follower' comes
        before a 'friend' or a 'followee', and 'user1' before 'user2'."""
        title = plain(end.title).removesuffix('id') if self.named(end.title) else ''
        is_source = title.endswith(('er', 'or')) or any(
            column.as_in(self.titles).fits(end.title) for column in (USER, ITEM)
        )
        return [*self.known, ENTITY].index(end.kind), not is_source, title

    def _two_of(self, columns: Sequence[Candidate]) -> Sequence[Candidate]:
        """Returns the two columns that are ends."""
        rest = [
            x
            for x in columns
            if not RELATION.fits(x.title) and not RATING.fits(x.title)
        ]
        evident = [x for x in rest if self.evident(x)]
        texts = [x for x in rest if x in evident or not x.holds_numbers]
        titled = [
            x for x in rest if plain(x.title).removesuffix('id') in ('head', 'tail')
        ]
        for some in (rest, titled, evident, texts):
            if len(some) == 2:
                return some
        has_kinds = any(RELATION.fits(x.title) for x in columns)
        if len(rest) == 3 and not (has_kinds or any(self.named(x.title) for x in rest)):
            _, middle, last = rest  # They are triples, or pairs with a weight.
            has_few = len(last.ids.names) <= len(middle.ids.names)
            is_weight = has_few or not last.ids.is_numbered or self._by_hint(middle)
            return rest[:2] if last.holds_numbers and is_weight else rest[::2]
        raise InputError(
            'it must have two columns of ids, beside any time and weight, and its '
            f'header is {shown_titles([x.title for x in columns])}'
        )

    def _are_triples(
        self, columns: Sequence[Candidate], head: Candidate, tail: Candidate
    ) -> bool:
        """Returns whether a third column has the kind of each link between these ends,
        as in a knowledge graph. Titles that name a kind of node speak against that."""
        if self.evident(head) == self.evident(tail) == 'user' or self.named(tail.title):
            return False
        if any(RELATION.fits(column.title) for column in columns):
            return True
        is_between = len(columns) == 3 and [head, tail] == [*columns[::2]]
        return is_between and not self.named(head.title)

    def evident(self, column: Candidate) -> str | None:
        """Returns the kind that a column's ids show, or else that its title names."""
        named, ids = self.named(column.title), column.ids
        if named is not None and ids.share_in(self.known[named]):
            return named
        sure = [kind for kind, known in self.known.items() if ids.is_surely_of(known)]
        return max(sure, key=lambda x: ids.share_in(self.known[x]), default=named)

    def _by_hint(self, column: Candidate) -> str | None:
        kind = _hinted(column.title) or _hinted(self.name)
        return kind if kind and column.ids.share_in(self.known[kind]) else None

    def _by_numbers(
        self, column: Candidate, first: IdSet | None = None, kind: str | None = None
    ) -> str | None:
        """Returns the kind of a column in a table that only has numbers to go by. The
        second column has the `kind` of the `first` if its numbers go about as far."""
        ids, hinted = column.ids, self._by_hint(column)
        if hinted or not ids.is_numbered:
            return hinted
        fitting = [x for x in HINTS if ids.share_in(self.known[x]) >= 0.5]
        spanned = [x for x in fitting if ids.spans(self.known[x])]
        if first is not None and kind is not None and not spanned:
            goes_as_far = 2 * ids.numbers[-1] >= first.numbers.max(initial=0)
            return kind if kind in fitting and goes_as_far else ENTITY
        found = spanned or fitting
        if found[1:]:
            raise InputError(
                f'the numbers of its {column.title!r} could be users or items: give it '
                "a header that tells them, such as 'user,friend' or 'item,brand'"
            )
        return found[0] if found else None

    def _beside(self, column: Candidate, other: str | None) -> str:
        """Returns the kind of a column whose match with the log could be chance. It is
        that of the `other` end if the ids are scattered all over those."""
        if other not in HINTS:
            return ENTITY
        ids, known = column.ids, self.known[other]
        is_hinted = _hinted(column.title) == other and ids.share_in(known) >= 0.5
        is_scattered = len(ids.names) >= SCATTERED and ids.has_gaps
        return other if is_hinted or (is_scattered and ids.spans(known)) else ENTITY


def _hinted(text: str) -> str | None:
    return next((kind for kind, x in HINTS.items() if re.search(x, plain(text))), None)


def _some(ids: IdSet) -> str:
    return repr(min(ids.names, default='')[:100])
