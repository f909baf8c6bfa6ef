"""What a later piece of a log takes over from the earlier rows, and must agree on."""

import copy
from dataclasses import replace

import torch
from torch import Tensor

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.clock import Clock
from torch_geometric_gcl.data.events import EventLog
from torch_geometric_gcl.data.further import further_relations
from torch_geometric_gcl.data.quantiles import usual_top
from torch_geometric_gcl.data.ratings import top_of_scale
from torch_geometric_gcl.serving.schema import Schema
from torch_geometric_gcl.serving.spellings import respelled

#: The rows of a piece would mean something else without one of these columns.
MEANINGS = 'time', 'rating', 'quantity', 'event'
SETTLED = 100  # So many ratings have shown their scale.
ABOVE = 0.3  # With this share of its ratings above that, a piece has another.


def schema_for_pieces(log: EventLog) -> Schema:
    """Returns the schema that reads further rows of a log, even of one from a graph."""
    titles = {name: name for name in MEANINGS if name in log.columns}
    clock = None if log.time is None else str(log.clock)
    return replace(log.schema, titles={**titles, **log.schema.titles}, clock=clock)


def spelled_as(old: EventLog, new: EventLog) -> EventLog:
    """Returns a piece whose ids are spelled as the earlier rows have them."""
    raw_ids, test_only = dict(new.context.raw_ids), {}
    for side, name in enumerate(new.edge_type[::2]):
        had_points = name in old.schema.decimal_ids
        ids = respelled(new.ids(side), old.ids(side), drops_points=not had_points)
        raw_ids[name], test_only[name] = ids[: new.size[side]], ids[new.size[side] :]
    test_only = {name: ids for name, ids in test_only.items() if ids}
    return new.with_context_values(raw_ids=raw_ids, test_only_ids=test_only or None)


def on_clock_of(old: EventLog, new: EventLog) -> EventLog:
    """Returns a piece with its own times, and its relations', in the earlier unit."""
    if (
        old.time is None
        or new.time is None
        or Clock.ROW_ORDER in (old.clock, new.clock)
    ):
        return new
    if (old.clock.ticks is None) != (new.clock.ticks is None):
        raise InputError(
            'One log has dates and the other plain numbers: the run goes up to '
            f'{old.clock.spell(old.time.max().item())}, and the new rows to '
            f'{new.clock.spell(new.time.max().item())}. Spell their times alike'
        )
    context = copy.copy(new.context)
    for relation in further_relations(context, new.edge_type).values():
        if 'time' in context[relation]:
            context[relation].time = old.clock.converted(
                context[relation].time, new.clock
            )
    new = new.with_columns(time=old.clock.converted(new.time, new.clock))
    return replace(new, context=context, clock=old.clock)


def check_fit(old: EventLog, new: EventLog) -> None:
    """Refuses a table that lacks a column of the earlier rows, or has another scale."""
    if not (old.is_read and new.is_read):
        return
    for name in MEANINGS:
        if (
            name in old.columns
            and name not in new.columns
            and _says_anything(old, name)
        ):
            title = old.schema.titles.get(name, name)
            raise InputError(
                f"The run's rows have a {name}, and the new rows have none: give them "
                f'the column {title!r}, or name theirs (--{name}-col)'
            )
    before, now = _ratings(old), _ratings(new)
    top = top_of_scale(usual_top(before)) if len(before) >= SETTLED else None
    if top is None:
        return
    is_above = (now > top) & (now > before.max())
    if is_above.sum() > ABOVE * len(now):
        raise InputError(
            f"The run's ratings go up to {top}, and the new ones to {now.max():g}: put "
            'them on one scale'
        )


def _says_anything(log: EventLog, name: str) -> bool:
    """Quantities say nothing, unless some are returns."""
    return name != 'quantity' or bool((log.columns[name] < 0).any())


def _ratings(log: EventLog) -> Tensor:
    rating = log.columns.get('rating', torch.empty(0)).float()
    return rating[~rating.isnan()]
