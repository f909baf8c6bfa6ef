"""What a list may hold. The metrics, a run and an exported run all ask here."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.scoring.base import Lazy, Query, Reasons, Scorer, resolved
from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.kernels import Ranked, best_entries, empty_lists
from torch_geometric_gcl.scoring.questions import Question
from torch_geometric_gcl.scoring.readings import Reading
from torch_geometric_gcl.scoring.reranker import Reranker
from torch_geometric_gcl.scoring.shared import Shared


class Request(NamedTuple):
    """Holds what a caller asks of the lists. Each `Histories` has a row for each list.

    Attributes:
        candidates: A mask of the only items to list.
        denied: The items that a list also leaves out.
        keep_seen: If it is `None`, the lists' own setting decides.
        only_again: Whether a list holds only items that its user has.
        allowed: The only items that a list may hold.
        basket: The items that follow those which the user has in the log.
        boost: It makes the lists, by asking for others without it.
    """

    k: int
    candidates: np.ndarray | None = None
    denied: Histories | None = None
    keep_seen: bool | None = None
    only_again: bool = False
    allowed: Histories | None = None
    basket: Histories | None = None
    boost: 'Callable[[Lists, np.ndarray, Request], Ranked] | None' = None

    def take(self, lists: np.ndarray) -> 'Request':
        """Returns the request for some of the lists."""
        fields: list[Any] = [
            x.take(lists) if isinstance(x, Histories) else x for x in self
        ]
        return Request(*fields)


class Group(NamedTuple):
    """Holds the places of some users among others, and the query that asks for them."""

    at: np.ndarray
    query: Query


@dataclass(frozen=True)
class Lists:
    """A user with a training pair is asked of the model. Any other user's known items
    are folded in, and a user without any gets the most popular items. An index from the
    number of users on stands for an unknown user.

    Attributes:
        popular: It scores for a user without any item.
        keep_seen: Whether a list may hold the items that its user has.
        known: Each user's items.
        trained: The rows of each user that the model has learned.
        barred: The items that each user is never offered.
        is_trained: A mask of the users that the model has learned anything about.
        listable: A mask of the items that the model knows anything about. It ends with
            the model's items, after which the log may have more.
        events: Each user's rows with their ages, if the model reads those.
        reading: If there is one, it weighs the rows, and every user is folded in.
        seen: The items that are no longer new to each user, if not all that are known.
        has_later_rows: Whether a trained user's `events` go on after their training.
    """

    #: A subclass with the rules of an earlier format has its number here.
    format: ClassVar[int | None] = None

    scorer: Scorer
    popular: Shared
    keep_seen: bool
    known: Histories
    trained: Lazy[Histories]
    barred: Histories
    is_trained: np.ndarray
    listable: np.ndarray
    events: Histories | None = None
    reading: Reading | None = None
    seen: Histories | None = None
    has_later_rows: bool = False

    def asked(self, question: Question) -> 'Lists':
        """Returns the lists that answer a question."""
        scorer = self.scorer.asked(question)
        return self if scorer is self.scorer else replace(self, scorer=scorer)

    def rank(self, users: np.ndarray, request: Request) -> Ranked:
        """Returns a list for each user."""
        if request.boost is not None:
            return request.boost(self, users, request._replace(boost=None))
        k, mask = request.k, self.allowed(request.candidates)
        barred = self.exclusions(users, request)
        if request.only_again or request.allowed is not None:
            own = self._own_candidates(users, request, barred, mask)
            return self.ordered(own, self.scores(users, own, request.basket), k)
        score, index = empty_lists(len(users), k)
        for scorer, (at, query) in self._askings(users, request.basket):
            own = barred if len(at) == len(users) else barred.take(at)
            score[at], index[at] = scorer.top(query, k, own, mask)
        return score, index

    def scores(
        self, users: np.ndarray, items: Histories, basket: Histories | None = None
    ) -> np.ndarray:
        """Scores each entry of a row of items for each user, as their list would. An
        item that the model knows nothing of gets -inf."""
        is_known = self.knows(items.item)
        out = np.full(len(is_known), -np.inf, np.float32)
        entries = Histories(items.ptr, np.arange(len(out))).where(is_known)
        items = items.where(is_known)
        for scorer, (at, query) in self._askings(users, basket):
            out[entries.take(at).item] = scorer.at(query, items.take(at))
        return out

    def ordered(self, items: Histories, scores: np.ndarray, k: int) -> Ranked:
        """Makes a list of each row's best entries. A tie goes to the more popular."""
        place = self.popular.ranking.place[items.item.clip(max=self.num_items - 1)]
        ties = np.where(items.item < self.num_items, place, self.num_items)
        return best_entries(Histories(items.ptr, items.item, scores), k, ties)

    def explain(self, user: int, item: int, basket: Histories | None) -> Reasons:
        """Returns the share of the user's items in the score of one."""
        users = np.array([user])
        if basket is None and self.is_asked(users)[0]:
            return self._explained(
                Query(users, resolved(self.trained).take(users)), item
            )
        return self._explained(Query(rows=self.histories(users, basket)), item)

    @staticmethod
    def reported(metrics: dict[str, float]) -> dict[str, float]:
        """Returns those of some metrics that are reported for these lists."""
        return metrics

    @property
    def has_vector(self) -> np.ndarray:
        """Marks the users whose vectors are exported."""
        return self.is_trained

    @property
    def num_items(self) -> int:
        return len(self.listable)

    @property
    def had(self) -> Histories:
        """Returns the items that are no longer new to each user."""
        return self.known if self.seen is None else self.seen

    def knows(self, items: np.ndarray) -> np.ndarray:
        """Marks those of some items that the model knows anything about."""
        is_within = items < self.num_items
        return is_within & self.listable[items.clip(max=self.num_items - 1)]

    def is_asked(self, users: np.ndarray) -> np.ndarray:
        """Marks the users that the model scores by their index."""
        goes_by_index = not (self.scorer.is_sequential or self.reading)
        return self.has_trained(users) & goes_by_index

    def has_trained(self, users: np.ndarray) -> np.ndarray:
        count = len(self.is_trained)
        return self.is_trained[np.minimum(users, count - 1)] & (users < count)

    def has_logits(self, users: np.ndarray, basket: Histories | None) -> np.ndarray:
        """Marks the users whose scores are logarithms of odds. The popular items have
        counts, unless a learned blend has scored them."""
        marks = np.full(len(users), self.scorer.has_logits)
        if not isinstance(self.scorer, Reranker):
            marks[self.groups(users, basket)[2].at] = False
        return marks

    def count_popular(self, users: np.ndarray, basket: Histories | None = None) -> int:
        """Counts the users who get the popular items."""
        users = users[~self.has_trained(users)] if basket is None else users
        if len(users) == 0:
            return 0
        return int((self.histories(users, basket).lengths == 0).sum())

    def histories(
        self, users: np.ndarray, basket: Histories | None = None
    ) -> Histories:
        """Returns what is folded in for these users: their items that the model knows.
        An item of a basket that has no weight has that of an average pair."""
        source = self.known if self.events is None else self.events
        if basket is None:
            is_read = self.scorer.takes_histories
            rows = source.take(np.where(is_read, users, len(source)))
        else:
            rows = source.take(users).then(basket.where(basket.item < self.num_items))
            if not self._reads_repeats():
                rows = rows.distinct()
        rows = rows.where(self.listable[rows.item])
        return rows if self.reading is None else self.reading(rows)

    def allowed(self, candidates: np.ndarray | None) -> np.ndarray | None:
        """Returns a mask of the model's items that may be listed, unless all may."""
        mask = self.listable
        mask = mask if candidates is None else mask & candidates[: len(mask)]
        return None if mask.all() else mask

    def keeps_seen(self, request: Request) -> bool:
        asked = request.keep_seen
        return request.only_again or (self.keep_seen if asked is None else asked)

    def exclusions(self, users: np.ndarray, request: Request) -> Histories:
        """Returns the items that each user's list leaves out."""
        parts = [self.barred.take(users), request.denied]
        if not self.keeps_seen(request):
            parts.append(self.had.take(users))
        if not self._keeps_basket(request):
            parts.append(request.basket)
        rows = Histories.joined([x for x in parts if x is not None])
        return rows.where(rows.item < self.num_items)

    def groups(
        self, users: np.ndarray, basket: Histories | None = None
    ) -> tuple[Group, Group, Group]:
        """Parts some users into those whom the model is asked about by their index, by
        their history, and those who have no item."""
        is_asked = self.is_asked(users) & (basket is None)
        asked, rest = np.flatnonzero(is_asked), np.flatnonzero(~is_asked)
        rows = self.histories(users[rest], basket)
        full, empty = np.flatnonzero(rows.lengths), np.flatnonzero(rows.lengths == 0)
        return (
            Group(asked, self.by_index(users[asked])),
            Group(rest[full], Query(rows=rows.take(full))),
            Group(rest[empty], Query(rows=rows.take(empty))),
        )

    def by_index(self, users: np.ndarray) -> Query:
        """Returns the query for trained users. A blend's members get any later rows, as
        they would if they stood alone."""
        if not (self.has_later_rows and self.events is not None):
            return Query(users)
        rows = self.events.take(users)
        return Query(users, rows.where(self.listable[rows.item]))

    def _explained(self, query: Query, item: int) -> Reasons:
        if query.rows is None or len(query.rows.item) == 0:
            raise InputError('The history is empty: such a user gets popular items')
        return self.scorer.explain(query, item)

    def _keeps_basket(self, request: Request) -> bool:
        """Returns whether a list may hold the items of its given history."""
        return bool(request.keep_seen)

    def _reads_repeats(self) -> bool:
        """Returns whether a repeated item of a given history is read again."""
        return self.scorer.is_sequential or self.events is not None

    def _askings(
        self, users: np.ndarray, basket: Histories | None
    ) -> list[tuple[Scorer, Group]]:
        if basket is None and len(users) and self.is_asked(users).all():
            return [(self.scorer, Group(np.arange(len(users)), self.by_index(users)))]
        scorers = self.scorer, self.scorer, self.popular
        both = zip(scorers, self.groups(users, basket), strict=True)
        return [(scorer, group) for scorer, group in both if len(group.at)]

    def _own_candidates(
        self,
        users: np.ndarray,
        request: Request,
        barred: Histories,
        mask: np.ndarray | None,
    ) -> Histories:
        """Returns the items of the lists that are each limited to their own few."""
        had = self.had.take(users)
        own = had if request.allowed is None else request.allowed
        own = own.where(own.item < self.num_items).rising()
        if request.only_again and request.allowed is not None:
            own = own.where(had.has(own))
        own = own.where(~barred.has(own))
        return own if mask is None else own.where(mask[own.item])
