"""What a list may hold. The metrics, a run and an exported run all ask here."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from torch_geometric_gcl.serving.histories import Histories
from torch_geometric_gcl.serving.readings import Reading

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
        has_details: Whether its scores have margins, and tell new items from repeats.
    """

    keep_seen: bool = False
    keeps_basket: bool = False
    folds_in: bool = True
    reads_repeats: bool = True
    lists_unlearned: bool = False
    ties_by_index: bool = False
    has_details: bool = True


class Request(NamedTuple):
    """Holds what a caller asks of the lists."""

    k: int
    candidates: np.ndarray | None = None  # This marks the only items to list.
    denied: Histories | None = None  # Each list also leaves out its row of this.
    keep_seen: bool | None = None  # None leaves it to the policy.
    only_again: bool = False  # If so, a list holds only items that its user has.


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
    """Stands for a model. Each method that takes `histories` answers for those, or
    without any for the trained users that it is given."""

    @property
    def knows_users(self) -> bool:
        """Whether a trained user's score has a part that their items do not give."""

    def top_k(
        self,
        histories: Histories | None,
        k: int,
        exclude: Exclusions,
        mask: np.ndarray | None,
    ) -> Ranked:
        """Finds the best items outside some exclusions and within a mask."""

    def scores(
        self, histories: Histories | None, users: np.ndarray, items: Histories
    ) -> np.ndarray:
        """Scores each entry of a row of items for each user."""

    def trained(self, users: np.ndarray) -> Histories:
        """Returns the rows of these users that the model has learned."""

    def contributions(self, history: Histories, item: int) -> np.ndarray:
        """Returns what each entry of one history adds to an item's score."""

    def similar(self, item: int, k: int, mask: np.ndarray | None) -> Ranked: ...


@dataclass(frozen=True)
class Lists:
    """A user with a training pair is asked of the model. Any other user's known items
    are folded in, and a user without any gets the most popular items. An index from the
    number of users on stands for an unknown user.

    Attributes:
        known: Each user's items.
        barred: The items that each user is never offered.
        is_trained: A mask of the users that the model has learned anything about.
        listable: A mask of the items that the model knows anything about. It ends with
            the model's items, after which the log may have more.
        popular_order: The items, from the most popular on.
        popular_score: The score of each item in a list of popular ones.
        takes_histories: Whether the model can score a user who is known only by items.
        is_sequential: Whether it scores every user in that way, oldest item first.
        events: Each user's rows with their ages, if the model reads those.
        reading: If there is one, it weighs the rows, and every user is folded in.
        seen: The items that are no longer new to each user, if not all that are known.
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
    events: Histories | None = None
    reading: Reading | None = None
    seen: Histories | None = None
    _left_out: dict[bool, Histories] = field(default_factory=dict)

    def rank(
        self, users: np.ndarray, request: Request, basket: Histories | None = None
    ) -> Ranked:
        """Returns a list for each user. A `basket` follows the items of a lone user."""
        k, mask = request.k, self.allowed(request.candidates)
        exclude = self.exclusions(users, request, basket)
        if request.only_again:
            own = self.had.take(users).distinct()
            own = own.where(~exclude.rows().has(own))
            own = own if mask is None else own.where(mask[own.item])
            return self.ordered(own, self.scores(users, own, basket), k)
        if basket is None and self.is_asked(users).all():
            return self.ranker.top_k(None, k, exclude, mask)

        score = np.full((len(users), k), -np.inf, np.float32)
        index = np.full((len(users), k), -1)
        groups, empty = self._groups(users, basket)
        for at, rows in groups:
            score[at], index[at] = self.ranker.top_k(rows, k, exclude.take(at), mask)
        if len(at := empty):
            score[at], index[at] = self._popular(k, exclude.take(at).rows(), mask)
        return score, index

    def scores(
        self, users: np.ndarray, items: Histories, basket: Histories | None = None
    ) -> np.ndarray:
        """Scores each entry of a row of items for each user, as their list would. An
        item that the model knows nothing of gets -inf."""
        is_known = np.append(self.listable, False)[items.item.clip(max=self.num_items)]
        items, out = items.where(is_known), np.full(len(is_known), -np.inf, np.float32)
        scores = self.popular_score[items.item].astype(np.float32)
        for at, own in self._groups(users, basket)[0]:
            entries = np.isin(items.owner, at)
            scores[entries] = self.ranker.scores(own, users[at], items.take(at))
        out[is_known] = scores
        return out

    def ordered(self, items: Histories, scores: np.ndarray, k: int) -> Ranked:
        """Makes a list of each row's best entries. A tie goes to the more popular."""
        place = np.append(np.argsort(self.popular_order), self.num_items)
        ties, row = place[items.item.clip(max=self.num_items)], items.owner
        order, rank = np.lexsort((ties, -scores, row)), np.arange(len(row))
        rank -= items.ptr[row]
        cell, order = (row[rank < k], rank[rank < k]), order[rank < k]
        score = np.full((len(items), k), -np.inf, np.float32)
        index = np.full((len(items), k), -1)
        score[cell], index[cell] = scores[order], items.item[order]
        return score, index

    @property
    def num_items(self) -> int:
        return len(self.listable)

    @property
    def had(self) -> Histories:
        """Returns the items that are no longer new to each user."""
        return self.known if self.seen is None else self.seen

    def is_asked(self, users: np.ndarray) -> np.ndarray:
        """Marks the users that the model scores by their index."""
        return self.has_trained(users) & (not (self.is_sequential or self.reading))

    def has_trained(self, users: np.ndarray) -> np.ndarray:
        count = len(self.is_trained)
        return self.is_trained[np.minimum(users, count - 1)] & (users < count)

    def count_popular(self, users: np.ndarray, basket: Histories | None = None) -> int:
        """Counts the users who get the popular items."""
        users = users[~self.has_trained(users)] if basket is None else users
        return (
            int((self.histories(users, basket).lengths == 0).sum()) if len(users) else 0
        )

    def histories(
        self, users: np.ndarray, basket: Histories | None = None
    ) -> Histories:
        """Returns what is folded in for these users: their items that the model knows.
        Each item of a basket has the weight of an average pair."""
        source = self.known if self.events is None else self.events
        if basket is None:
            is_read = self.has_trained(users) | self.policy.folds_in
            rows = source.take(
                np.where(is_read & self.takes_histories, users, len(source))
            )
        else:
            rows = source.take(users).then(basket.where(basket.item < self.num_items))
            reads_repeats = self.is_sequential and self.policy.reads_repeats
            if not reads_repeats and self.events is None:
                rows = rows.distinct()
        rows = rows.where(self.listable[rows.item])
        return rows if self.reading is None else self.reading(rows)

    def allowed(self, candidates: np.ndarray | None) -> np.ndarray | None:
        """Returns a mask of the model's items that may be listed, unless all may."""
        mask = self.listable
        mask = mask if candidates is None else mask & candidates[: len(mask)]
        return None if mask.all() else mask

    def exclusions(
        self, users: np.ndarray, request: Request, basket: Histories | None = None
    ) -> Exclusions:
        asked, policy, more = request.keep_seen, self.policy, request.denied
        keep_seen = request.only_again or (policy.keep_seen if asked is None else asked)
        if basket is not None and not (asked or (keep_seen and policy.keeps_basket)):
            more = basket.then(more)
        if more is not None:
            more = more.where(more.item < self.num_items)
        if keep_seen not in self._left_out:
            both = self.barred if keep_seen else self.had.then(self.barred)
            self._left_out[keep_seen] = both
        return Exclusions(users, self._left_out[keep_seen], more)

    def _popular(self, k: int, barred: Histories, mask: np.ndarray | None) -> Ranked:
        order, index = self.popular_order, np.full((len(barred), k), -1)
        order = order if mask is None else order[mask[order]]
        for row, own in enumerate(barred.split(barred.item)):
            best = order[: k + len(own)]
            best = (best[~np.isin(best, own)] if len(own) else best)[:k]
            index[row, : len(best)] = best
        return np.where(index >= 0, self.popular_score[index], -np.inf), index

    def _groups(
        self, users: np.ndarray, basket: Histories | None
    ) -> tuple[list[tuple[np.ndarray, Histories | None]], np.ndarray]:
        """Returns the places of the users that the model is asked about, by index and
        by history, and then those of the users who have no item."""
        is_asked = self.is_asked(users) & (basket is None)
        rest = np.flatnonzero(~is_asked)
        histories = self.histories(users[rest], basket)
        has_items = histories.lengths > 0
        groups = [
            (np.flatnonzero(is_asked), None),
            (rest[has_items], histories.take(np.flatnonzero(has_items))),
        ]
        return [group for group in groups if len(group[0])], rest[~has_items]
