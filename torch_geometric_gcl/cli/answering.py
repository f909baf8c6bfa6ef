"""The commands that answer from a run or from an export, without torch if they can."""

import math
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from typer import Argument, Option

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.cli.arguments import Device, Force, OwnModel, OwnParts
from torch_geometric_gcl.cli.turns import taking_turns
from torch_geometric_gcl.serving import (
    AudienceMember,
    ExportedRun,
    Recommendation,
    ScoredItem,
    ScoredUser,
    SimilarItem,
)
from torch_geometric_gcl.serving.answers import Answers
from torch_geometric_gcl.serving.catalogue import as_number
from torch_geometric_gcl.serving.lines import Columns
from torch_geometric_gcl.storage.bundle import is_export, open_bundle
from torch_geometric_gcl.storage.tables import write_csv, write_lists

if TYPE_CHECKING:
    from torch_geometric_gcl.data.id_files import IdFiles

RunPath = Annotated[
    Path, Argument(help='A run folder, or an export.', show_default=False)
]
Items = Annotated[
    list[str] | None, Option('--item', help="An item's id. May be repeated.")
]
ItemFile = Annotated[Path | None, Option('--items', help='A list or a table of items.')]
AllItems = Annotated[bool, Option('--all', help='Every item.')]
Item = Annotated[str, Option(help="An item's id.")]
Length = Annotated[int, Option('-k', help='Items per list.')]
Allow = Annotated[Path | None, Option(help='A file of the only items to list.')]
Deny = Annotated[Path | None, Option(help='A file of items not to list.')]
History = Annotated[
    list[str] | None,
    Option(help='An item of one user, who may be new. Repeat it, oldest first.'),
]
Times = Annotated[
    list[str] | None, Option('--at', help='The time of each --history, in their order.')
]
KeepSeen = Annotated[
    bool | None,
    Option(help='Offer a user the items that they have.', show_default='as trained'),
]
UnknownUsers = Annotated[
    str | None, Option(help='error, skip or popular.', show_default='error')
]
SkipUnknown = Annotated[
    bool, Option('--skip-unknown', help='Only warn of unknown ids.')
]
ListFile = Annotated[Path | None, Option(help='A .csv or .parquet file.')]
Where = Annotated[
    list[str] | None,
    Option(
        metavar='COLUMN=VALUE',
        help='List only such items of the item table, or with != only the others.',
    ),
]
Asked = Annotated[
    str | None,
    Option(help='period, click or basket.', show_default='the history tells'),
]
Show = Annotated[list[str] | None, Option(help='A column of the item table to add.')]
Raw = Annotated[
    bool, Option('--raw', help="Put no ' before ids that look like formulas.")
]


def recommend(
    run: RunPath,
    user: Annotated[
        list[str] | None, Option(help='An id from the log. May be repeated.')
    ] = None,
    users: Annotated[Path | None, Option(help='A list or a table of users.')] = None,
    everyone: Annotated[bool, Option('--all', help='Every user.')] = False,
    history: History = None,
    at: Times = None,
    histories: Annotated[
        Path | None, Option(help="A table of many users' histories, oldest first.")
    ] = None,
    k: Length = 10,
    allow: Allow = None,
    deny: Deny = None,
    deny_pairs: Annotated[
        Path | None, Option(help='A table of users, and items not to list for them.')
    ] = None,
    where: Where = None,
    show: Show = None,
    at_most: Annotated[
        list[str] | None,
        Option(metavar='COLUMN=N', help='At most N items of a list share a value.'),
    ] = None,
    boost: Annotated[
        list[str] | None,
        Option(
            metavar='ITEM=FACTOR',
            help='Multiply the odds of an item, or as COLUMN=VALUE=FACTOR of all such.',
        ),
    ] = None,
    question: Asked = None,
    keep_seen: KeepSeen = None,
    only: Annotated[
        str | None, Option(help='new or again: only the items that are so to the user.')
    ] = None,
    unknown_users: UnknownUsers = None,
    skip_unknown: SkipUnknown = False,
    out: ListFile = None,
    force: Force = False,
    raw: Raw = False,
    device: Device = 'cpu',
    model: OwnModel = None,
    part: OwnParts = None,
) -> None:
    if everyone == bool(user or users or history or histories):
        raise InputError(
            'Say for whom: --user, --users, --history or --histories, or else --all'
        )
    if history and histories:
        raise InputError('Give --history or --histories, and not both')
    with taking_turns(device) as turns:
        basket = _basket(history, at)
        loaded = _open(run, model, part, turns.device, mmap=turns.ranks is not None)
        turns.check_alike(loaded)
        names = [*(user or []), *(_files(loaded).users(users) if users else [])]
        denied: list | None = _items_in(deny, loaded)
        if deny_pairs is not None:
            denied = [*(denied or []), *_files(loaded).pairs(deny_pairs)]
        blocks = loaded._recommended(
            None if everyone else names,
            k,
            history=_files(loaded).histories(histories) if histories else basket,
            allow=_items_in(allow, loaded),
            deny=denied,
            skip_unknown=skip_unknown,
            where=_where(where),
            keep_seen=keep_seen,
            unknown_users=unknown_users,
            only=only,
            at_most=_counts(at_most),
            boost=_factors(boost, loaded) if boost else None,
            question=question,
            turn=turns.own,
        )
        shown = turns.to_write(loaded._shown(blocks, show or []))
        if shown is not None:
            _put_out([*Recommendation._fields, *(show or [])], shown, raw, out, force)


def score(
    run: RunPath,
    pairs: Annotated[Path, Option(help='A table of users and their candidates.')],
    show: Show = None,
    unknown_users: UnknownUsers = None,
    skip_unknown: SkipUnknown = False,
    out: ListFile = None,
    force: Force = False,
    raw: Raw = False,
    device: Device = 'cpu',
    model: OwnModel = None,
    part: OwnParts = None,
) -> None:
    loaded = _open(run, model, part, device)
    blocks = loaded._scored(_files(loaded).pairs(pairs), skip_unknown, unknown_users)
    shown = loaded._shown(blocks, show or [])
    _put_out([*Recommendation._fields, *(show or [])], shown, raw, out, force)


def audience(
    run: RunPath,
    item: Items = None,
    items: ItemFile = None,
    every: AllItems = False,
    k: Annotated[int, Option('-k', help='The number of users.')] = 10,
    keep_seen: KeepSeen = None,
    out: ListFile = None,
    force: Force = False,
    raw: Raw = False,
    device: Device = 'cpu',
    model: OwnModel = None,
    part: OwnParts = None,
) -> None:
    loaded = _open(run, model, part, device)
    blocks = loaded._audiences(_asked_items(item, items, every, loaded), k, keep_seen)
    if _is_about_one(item, items, out):
        _put_out(ScoredUser._fields, (block[2:] for block in blocks), raw)
    else:
        _put_out(AudienceMember._fields, blocks, raw, out, force)


def similar(
    run: RunPath,
    item: Items = None,
    items: ItemFile = None,
    every: AllItems = False,
    k: Length = 10,
    allow: Allow = None,
    deny: Deny = None,
    where: Where = None,
    show: Show = None,
    out: ListFile = None,
    force: Force = False,
    raw: Raw = False,
    device: Device = 'cpu',
    model: OwnModel = None,
    part: OwnParts = None,
) -> None:
    loaded, titles = _open(run, model, part, device), show or []
    asked = _asked_items(item, items, every, loaded)
    limits = _items_in(allow, loaded), _items_in(deny, loaded), _where(where)
    blocks = loaded._shown(loaded._similar(asked, k, *limits), titles)
    if _is_about_one(item, items, out):
        _put_out([*ScoredItem._fields, *titles], (x[2:] for x in blocks), raw)
    else:
        _put_out([*SimilarItem._fields, *titles], blocks, raw, out, force)


def explain(
    run: RunPath,
    item: Item,
    user: Annotated[str | None, Option(help='An id from the log.')] = None,
    history: History = None,
    at: Times = None,
    question: Asked = None,
    k: Length = 5,
    show: Show = None,
    raw: Raw = False,
    device: Device = 'cpu',
    model: OwnModel = None,
    part: OwnParts = None,
) -> None:
    loaded, titles = _open(run, model, part, device), show or []
    found = loaded.explain(
        item, user, k, history=_basket(history, at), question=question
    )
    items, shares = zip(*found, strict=True)
    block = np.array(items, object), np.array(shares)
    _put_out([*ScoredItem._fields, *titles], loaded._shown([block], titles, 0), raw)


def _open(
    path: Path,
    model: list[str] | None,
    parts: list[str] | None,
    device: str,
    mmap: bool = False,
) -> Answers:
    """Opens an export, or a run. That answers from its own bundle, unless it has none,
    or the command asks for what only its model can do."""
    needs_model = bool(model or parts or device != 'cpu')
    if is_export(path):
        if needs_model:
            raise InputError('An export takes no --model, --part or --device')
        return ExportedRun.load(path, mmap=mmap)
    bundle = None if needs_model else open_bundle(path, mmap)
    if bundle is not None:
        return bundle
    from torch_geometric_gcl.cli.options import open_run

    return open_run(path, model, parts, device)


def _files(loaded: Answers) -> 'IdFiles':
    from torch_geometric_gcl.data.id_files import IdFiles

    return IdFiles(loaded._schema, loaded.users, loaded.items)


def _items_in(file: Path | None, loaded: Answers) -> list[str] | None:
    return None if file is None else _files(loaded).items(file)


def _asked_items(
    names: list[str] | None, file: Path | None, every: bool, loaded: Answers
) -> list[str] | None:
    """Returns the items that a command is about, or `None` for all."""
    if every == bool(names or file):
        raise InputError('Say for which items: --item or --items, or else --all')
    return None if every else [*(names or []), *(_items_in(file, loaded) or [])]


def _is_about_one(names: list[str] | None, file: Path | None, out: Path | None) -> bool:
    """Returns whether one list is printed, which needs no column for its owner."""
    return len(names or []) == 1 and file is None and out is None


def _where(conditions: list[str] | None) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for condition in conditions or ():
        title, equals, value = condition.partition('=')
        if not equals:
            raise InputError(f'--where takes COLUMN=VALUE (got {condition!r})')
        found.setdefault(title.strip(), []).append(value.strip())
    return found


def _factors(boosts: list[str], loaded: Answers) -> dict[str, Any]:
    """What precedes the factor is a condition, unless it is an item's id."""
    found: dict[str, Any] = {}
    for boost in boosts:
        name, _, number = (part.strip() for part in boost.rpartition('='))
        factor = as_number(number)
        if not name or math.isnan(factor):
            raise InputError(
                f'--boost takes ITEM=FACTOR or COLUMN=VALUE=FACTOR (got {boost!r})'
            )
        if '=' in name and name not in loaded._index['item']:
            [(title, [value])] = _where([name]).items()
            found.setdefault(title, {})[value] = factor
        else:
            found[name] = factor
    return found


def _counts(caps: list[str] | None) -> dict[str, int]:
    found = {}
    for cap in caps or ():
        title, _, count = (part.strip() for part in cap.rpartition('='))
        if not (title and count.isdecimal()):
            raise InputError(f'--at-most takes COLUMN=N (got {cap!r})')
        found[title] = int(count)
    return found


def _basket(history: list[str] | None, times: list[str] | None) -> list | None:
    if not times:
        return [*filter(None, history)] if history else None
    if len(times) != len(history or ()):
        raise InputError('Give one --at for each --history')
    return [*zip(history or (), times, strict=True)]


def _put_out(
    header: Sequence[str],
    blocks: Iterable[Columns],
    raw: bool,
    out: Path | None = None,
    force: bool = False,
) -> None:
    if out is None:
        write_csv(sys.stdout, header, blocks, raw)
    else:
        write_lists(blocks, out, header, raw, force)
