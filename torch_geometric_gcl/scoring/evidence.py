"""What a blend knows of some users' candidates, and how its network reads that."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.kernels import Array, Kernels
from torch_geometric_gcl.scoring.network import Weights, conditioned
from torch_geometric_gcl.scoring.readings import ends_a_visit, in_visit


class Evidence(NamedTuple):
    """Holds what is known of the K candidates of B users.

    Attributes:
        items: The candidates (B, K), on the host. A shorter row ends in -1.
        values: The S personal signals (B, S, K).
        mean: Each user's mean of each signal over all items (B, S, 1).
        top: The same for their top.
        context: What is known of the users (B, C).
    """

    items: np.ndarray
    values: Array
    mean: Array
    top: Array
    context: Array


@dataclass(frozen=True, eq=False)
class Mixer:
    """Scores candidates by a small network over their signals.

    Attributes:
        table: The signals that are the same for all users (I, T).
        weights: The network, with the scales of its inputs.
    """

    kernels: Kernels
    table: Array
    weights: Weights

    def scores(self, found: Evidence) -> Array:
        """Returns each candidate's score (B, K). That of the item -1 means nothing."""
        weights, context = self.weights, self.context(found)
        scores = self.kernels.network(
            self.features(found), *conditioned(weights, context)
        )
        offset = context @ weights['offset_by_context'] + weights['offset']
        return scores + offset[:, None]

    def features(self, found: Evidence) -> Array:
        """Returns the standardised inputs (B, F, K): the squashed personal signals, the
        squashed shared ones, and then the personal ones within each user's span."""
        (count, personal, width), weights = found.values.shape, self.weights
        mean, spread = weights['mean'][:, None], weights['spread'][:, None]
        first, last = slice(personal), slice(len(mean) - personal, None)
        features = self.kernels.zeros(count, len(mean), width)
        squashed = self._squashed(found.values / weights['unit'][first, None])
        features[:, first] = (squashed - mean[first]) / spread[first]
        shared = self._shared[:, self.kernels.array(found.items)]
        features[:, first.stop : last.start] = shared.swapaxes(0, 1)
        relative = relative_to(self.kernels, found.values, found.mean, found.top)
        features[:, last] = (relative - mean[last]) / spread[last]
        return features

    def context(self, found: Evidence) -> Array:
        """A guest of a shop that has only had regulars counts as the newest of them."""
        weights, context = self.weights, found.context
        if 'context_highest' in weights:
            context = context.clip(
                weights['context_lowest'], weights['context_highest']
            )
        return (context - weights['context_mean']) / weights['context_spread']

    @cached_property
    def _shared(self) -> Array:
        """The features that are the same for all users (T, I). They stay near the range
        that the network has learned, since an item may get hotter than any was then."""
        weights, count = self.weights, len(self.weights['unit'])
        own = slice(count - self.table.shape[1], count)
        squashed = self._squashed(self.table / weights['unit'][own])
        if 'highest' in weights:
            squashed = squashed.clip(weights['lowest'][own], weights['highest'][own])
        out = self.kernels.zeros(*self.table.shape[::-1])
        out[:] = ((squashed - weights['mean'][own]) / weights['spread'][own]).T
        return out

    def _squashed(self, x: Array) -> Array:
        """Keeps small values, as cosines are, and takes the logarithm of large ones."""
        return self.kernels.xp.copysign(self.kernels.xp.log(1 + abs(x)), x)


def relative_to(kernels: Kernels, x: Array, mean: Array, top: Array) -> Array:
    """Returns the scores on a scale where the mean is 0 and the top is 1. A span that
    is lost in the rounding of the scores says nothing."""
    says_more = top - mean > 1e-5 * abs(top)
    return ((x - mean) / kernels.xp.where(says_more, top - mean, np.inf)).clip(min=-1)


def context_of(events: Histories, period: float | None) -> np.ndarray:
    """Says whether each user is new, and how many rows they have. With times, it adds
    their visits, their share of repeats, their recent rows, and how long ago their
    latest and their first row were."""
    count = events.lengths
    columns = [count == 0, np.log1p(count)]
    if period is not None:
        assert events.age is not None
        age = events.age.clip(min=0) / period
        columns += [
            np.log1p(events.sums(ends_a_visit(events))),
            (count - events.rising().lengths) / count.clip(min=1),
            np.log(events.sums(np.exp2(-age)) + 0.1),
        ]
        age = np.append(age, 10)  # A new user counts as long away.
        for at in (events.ptr[1:] - 1, events.ptr[:-1]):
            columns.append(np.log(age[np.where(count > 0, at, -1)] + 0.01))
    return np.stack(columns, axis=1).astype(np.float32)


def visit_context(events: Histories, is_anonymous: bool) -> np.ndarray:
    """Says how many rows the present visit has, whether that is one, how many of them
    are repeats, and whether the user has been there before. All rows of an anonymous
    visitor are their visit."""
    visit = events if is_anonymous else events.where(in_visit(events))
    count, distinct = visit.lengths, visit.rising().lengths
    columns = (
        np.log1p(count),
        count == 1,
        np.log1p(count - distinct),
        count < events.lengths,
    )
    return np.stack(columns, axis=1).astype(np.float32)
