"""Ids that are spelled in one way in a log, and in another way in a further file."""

import re
from collections.abc import Callable, Collection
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


def respelled(names: list[str], known: list[str], drops_points: bool) -> list[str]:
    """Returns distinct ids in the spelling of the `known` ones that are the same: with
    their accents composed otherwise, or if it `drops_points`, without a '.0'."""
    spellings = {canonical(name): name for name in known}
    taken, out = {*names}, []
    for name in names:
        same = spellings.get(canonical(name))
        if same is None and drops_points and '.0' in name:
            same = spellings.get(re.sub(r'(?<=\d)\.0+$', '', name))
        out.append(name if same is None or same in taken else same)
        taken.add(out[-1])
    return out


def canonical(name: str) -> str:
    """Returns one spelling for all the ways to compose an id's accents."""
    return name if name.isascii() else normalize('NFC', name)


def folded(kind: str) -> str:
    """Returns one spelling for a kind of event, in any letter case."""
    return canonical(kind).strip().casefold()


def visitor_of(session: str) -> str:
    """Returns the id of the user that stands for a session without one."""
    return f'session:{session}'
