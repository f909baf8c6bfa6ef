"""The one way to ask a model: a query goes in, and lists or scores come out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, is_dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np

from torch_geometric_gcl.scoring.histories import Histories, padded
from torch_geometric_gcl.scoring.kernels import (
    Array,
    Kernels,
    Order,
    Ranked,
    as_numpy,
    empty_lists,
    joined,
)
from torch_geometric_gcl.scoring.questions import Question

T = TypeVar('T')
Lazy: TypeAlias = T | Callable[[], T]  # What few questions need is made when one does.

PAIRS = 256  # A block of users holds about so many given pairs for each.
MOST_OMISSIONS = 256  # An explanation leaves out only so many of the latest items.


@dataclass(frozen=True, eq=False)
class Query:
    """Holds a batch of trained users by their index, or of histories. With both, the
    histories take the place of what those users had in training."""

    users: np.ndarray | None = None
    rows: Histories | None = None

    def __len__(self) -> int:
        return len(self.histories if self.users is None else self.users)

    @property
    def histories(self) -> Histories:
        assert self.rows is not None
        return self.rows

    def take(self, at: np.ndarray) -> 'Query':
        users = None if self.users is None else self.users[at]
        return Query(users, None if self.rows is None else self.rows.take(at))


class Reasons(NamedTuple):
    """Holds the share of some items in a score. An item may come more than once. What
    is due to `popularity` is named apart, unless the shares bear it."""

    items: np.ndarray
    shares: np.ndarray
    popularity: float | None = None


class Scores(ABC):
    """Stands for the scores of all items for a block of users. Only a model that is
    dense by nature holds them."""

    @abstractmethod
    def top(self, k: int, barred: Histories, mask: np.ndarray | None) -> Ranked:
        """Finds each user's best items, outside their `barred` row and in a mask."""

    @abstractmethod
    def at(self, items: np.ndarray) -> Array:
        """Returns each user's scores (B, K) of their own row of items."""

    @abstractmethod
    def dense(self) -> Array:
        """Returns all scores (B, I)."""

    def span(self, is_exact: bool) -> tuple[Array, Array]:
        """Returns each user's mean score and their top one (B, 1). Unless it must be
        exact, the top may be a rough guess that takes no search."""
        raise NotImplementedError

    def demand(self, items: np.ndarray) -> Array:
        """Does what `at` does, with scores by which different users can be compared."""
        return self.at(items)


@dataclass(frozen=True, eq=False, kw_only=True)
class Scorer(ABC):
    """Holds what a fitted model scores by. It stays valid while that model's weights
    stay as they are.

    Attributes:
        kind: Its name in an export. A scorer that needs torch has none.
        num_nominees: In a blend, each of its signals names so many candidates.
        has_logits: Whether a score is the logarithm of odds, and not a count.
        name: The model's name, for messages.
        order: The items in the order of a tie.
        known: If given, the items outside this mask score 0.
    """

    kind: ClassVar[str | None] = None
    num_nominees: ClassVar[int] = 80
    has_logits: ClassVar[bool] = True

    kernels: Kernels
    name: str
    order: np.ndarray
    known: np.ndarray | None = None

    @abstractmethod
    def __call__(self, query: Query) -> Scores:
        """Scores one block of users."""

    @abstractmethod
    def contributions(self, history: Histories, item: int) -> np.ndarray:
        """Returns what each entry of one history adds to an item's score."""

    @property
    def takes_histories(self) -> bool:
        """Whether it can score a user who is known only by some items."""
        return True

    @property
    def is_sequential(self) -> bool:
        """Whether it reads every history in order, with its repeats."""
        return False

    @property
    def reads_events(self) -> bool:
        """Whether it takes every row of a history, with its age."""
        return False

    @property
    def knows_users(self) -> bool:
        """Whether a trained user's score has a part that their items do not give."""
        return False

    @property
    def questions(self) -> Sequence[Question]:
        """The questions about visits that it has learned to answer."""
        return ()

    def asked(self, question: Question) -> 'Scorer':
        """Returns the scorer for a question. Most have one answer to all."""
        return self

    @property
    def needs_torch(self) -> bool:
        """Whether it calls the model, and so can neither be saved nor take threads."""
        return self.kind is None

    @property
    def block(self) -> int:
        """The number of users that it scores at a time."""
        return self.kernels.block

    @property
    def most_users(self) -> int:
        """The largest block, for questions about few items."""
        return 16 * self.kernels.block

    @property
    def longest_row(self) -> int:
        """If it is sparse, the most items that a history of one gives any score. For
        any other scorer it is 0."""
        return 0

    @property
    def num_items(self) -> int:
        return len(self.order)

    @cached_property
    def ties(self) -> Order:
        return Order.of(self.order)

    def top(
        self, query: Query, k: int, barred: Histories, mask: np.ndarray | None
    ) -> Ranked:
        """Does what `Scores.top` does, for any number of users."""
        if 0 < len(query) <= self.block:
            return self(query).top(k, barred, mask)

        def top(at: np.ndarray) -> Ranked:
            return self(query.take(at)).top(k, barred.take(at), mask)

        return self._lists(top, len(query), k)

    def at(self, query: Query, items: Histories) -> np.ndarray:
        """Scores each entry of a row of items for each user."""
        out, lengths = np.empty(len(items.item), np.float32), items.lengths

        def fill(at: np.ndarray) -> None:
            wanted = items.take(at).padded()
            scores = as_numpy(self(query.take(at)).at(wanted.clip(min=0)))
            entry = items.ptr[at, None] + np.arange(wanted.shape[1])
            out[entry[wanted >= 0]] = scores[wanted >= 0]

        # Rows of like length share a block, so that little of it is padding.
        widths = 2 ** np.ceil(np.log2(lengths.clip(min=1))).astype(int)
        for width in np.unique(widths[lengths > 0]):
            users = np.flatnonzero((widths == width) & (lengths > 0))
            self.in_blocks(fill, users, self.block_for(width))
        return out

    def dense(self, query: Query) -> Array:
        """Returns the scores of all items, for a few users."""
        return self(query).dense()

    def similar(self, items: np.ndarray, k: int, mask: np.ndarray | None) -> Ranked:
        """Lists the other items that are most like each of some."""
        alone = Histories.singles(items)
        return self.top(Query(rows=alone), k, alone, mask)

    def explain(self, query: Query, item: int) -> Reasons:
        """Explains the score of one user, whose `rows` are given. What a trained user's
        own vector adds is spread evenly."""
        shares = self.contributions(query.histories, item)
        if query.users is not None and self.knows_users:
            [score] = self.at(Query(query.users), Histories.singles(np.array([item])))
            shares = summing_to(score, shares)
        return Reasons(query.histories.item, shares)

    def popularity_of(self, item: int) -> float:
        """Returns the part of an item's score that is the same for all users."""
        return 0.0

    def grown(self, size: int) -> Self:
        """Returns a scorer for so many items, of which the further ones score 0."""
        if size == self.num_items:
            return self
        order = np.append(self.order, np.arange(self.num_items, size)).astype(np.int32)
        known = None if self.known is None else padded(self.known, size, False)
        changes: dict[str, Any] = {'order': order, 'known': known} | self._grown(size)
        return replace(self, **changes)

    def _grown(self, size: int) -> dict[str, Any]:
        """Returns the further fields that `grown` changes."""
        raise NotImplementedError

    def block_for(self, width: int) -> int:
        """Returns how many users are scored at a time, each on `width` items."""
        return int(np.clip(self.kernels.block * PAIRS // width, 1, self.most_users))

    def in_blocks(
        self, work: Callable[[np.ndarray], T], users: np.ndarray, size: int
    ) -> list[T]:
        """Calls `work` on each block of some users. The first block fills the caches,
        and the others may then take several threads."""
        first, *others = (users[n : n + size] for n in range(0, len(users), size))
        result = work(first)
        threads = 1 if self.needs_torch else self.kernels.num_threads()
        if threads == 1 or len(others) < 2:
            return [result, *map(work, others)]
        with ThreadPoolExecutor(threads) as pool:
            return [result, *pool.map(work, others)]

    def _lists(self, top: Callable[[np.ndarray], Ranked], count: int, k: int) -> Ranked:
        if count == 0:
            return empty_lists(0, k)
        return joined(self.in_blocks(top, np.arange(count), self.block))


@dataclass(frozen=True, eq=False, kw_only=True)
class HistoryScorer(Scorer):
    """Scores a trained user by their items, as it does anyone else.

    Attributes:
        trained: The weighted items of each trained user.
    """

    trained: Lazy[Histories]

    def rows_of(self, query: Query) -> Histories:
        if query.rows is None and query.users is not None:
            return self._trained.take(query.users)
        return query.histories

    def contributions(self, history: Histories, item: int) -> np.ndarray:
        """Returns what each item scores alone, since a history scores their sum."""
        alone = Histories.singles(history.item, history.weights)
        wanted = Histories.singles(np.full(len(alone), item))
        return self.at(Query(rows=alone), wanted)

    @cached_property
    def _trained(self) -> Histories:
        return resolved(self.trained)


def resolved(value: Any) -> Any:
    is_lazy = callable(value) and not is_dataclass(value)
    return value() if is_lazy else value


def summing_to(score: float, shares: np.ndarray) -> np.ndarray:
    """Spreads evenly what the `shares` lack of the `score`."""
    return shares + (score - shares.sum()) / len(shares)


def drops_by_omission(
    scorer: Scorer, history: Histories, item: int, group: Sequence[int] | np.ndarray
) -> tuple[float, np.ndarray]:
    """Returns an item's score for one history, and how far it drops without each group
    of entries. The groups are numbered from 0. Only the latest are left out, so that
    the time is linear in a long history."""
    group = np.asarray(group)
    latest = np.array([*dict.fromkeys(group[::-1].tolist())][:MOST_OMISSIONS], int)
    lacking = np.append(-1, latest)
    copies = history.take(np.zeros_like(lacking))
    rows = copies.where((group != lacking[:, None]).ravel())
    wanted = Histories.singles(np.full(len(rows), item))
    scores = scorer.at(Query(rows=rows), wanted)
    drops = np.zeros(group.max(initial=-1) + 1, np.float32)
    drops[latest] = scores[0] - scores[1:]
    return scores[0], drops
