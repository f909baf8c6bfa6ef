"""The kinds of event: which are targets, and how much each says about a user's
taste."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.events import EventLog
from torch_geometric_gcl.data.people import votes
from torch_geometric_gcl.serving.spellings import folded

DOUBT = 20  # A kind's rate counts as if so many further rows of it had led nowhere.
#: A kind has at least this rate, if so many of its rows are the first of their pair.
LEAST_RATE, OPENING = 0.01, 0.1


def target_names(given: str) -> list[str]:
    return [folded(name) for name in given.split(',')]


def given_weights(given: Any, kinds: Sequence[str]) -> dict[str, float]:
    """Reads a mapping, or text such as 'view=1,cart=3', as weights by folded name."""
    if isinstance(given, str):
        entries = [entry.rpartition('=') for entry in given.split(',')]
        try:
            given = {name: float(value) for name, _, value in entries}
        except ValueError:
            given = None
    if not isinstance(given, Mapping):
        example = ','.join(f'{name}=1' for name in kinds[:8])
        raise InputError(
            f"'event_weights' (--event-weights) must weigh each event, as {example!r}"
        )
    return {
        folded(str(name)): check.non_negative(f'event_weights[{name}]', value)
        for name, value in given.items()
    }


def weights_of_events(kinds: Sequence[str], given: Any) -> list[float]:
    """Returns the weight that the user has given each kind."""
    weights = given_weights(given, kinds)
    if missing := [name for name in kinds if folded(name) not in weights]:
        raise InputError(
            f"'event_weights' (--event-weights) lacks the log's event(s) "
            f'{str(missing)[1:-1][:200]}. A weight of 0 leaves an event unlearned'
        )
    return [weights[folded(name)] for name in kinds]


def learned_weights(log: EventLog, rows: Tensor, target_event: str) -> list[float]:
    """Returns the weight of each kind, from some rows that are oldest first. A target
    has 1. Any other kind has the root of how much more often a target follows it than
    follows the row of the same pair before it. So a removal from the cart has 0."""
    kinds, wanted = log.context.event_kinds, target_names(target_event)
    is_target = torch.tensor([folded(kind) in wanted for kind in kinds])
    rows = rows[log.columns['event'][rows] >= 0]
    kind, pair = log.columns['event'][rows].long(), log.pair[rows]
    vote = votes(log.pairs[0, rows]).double()
    time = torch.zeros(len(rows)) if log.time is None else log.time[rows]

    def summed(values: Tensor) -> Tensor:
        return kind.bincount(vote * values, len(kinds))

    last_target = torch.full((len(log),), -torch.inf, dtype=torch.double)
    of_target = is_target[kind]
    last_target.scatter_reduce_(0, pair[of_target], time[of_target].double(), 'amax')
    leads = (time.double() <= last_target[pair]).double()
    count = summed(torch.ones(len(rows)))
    rate = summed(leads) / count.clamp(min=1e-9)
    before = _kind_before(kind, pair, time, of_target)
    opens = before < 0
    lift = summed(leads - rate[before].where(~opens, 0)).clamp(min=0) / (count + DOUBT)
    least = LEAST_RATE * (summed(opens) >= OPENING * count)
    return lift.maximum(least).sqrt().where(~is_target, 1).tolist()


def _kind_before(kind: Tensor, pair: Tensor, time: Tensor, of_target: Tensor) -> Tensor:
    """Returns the kind of the row just before each in its pair, or -1 if there is none
    that is earlier and no target."""
    pair, order = pair.sort(stable=True)
    time, before = time[order], torch.full_like(kind, -1)
    follows = (pair[1:] == pair[:-1]) & (time[1:] > time[:-1]) & ~of_target[order[:-1]]
    before[order[1:][follows]] = kind[order[:-1][follows]]
    return before
