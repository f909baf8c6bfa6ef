"""How a blend with learned weights ranks. A model and its export both do it here, and
differ only in where their members' signals come from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from torch_geometric_gcl.serving.histories import Histories
from torch_geometric_gcl.serving.lists import Ranked
from torch_geometric_gcl.serving.readings import ends_a_visit

Weights = dict[str, Any]  # They are arrays, or tensors while they are learned.

NOMINEES = 80  # A signal that nominates names so many candidates, or a list's length.
ENTRIES = 2**16  # The network is given so many candidates at a time.


class Signals(Protocol):
    """Stands for some scores of all items, for a block of users."""

    def at(self, signal: int, items: np.ndarray) -> np.ndarray: ...

    def mean_and_top(self, signal: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns a column of each, over all items."""


class Nominating(Signals, Protocol):
    def best(self, signal: int, count: int) -> np.ndarray:
        """Returns each user's best items among those that their list may hold. The
        signals that are the same for all users are numbered after the others."""


class Evidence(NamedTuple):
    """Holds what is known of the K candidates of B users.

    Attributes:
        items: The candidates (B, K). A shorter row ends in -1.
        values: The S personal signals (B, K, S).
        relative: The same, where 0 is the user's mean and 1 their top.
        context: What is known of the users (B, C).
    """

    items: np.ndarray
    values: np.ndarray
    relative: np.ndarray
    context: np.ndarray


@dataclass(frozen=True, eq=False)
class Mixer:
    """Ranks candidates by a small network over their signals.

    Attributes:
        table: The signals that are the same for all users (I, T).
        nominators: The signals that name candidates.
        num_personal: The number of the other signals, which come first.
        priority: Of two items that tie, the one with more of this comes first.
        period: The scale of the log's times, if it has any.
        weights: The network, with the scales of its inputs.
    """

    table: np.ndarray
    nominators: Sequence[int]
    num_personal: int
    priority: np.ndarray
    period: float | None
    weights: Weights

    def top_k(self, signals: Nominating, events: Histories, k: int) -> Ranked:
        items = self.candidates(self.nominees(signals, k))
        scores = self.scores(signals, events, items)
        at = np.argsort(-scores, axis=1, kind='stable')[:, :k]
        padding = (0, 0), (0, k - at.shape[1])
        best, index = (np.take_along_axis(x, at, 1) for x in (scores, items))
        return (
            np.pad(best, padding, constant_values=-np.inf),
            np.pad(index, padding, constant_values=-1),
        )

    def nominees(self, signals: Nominating, k: int) -> list[np.ndarray]:
        count = min(max(k, NOMINEES), len(self.priority))
        return [signals.best(signal, count) for signal in self.nominators]

    def candidates(self, nominees: list[np.ndarray]) -> np.ndarray:
        """Returns each user's nominees once, in the order of a tie."""
        order, place = self._tie_order
        places = np.sort(place[np.concatenate(nominees, axis=1)], axis=1)
        places[:, 1:][places[:, 1:] == places[:, :-1]] = place[-1]
        places.sort(axis=1)
        return order[places[:, : (places < place[-1]).sum(1).max(initial=1)]]

    def scores(
        self, signals: Signals, events: Histories, items: np.ndarray
    ) -> np.ndarray:
        """Scores a row of items for each user, where -1 gets -inf."""
        found = self.evidence(signals, events, items)
        context, step = self.context(found), max(ENTRIES // max(items.shape[1], 1), 1)
        scores = np.empty(items.shape, np.float32)
        for at in (slice(n, n + step) for n in range(0, len(items), step)):
            features = self.features(Evidence(*(x[at] for x in found)))
            scores[at] = network(self.weights, features, context[at])
        offset = context @ self.weights['offset_by_context'] + self.weights['offset']
        return np.where(items >= 0, scores + offset[:, None], -np.inf)

    def evidence(
        self, signals: Signals, events: Histories, items: np.ndarray
    ) -> Evidence:
        values = np.empty((*items.shape, self.num_personal), np.float32)
        relative = np.empty_like(values)
        for signal in range(self.num_personal):
            mean, top = signals.mean_and_top(signal)
            own = signals.at(signal, items.clip(min=0))
            values[..., signal] = own = np.where(own > -np.inf, own, mean)
            relative[..., signal] = relative_to(own, mean, top)
        return Evidence(items, values, relative, context_of(events, self.period))

    def inputs(self, found: Evidence) -> np.ndarray:
        """Returns each candidate's squashed signals, and then its relative ones."""
        personal = squash(found.values / self.weights['unit'][: self.num_personal])
        shared = self._squashed_table[found.items]
        return np.concatenate([personal, shared, found.relative], axis=2)

    def features(self, found: Evidence) -> np.ndarray:
        return (self.inputs(found) - self.weights['mean']) / self.weights['spread']

    def context(self, found: Evidence) -> np.ndarray:
        mean, spread = self.weights['context_mean'], self.weights['context_spread']
        return (found.context - mean) / spread

    @cached_property
    def _squashed_table(self) -> np.ndarray:
        return squash(self.table / self.weights['unit'][self.num_personal :])

    @cached_property
    def _tie_order(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the items in that order, and each one's place. The item -1 is
        last."""
        order = np.argsort(-self.priority, kind='stable')
        return np.append(order, -1), np.append(np.argsort(order), len(order))


def network(weights: Weights, features: Any, context: Any) -> Any:
    """Maps features (B, K, F) and contexts (B, C) to scores (B, K), as arrays or as
    tensors. The first term is linear, with shares that depend on the user."""
    shares = weights['linear'] + context @ weights['by_context']
    shift = context @ weights['hidden_by_context'] + weights['hidden_bias']
    hidden = features @ weights['hidden']
    hidden += shift[:, None]
    is_array = isinstance(hidden, np.ndarray)
    hidden = hidden.clip(min=0) if is_array else hidden.relu_()
    linear = shares[:, None] @ features.swapaxes(1, 2)
    return linear[:, 0] + hidden @ weights['output']


def summing_to(score: Any, shares: Any) -> Any:
    """Spreads evenly what the `shares`, an array or a tensor, lack of the `score`."""
    return shares + (score - shares.sum()) / len(shares)


def shares_by_omission(
    score: Callable[[Histories], np.ndarray], events: Histories
) -> np.ndarray:
    """Returns each entry's share in the `score` of one history: how far it drops
    without that item, and an even part of what those drops do not account for."""
    items, owner, count = np.unique(events.item, False, True, True)
    scores = []
    for start in range(-1, len(items), 64):  # The first history lacks nothing.
        lacking = np.arange(start, min(start + 64, len(items)))
        copies = events.take(np.zeros_like(lacking))
        scores.append(score(copies.where((owner != lacking[:, None]).ravel())))
    whole, *without = np.concatenate(scores)
    return (summing_to(whole, whole - np.array(without)) / count)[owner]


def squash(x: np.ndarray) -> np.ndarray:
    """Keeps small values, as cosines are, and takes the logarithm of large counts."""
    return np.copysign(np.log(1 + np.abs(x)), x)


def relative_to(x: np.ndarray, mean: np.ndarray, top: np.ndarray) -> np.ndarray:
    """A range that is lost in the rounding of the scores says nothing."""
    says_more = top - mean > 1e-5 * np.abs(top)
    scaled = (x - mean) / np.where(says_more, top - mean, np.inf)
    return scaled.clip(min=-1)


def context_of(events: Histories, period: float | None) -> np.ndarray:
    """Says whether each user is new, and how many rows they have. With times, it adds
    their visits, their share of repeats, their recent rows, and how long ago their
    latest and their first row were."""
    count = events.lengths
    columns = [count == 0, np.log1p(count)]
    if period is not None:
        assert events.age is not None
        age, owner = events.age.clip(min=0) / period, events.owner
        columns += [
            np.log1p(np.bincount(owner, ends_a_visit(events), len(count))),
            (count - events.distinct().lengths) / count.clip(min=1),
            np.log(np.bincount(owner, np.exp2(-age), len(count)) + 0.1),
        ]
        age = np.append(age, 10)  # A new user counts as long away.
        for at in (events.ptr[1:] - 1, events.ptr[:-1]):
            columns.append(np.log(age[np.where(count > 0, at, -1)] + 0.01))
    return np.stack(columns, axis=1).astype(np.float32)
