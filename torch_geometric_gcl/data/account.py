"""Naming what a graph or a folder holds, and no run reads."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from torch import Tensor

from torch_geometric_gcl._utils.columns import TIME, shown_titles
from torch_geometric_gcl.data.clock import Clock
from torch_geometric_gcl.data.events import OTHERS, PART, PINNED, EventLog
from torch_geometric_gcl.data.further import node_vectors
from torch_geometric_gcl.data.io.survey import holds_dates_as_numbers
from torch_geometric_gcl.data.relations import relations

#: These attributes are read, as `docs/reference.md` describes them.
OF_GRAPH = {
    *('target_edge_type', 'raw_ids', 'notes', 'unread', 'has_dates', 'log_schema'),
    *('test_only_ids', 'protocol', 'item_table', 'nearest_pairs', 'event_kinds'),
    'is_anonymous',
}
OF_NODES = {'num_nodes', 'text', 'entity', 'taste'}
OF_ROWS = {
    *('edge_index', 'time', 'rating', 'quantity', 'edge_weight', 'event', 'review'),
    *('edge_attr', 'edge_label', 'session', 'barred', PART, PINNED, OTHERS),
}
OF_RELATIONS = {'edge_index', 'time', 'edge_weight', 'edge_type', 'edge_kind'}
MOST_FILES = 20  # So many files are named.


def with_found_time(log: EventLog) -> EventLog:
    """Returns the log of a graph with a `time`, if its rows have dates under another
    name. Several such attributes are an error once the time is needed."""
    names = [
        name
        for name, x in log.columns.items()
        if name not in OF_ROWS and isinstance(x, Tensor) and x.dim() == 1
        if TIME.fits(name)
        or holds_dates_as_numbers(name, [*map(str, x[:1000].tolist())])
    ]
    if log.time is not None or not names:
        return log
    if names[1:]:
        cause = f"The time could be any of {shown_titles(names)}: name one 'time'"
        return log.with_context_values(unread={'time': cause})
    columns = dict(log.columns)
    clock, columns['time'] = Clock.read(columns.pop(names[0]), None)
    log = replace(log, columns=columns, clock=clock)
    return log.with_notes(f"The edges' {names[0]!r} is their time")


def unused_attributes(log: EventLog) -> list[str]:
    """Returns a line that names the attributes of a graph which nothing reads, if it
    has any. A model says for itself which relations and vectors it leaves."""
    context, key = log.context, log.edge_type
    names = [name for name in context._global_store if name not in OF_GRAPH]
    vectors = {*node_vectors(context, key).values()}
    for node_type, store in context.node_items():
        own = (x for x in store if x not in OF_NODES and (node_type, x) not in vectors)
        names += (f'{node_type}.{name}' for name in own)
    own = (x for x in (*log.columns, *context[key]) if x not in OF_ROWS)
    names += (f'{key[1]}.{name}' for name in own)
    for relation in relations(context):
        if relation not in (key, *log.reverse_types):
            own = (name for name in context[relation] if name not in OF_RELATIONS)
            names += (f'{relation[1]}.{name}' for name in own)
    if not names:
        return []
    return [f'Not used, unless by a model of your own: {", ".join(map(repr, names))}']


def unused_files(folder: Path, used: Iterable[Path]) -> list[str]:
    """Returns a line that names the other files of a folder, if it has any."""
    taken = {file.resolve() for file in used}
    names = [
        repr(file.name)
        for file in sorted(folder.iterdir())
        if not file.name.startswith('.') and file.resolve() not in taken
    ]
    if not names:
        return []
    more = f' and {len(names) - MOST_FILES:,} more' if names[MOST_FILES:] else ''
    return [
        f"Not used in '{folder}': {', '.join(names[:MOST_FILES])}{more}. --items reads "
        'a table of items, and --relation a further relation'
    ]
