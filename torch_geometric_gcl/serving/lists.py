"""What a list may hold. The metrics, a run and an exported run all ask here."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from torch_geometric_gcl.serving.histories import Histories

Ranked = tuple[np.ndarray, np.ndarray]  # Scores and indices. A short list ends in -1.


@dataclass(frozen=True)
class ListPolicy:
    """Holds the rules of a run's lists, which it keeps for as long as it is served.

    Attributes:
        keep_seen: Whether a list may hold the items that its user has.
        keeps_basket: Whether that goes for the items of a given history too.
        folds_in: Whether a user without a training pair is served from their items.
        reads_repeats: Whether a sequence model reads a repeated item again.
        lists_unlearned: Whether the items that the model knows nothing of are listed.
        ties_by_index: Whether a tie goes by index, and not by count and hash.
    """

    keep_seen: bool = False
    keeps_basket: bool = False
    folds_in: bool = True
    reads_repeats: bool = True
    lists_unlearned: bool = False
    ties_by_index: bool = False


class Request(NamedTuple):
    """Holds what a caller asks of the lists."""

    k: int
    candidates: np.ndarray | None = None  # This marks the only items to list.
    denied: Histories | None = None  # Each list also leaves out its row of this.
    keep_seen: bool | None = None  # None leaves it to the policy.


class Exclusions(NamedTuple):
    """Each list leaves out its user's row of `by_user`, and its own row of `more`."""

    users: np.ndarray
    by_user: Histories
    more: Histories | None = None

    def take(self, lists: np.ndarray) -> 'Exclusions':
        more = None if self.more is None else self.more.take(lists)
        return Exclusions(self.users[lists], self.by_user, more)

    def rows(self) -> Histories:
        return self.by_user.take(self.users).then(self.more)


class Ranker(Protocol):
    """Stands for a model, which finds the best items outside some exclusions and within
    a mask."""

    def top_k(
        self,
        histories: Histories | None,
        k: int,
        exclude: Exclusions,
        mask: np.ndarray | None,
    ) -> Ranked:
        """Ranks for these histories, or without any for the trained `exclude.users`."""


@dataclass(frozen=True)
class Lists:
    """A user with a training pair is asked of the model. Any other user's known items
    are folded in, and a user without any gets the most popular items. An index from the
    number of users on stands for an unknown user.

    Attributes:
        known: Each user's items.
        barred: The items that each user is never offered.
        is_trained: A mask of the users that have a training pair.
        listable: A mask of the items that the model knows anything about. It ends with
            the model's items, after which the log may have more.
        popular_order: The items, from the most popular on.
        popular_score: The score of each item in a list of popular ones.
        takes_histories: Whether the model can score a user who is known only by items.
        is_sequential: Whether it scores every user in that way, oldest item first.
    """

    ranker: Ranker
    policy: ListPolicy
    known: Histories
    barred: Histories
    is_trained: np.ndarray
    listable: np.ndarray
    popular_order: np.ndarray
    popular_score: np.ndarray
    takes_histories: bool = True
    is_sequential: bool = False
    _left_out: dict[bool, Histories] = field(default_factory=dict)

    def rank(
        self, users: np.ndarray, request: Request, basket: np.ndarray | None = None
    ) -> Ranked:
        """Returns a list for each user. A `basket` follows the items of a lone user."""
        k, mask = request.k, self.allowed(request.candidates)
        exclude = self._exclusions(users, request, basket)
        is_asked = self.is_asked(users) & (basket is None)
        if is_asked.all():
            return self.ranker.top_k(None, k, exclude, mask)

        score = np.full((len(users), k), -np.inf, np.float32)
        index = np.full((len(users), k), -1)
        if len(at := np.flatnonzero(is_asked)):
            score[at], index[at] = self.ranker.top_k(None, k, exclude.take(at), mask)
        rest = np.flatnonzero(~is_asked)
        histories = self.histories(users[rest], basket)
        if len(at := rest[has_items := histories.lengths > 0]):
            own = histories.take(np.flatnonzero(has_items))
            score[at], index[at] = self.ranker.top_k(own, k, exclude.take(at), mask)
        if len(at := rest[~has_items]):
            score[at], index[at] = self._popular(k, exclude.take(at).rows(), mask)
        return score, index

    def is_asked(self, users: np.ndarray) -> np.ndarray:
        """Marks the users that the model scores by their index."""
        return self.has_trained(users) & (not self.is_sequential)

    def has_trained(self, users: np.ndarray) -> np.ndarray:
        count = len(self.is_trained)
        return self.is_trained[np.minimum(users, count - 1)] & (users < count)

    def count_popular(self, users: np.ndarray, basket: np.ndarray | None = None) -> int:
        """Counts the users who get the popular items."""
        users = users[~self.has_trained(users)] if basket is None else users
        return (
            int((self.histories(users, basket).lengths == 0).sum()) if len(users) else 0
        )

    def histories(
        self, users: np.ndarray, basket: np.ndarray | None = None
    ) -> Histories:
        """Returns what is folded in for these users: their items that the model knows.
        Each item of a basket has the weight of an average pair."""
        if basket is None:
            is_read = self.has_trained(users) | self.policy.folds_in
            unknown = len(self.known)
            rows = self.known.take(
                np.where(is_read & self.takes_histories, users, unknown)
            )
        else:
            more = Histories.of([basket[basket < len(self.listable)]])
            rows = self.known.take(users).then(more)
            if not (self.is_sequential and self.policy.reads_repeats):
                rows = rows.distinct()
        return rows.where(self.listable[rows.item])

    def allowed(self, candidates: np.ndarray | None) -> np.ndarray | None:
        """Returns a mask of the model's items that may be listed, unless all may."""
        mask = self.listable
        mask = mask if candidates is None else mask & candidates[: len(mask)]
        return None if mask.all() else mask

    def _popular(self, k: int, barred: Histories, mask: np.ndarray | None) -> Ranked:
        order, index = self.popular_order, np.full((len(barred), k), -1)
        order = order if mask is None else order[mask[order]]
        for row, own in enumerate(barred.split(barred.item)):
            best = order[: k + len(own)]
            best = (best[~np.isin(best, own)] if len(own) else best)[:k]
            index[row, : len(best)] = best
        return np.where(index >= 0, self.popular_score[index], -np.inf), index

    def _exclusions(
        self, users: np.ndarray, request: Request, basket: np.ndarray | None
    ) -> Exclusions:
        asked, policy, more = request.keep_seen, self.policy, request.denied
        keep_seen = policy.keep_seen if asked is None else asked
        if basket is not None and not (asked or (keep_seen and policy.keeps_basket)):
            more = Histories.of([basket]).then(more)
        if more is not None:
            more = more.where(more.item < len(self.listable))
        if keep_seen not in self._left_out:
            both = self.barred if keep_seen else self.known.then(self.barred)
            self._left_out[keep_seen] = both
        return Exclusions(users, self._left_out[keep_seen], more)
