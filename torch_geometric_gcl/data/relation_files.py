"""Reading a further relation, or the items' vectors, into the graph of a log."""

import copy
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils.columns import ITEM, TIME, USER, WEIGHT, Column, plain
from torch_geometric_gcl._utils.errors import InputError, InputTypeError
from torch_geometric_gcl.data.clock import Clock
from torch_geometric_gcl.data.config import ReadConfig
from torch_geometric_gcl.data.further import VECTORS, with_relation, with_vectors
from torch_geometric_gcl.data.interactions import as_pairs
from torch_geometric_gcl.data.io.log import read_log
from torch_geometric_gcl.data.io.tables import open_tables
from torch_geometric_gcl.data.nodes import all_ids
from torch_geometric_gcl.data.relations import relations, target_edge_type

#: The titles that say what a column's ids are. Any other title names new entities. An
#: edge goes from the column whose title comes first here.
TITLES = {
    'user': (
        *USER.spellings,
        *('follower', 'truster', 'trustor', 'user1', 'usera', 'user2', 'userb'),
        *('friend', 'followee', 'followed', 'follows', 'following', 'trustee'),
    ),
    'item': (*ITEM.spellings, 'head', 'item1', 'item2', 'similar', 'related'),
}
REMARKS = 'relation', 'relationid', 'rating'  # These columns are no end of an edge.
#: The log's settings that hold for such a file too.
SHARED = 'encoding', 'time_format', 'time_zone', 'skip_incomplete'


def add_relation(
    data: HeteroData,
    source: Any,
    name: str | None = None,
    *,
    edge_type: EdgeType | str | None = None,
    known_ids: Iterable[Iterable[str]] = ((), ()),
    **settings: Any,
) -> HeteroData:
    r"""Returns the graph with one more relation, or with vectors for its items, which
    :class:`~torch_geometric_gcl.models.MultiViewGCL` learns from. An id that the graph
    lacks gets a node, and :obj:`data.notes` say what was read.

    A table has two columns of ids, and optionally a :obj:`time` and a :obj:`weight`.
    Their titles tell the kind: :obj:`user,friend` joins users, :obj:`item,similar`
    items, and :obj:`user,item` both. Beside :obj:`user` or :obj:`item`, any other title
    names entities, such as brands or groups.

    Row :obj:`n` of a :obj:`.npy` file is the vector of the item with the id :obj:`n`. A
    :obj:`.npz` file may hold several matrices, and the :obj:`ids` of their rows.

    Args:
        data (HeteroData): The graph, before it is split. It is left intact.
        source (str or Path or DataFrame): The file or the table.
        name (str, optional): The relation's name. (default: the file's)
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        known_ids (List[List[str]], optional): Further ids that count as the log's
            users, and as its items.
        **settings (optional): The keywords of :class:`ReadConfig` that the log was
            read with.
    """
    key, reading = target_edge_type(data, edge_type), ReadConfig(**settings)
    if isinstance(source, str | os.PathLike):
        if not (source := Path(source)).exists():
            raise FileNotFoundError(f"There is no file '{source}'")
        name, label = name or source.name.partition('.')[0], f"'{source}'"
    elif hasattr(source, 'columns'):
        name, label = name or 'relation', f'the {type(source).__name__}'
    else:
        raise InputTypeError(
            f'A relation must be a path or a data frame (got {type(source).__name__})'
        )
    logged = {
        node_type: {*all_ids(data, key, side), *more} - {None}
        for side, (node_type, more) in enumerate(zip(key[::2], known_ids, strict=True))
    }
    if isinstance(source, Path) and source.suffix.lower() in ('.npy', '.npz'):
        out, notes = _add_arrays(data, key, source, name, logged[key[2]])
    else:
        out, notes = _add_table(data, key, source, name, label, logged, reading)
    out = copy.copy(out)
    out.notes = [*getattr(data, 'notes', ()), *notes]
    return out


def by_name(sources: Any) -> list[tuple[str | None, Any]]:
    """Takes one relation, a list of them, or a dictionary by name."""
    if isinstance(sources, Mapping):
        return [*sources.items()]
    is_list = isinstance(sources, list | tuple)
    return [(None, x) for x in (sources if is_list else [sources]) if x is not None]


def _add_table(
    data: HeteroData,
    key: EdgeType,
    source: Any,
    name: str,
    label: str,
    logged: dict[str, set],
    reading: ReadConfig,
) -> tuple[HeteroData, list[str]]:
    own = ReadConfig(**{x: getattr(reading, x) for x in SHARED})
    ends = _ends(source, label, reading, own)
    log = read_log(source, [*ends, TIME, WEIGHT._replace(optional=True)], own)
    if log.unread:  # Without its times, it would tell of the future.
        raise InputError(next(iter(log.unread.values())))
    types = {'user': key[0], 'item': key[2], 'entity': plain(ends[1].title or '')}
    relation = types[ends[0].kind], name, types[ends[1].kind]
    if name in (other[1] for other in relations(data)):
        raise InputError(f"Two relations are named '{name}': rename {label}")
    ids, table = {types[kind]: x for kind, x in log.ids.items()}, log.tables['train']
    counts = []
    for node_type in (x for x in logged if x in ids):
        if not (count := len(logged[node_type].intersection(ids[node_type]))):
            raise InputError(
                f'{label} matches no {node_type}: it has ids such as '
                f'{ids[node_type][0][:100]!r}, and the log {min(logged[node_type])!r}'
            )
        counts.append(f'{count:,} of its {len(ids[node_type]):,} {node_type}s')
    notes = [*log.notes, f'It joins {relation[0]} to {relation[2]}']
    notes[-1] += f', and the log has {" and ".join(counts)}'

    edges = {'edge_index': as_pairs(table['source'], table['target'])}
    if 'weight' in table:
        if (table['weight'] < 0).any():
            raise InputError(f'{label} has a negative weight: leave those rows out')
        edges['edge_weight'] = torch.from_numpy(table['weight'])
    if 'time' in data[key] and 'time' in table:
        time = torch.from_numpy(table['time'])
        edges['time'] = _on_clock(data, key, time, log.has_dates, label)
    elif 'time' in data[key]:
        notes[-1] += '. It has no times, so it counts as known from the start'
    return with_relation(data, key, relation, ids, edges), notes


def _ends(
    source: Any, label: str, reading: ReadConfig, own: ReadConfig
) -> list[Column]:
    """Finds the two columns of ids. That of any entities comes last."""
    kinds: dict[str, str] = {}
    for kind, named_as in (('user', reading.user_col), ('item', reading.item_col)):
        kinds |= {} if named_as is None else {plain(str(named_as)): kind}
        for title in (x + end for x in TITLES[kind] for end in ('', 'id')):
            kinds.setdefault(title, kind)
    with open_tables() as tables:
        header = tables.header(source, Column('user or item', 'item', (*kinds,)), own)
    others = {*TIME.spellings, *WEIGHT.spellings, *REMARKS, ''}
    titles = [title for title in header if plain(title) not in others]
    if len(named := [title for title in titles if plain(title) in kinds]) > 1:
        titles = named  # Any further column is ignored, as in a log.
    if len(titles) != 2:
        raise InputError(
            f'{label} must have two columns of ids, beside any time and weight, and '
            f'its header is {str(header)[:200]}'
        )
    titles.sort(key=lambda title: [*kinds, plain(title)].index(plain(title)))
    return [
        Column(end, kinds.get(plain(title), 'entity'), title=title)
        for end, title in zip(('source', 'target'), titles, strict=True)
    ]


def _on_clock(
    data: HeteroData, key: EdgeType, time: Tensor, has_dates: bool | None, label: str
) -> Tensor:
    """Returns a relation's times in the unit of the log's."""
    ours, log_time = Clock.read(data[key].time, getattr(data, 'has_dates', None))
    theirs, time = Clock.read(time, has_dates)
    if ours.ticks == theirs.ticks:
        return time
    if ours.ticks is None or theirs.ticks is None:
        raise InputError(
            f'{label} goes up to {theirs.spell(time.max().item())}, and the log to '
            f'{ours.spell(log_time.max().item())}: spell their times alike'
        )
    return time.double() * ours.ticks / theirs.ticks


def _add_arrays(
    data: HeteroData, key: EdgeType, file: Path, name: str, logged: set
) -> tuple[HeteroData, list[str]]:
    try:
        with file.open('rb') as content:
            found = np.load(content, allow_pickle=False)
            arrays = {name: found} if isinstance(found, np.ndarray) else dict(found)
    except (ValueError, EOFError, BadZipFile) as error:
        raise InputError(f"Cannot read '{file}' as arrays: {error}") from None
    given, notes = arrays.pop('ids', None), []
    if not arrays:
        raise InputError(f"'{file}' holds no matrix")
    for title, x in arrays.items():
        what = f"'{title}' in '{file}'"
        if x.ndim != 2 or x.shape[1] < 2 or x.dtype.kind not in 'biuf':
            raise InputError(f'{what} must have a row of numbers for each item')
        ids = [*map(str, range(len(x)) if given is None else given.astype(str).flat)]
        if not len(x) == len(ids) == len(set(ids)):
            raise InputError(
                f"{what} must have one distinct entry of 'ids' for each row"
            )
        lacking = logged.difference(ids)
        if lacking == logged or (lacking and given is None):
            raise InputError(
                f'{what} has no row for the item {min(lacking)[:100]!r}. Row n is the '
                "item with the id n, unless a .npz file has an array 'ids'"
            )
        if not (vectors := torch.from_numpy(x.astype(np.float32))).isfinite().all():
            raise InputError(f'{what} must be finite: give a missing vector as zeros')
        if title + VECTORS in data[key[2]]:
            raise InputError(f"Two sets of vectors are named '{title}': rename one")
        data = with_vectors(data, key, title + VECTORS, ids, vectors)
        notes.append(f'Read {len(x):,} vectors of width {x.shape[1]:,} from {what}')
    return data, notes
