"""Checking the options that a user has given against the log that they are for."""

from collections.abc import Mapping
from typing import Any

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.clock import SECONDS
from torch_geometric_gcl.data.event_kinds import given_weights, target_names
from torch_geometric_gcl.data.events import EventLog
from torch_geometric_gcl.serving.spellings import folded

SPANS = 'horizon', 'half_life', 'age_half_life'


def check_options(log: EventLog, given: Mapping[str, Any]) -> None:
    """Refuses a name that matches nothing, and a span whose unit is in doubt. What a
    run takes over from an earlier one is not `given`, and stays as it is."""
    kinds = getattr(log.context, 'event_kinds', [])
    if given.get('target_event') is not None:
        log.needed('event')
        _check_names('target_event', target_names(given['target_event']), kinds)
    if given.get('event_weights') is not None and kinds:
        _check_names(
            'event_weights', [*given_weights(given['event_weights'], kinds)], kinds
        )
    for name in SPANS:
        if log.clock.ticks is not None and _is_bare(given.get(name)):
            raise InputError(
                f"'{name}' needs one of the units {', '.join(SECONDS)}, as '30d' (got "
                f'{given[name]!r})'
            )


def _check_names(option: str, names: list[str], kinds: list[str]) -> None:
    if unknown := [name for name in names if name not in map(folded, kinds)]:
        raise InputError(
            f"'{option}' (--{option.replace('_', '-')}) names {unknown[0][:100]!r}, "
            f"and the log's events are {str(kinds)[1:-1][:200]}"
        )


def _is_bare(span: Any) -> bool:
    return isinstance(span, int | float) or str(span).strip()[-1:].isdigit()
