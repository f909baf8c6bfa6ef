"""Ids that are spelled in one way in a log, and in another way in a further file."""

import re
import warnings
from collections.abc import Callable, Collection, Iterable
from functools import cache
from unicodedata import normalize


def speller(known: Collection[str]) -> Callable[[str], str]:
    """Returns a function that spells an id as the `known` ones do. It sees through what
    spreadsheets add, such as quotes, an apostrophe or '.0', and through the two ways to
    compose an accent. Any other id stays as it is."""

    @cache
    def composed() -> dict[str, str]:
        return {normalize('NFC', x): x for x in known if not x.isascii()}

    def spell(name: str) -> str:
        if name in known:
            return name
        bare = name.strip(',;\t ')
        if re.fullmatch(r'=?".*"', bare):
            bare = bare.lstrip('=')[1:-1].replace('""', '"').strip()
        bare = re.sub(r"^'|(?<=\d)\.0+$", '', bare)
        if bare.isascii() or bare in known:
            return bare if bare in known or not bare else name
        return composed().get(normalize('NFC', bare), name)

    return spell


def warn_of_look_alikes(kind: str, ids: Iterable[str]) -> None:
    """Ids come back as they were typed, so two spellings of an accent stay apart."""
    first: dict[str, str] = {}
    twins = [
        (other, name)
        for name in ids
        if not name.isascii()
        if (other := first.setdefault(normalize('NFC', name), name)) != name
    ]
    if twins:
        warnings.warn(
            f'{len(twins):,} pair(s) of {kind} ids look alike, but differ in how an '
            f'accent is composed, and count as two: {twins[0][0][:100]!a} and '
            f"{twins[0][1][:100]!a}. To join them, save the file in Unicode's form NFC",
            stacklevel=2,
        )
