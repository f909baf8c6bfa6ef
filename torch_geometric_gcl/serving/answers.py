"""The questions that a run and its export answer, in the log's own ids."""

import warnings
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from torch_geometric_gcl._utils.columns import USER
from torch_geometric_gcl._utils.errors import InputError, InputTypeError
from torch_geometric_gcl.scoring.kernels import Ranked, empty_lists
from torch_geometric_gcl.scoring.questions import Question
from torch_geometric_gcl.serving import visits
from torch_geometric_gcl.serving.audiences import audiences
from torch_geometric_gcl.serving.baskets import Basket
from torch_geometric_gcl.serving.boosts import Boosts
from torch_geometric_gcl.serving.catalogue import (
    Boost,
    Ids,
    Where,
    is_collection,
    listed,
)
from torch_geometric_gcl.serving.lines import (
    AudienceMember,
    Columns,
    Recommendation,
    ScoredItem,
    ScoredUser,
    SimilarItem,
    blocks_of,
    columns_of,
    frame_of,
    lines_of,
)
from torch_geometric_gcl.serving.lists import Request
from torch_geometric_gcl.serving.requests import Requests, whole_number
from torch_geometric_gcl.serving.variety import Caps

POPULARITY = '(popularity)'  # The line of an explanation that is due to no item.


class Answers(Requests):
    """Each question is answered in blocks of columns, which a file takes as they are.
    The public methods turn those into lines."""

    def recommend(
        self,
        user: Ids | None = None,
        k: int = 10,
        *,
        history: Any = None,
        allow: Any = None,
        deny: Any = None,
        skip_unknown: bool = False,
        where: Where | None = None,
        keep_seen: bool | None = None,
        unknown_users: str | None = None,
        only: str | None = None,
        at_most: Mapping[str, int] | None = None,
        boost: Boost | None = None,
        question: str | None = None,
        as_frame: bool = False,
    ) -> Any:
        r"""Returns the best items that a user has not yet met, as
        :class:`Recommendation` lines; fewer than :obj:`k` if no more are left. A user
        without a training pair is served from the items that the log has. A user
        without any gets the most popular items, with a warning.

        Args:
            user (str or List[str], optional): One id or several, as in the log.
            k (int, optional): The length of each list. (default: :obj:`10`)
            history (list or dict or DataFrame, optional): The items of one user, oldest
                first, or pairs of an item and its time, to recommend from without
                retraining. The :obj:`user` may then be new, or left out. For a known
                one, they join those in the log. For many users, give a dictionary by
                user, or a table: a data frame, or a list of dictionaries. Its columns
                are read as those of the log were.
            allow (list or dict or DataFrame, optional): The only items to list, in any
                form of :obj:`deny`. (default: all)
            deny (list or dict or DataFrame, optional): Items not to list. For each user
                apart, give a dictionary from users to items, a list of (user, item)
                pairs, or a data frame whose titles are found as in a log.
            skip_unknown (bool, optional): Whether an unknown id is skipped with a
                warning, instead of being an error. (default: :obj:`False`)
            where (dict, optional): By column of the item table, the value or values
                of which a listed item must have one. For numbers, :obj:`"10..20"` is a
                range, and either end may be left out. After a title with a :obj:`!` at
                its end, an item must have none of the values.
            keep_seen (bool, optional): Whether the user's own items may be listed.
                Those of a :obj:`history` may be only if this is given as :obj:`True`.
                (default: as the run was trained)
            unknown_users (str, optional): Whether an unknown user is an :obj:`"error"`,
                or with a warning gets no list (:obj:`"skip"`) or the :obj:`"popular"`
                items. (default: as :obj:`skip_unknown` says)
            only (str, optional): Whether to list only the items that are :obj:`"new"`
                to the user, or only those that they would take :obj:`"again"`.
            at_most (Dict[str, int], optional): By column of the item table, how many
                items of a list may share a value or a tag.
            boost (dict, optional): The factors of some items' odds, by item as in
                :obj:`{"sku-9": 2}`, or by a condition of :obj:`where` as in
                :obj:`{"brand": {"acme": 2}}`.
            question (str, optional): Whether a blend lists for the next
                :obj:`"period"`, the next :obj:`"click"` or the rest of a
                :obj:`"basket"`. (default: the :obj:`history` tells)
            as_frame (bool, optional): Whether to return a pandas data frame, whose ids
                are whole numbers if those of the log were. (default: :obj:`False`)
        """
        if user is None and history is None:
            raise InputError("Give a 'user' (--user) or a 'history' (--history)")
        blocks = self._now()._recommended(
            *(user, k, history, allow, deny, skip_unknown, where, keep_seen),
            *(unknown_users, only, at_most, boost, question),
        )
        return self._result(Recommendation, blocks, as_frame)

    def stream(
        self,
        users: Ids | None = None,
        k: int = 10,
        *,
        allow: Any = None,
        deny: Any = None,
        skip_unknown: bool = False,
        where: Where | None = None,
        keep_seen: bool | None = None,
        unknown_users: str | None = None,
        only: str | None = None,
        at_most: Mapping[str, int] | None = None,
        boost: Boost | None = None,
    ) -> Iterator[Recommendation]:
        r"""Yields the lines of :meth:`recommend`, by default for everyone, in memory
        that does not grow with the number of users."""
        blocks = self._now()._recommended(
            *(users, k, None, allow, deny, skip_unknown, where, keep_seen),
            *(unknown_users, only, at_most, boost),
        )
        return lines_of(Recommendation, blocks)

    def score(
        self,
        pairs: Any,
        *,
        skip_unknown: bool = False,
        unknown_users: str | None = None,
        as_frame: bool = False,
    ) -> Any:
        r"""Scores given pairs as :meth:`recommend` would, and ranks each user's own
        candidates. No pair is left out for being seen. An item that the model knows
        nothing of comes last, with the score :math:`-\infty`.

        Args:
            pairs (list or dict or DataFrame): A list of (user, item) pairs, a
                dictionary from users to items, or a data frame with these two columns.
            skip_unknown (bool, optional): As for :meth:`recommend`.
            unknown_users (str, optional): As for :meth:`recommend`.
            as_frame (bool, optional): As for :meth:`recommend`.
        """
        blocks = self._now()._scored(pairs, skip_unknown, unknown_users)
        return self._result(Recommendation, blocks, as_frame)

    def audience(
        self,
        item: Ids | None,
        k: int = 10,
        *,
        keep_seen: bool | None = None,
        as_frame: bool = False,
    ) -> Any:
        r"""Returns the :obj:`k` users who are likeliest to take an item, among those
        whose list may hold it and who have any item that the model knows. They go by
        their :meth:`score`. A blend with learned weights adds to it the logarithm of
        each user's recent activity.

        Args:
            item (str or List[str] or None): One id, which gives :class:`ScoredUser`
                lines. Several, or :obj:`None` for all, give :class:`AudienceMember`.
            k (int, optional): The number of users. (default: :obj:`10`)
            keep_seen (bool, optional): Whether the users who have the item count.
                (default: as the run was trained)
            as_frame (bool, optional): As for :meth:`recommend`.
        """
        blocks = self._now()._audiences(item, k, keep_seen)
        if _is_one(item):
            return self._result(ScoredUser, (x[2:] for x in blocks), as_frame)
        return self._result(AudienceMember, blocks, as_frame)

    def similar(
        self,
        item: Ids | None,
        k: int = 10,
        *,
        allow: Ids | None = None,
        deny: Ids | None = None,
        where: Where | None = None,
        as_frame: bool = False,
    ) -> Any:
        r"""Returns the other items whose vectors have the largest cosine with that
        of :obj:`item`; for a model that scores histories, those that it scores highest
        for that item alone. One id gives :class:`ScoredItem` lines. Several, or
        :obj:`None` for all, give :class:`SimilarItem`. The other arguments are those of
        :meth:`recommend`."""
        blocks = self._now()._similar(item, k, allow, deny, where)
        if _is_one(item):
            return self._result(ScoredItem, (x[2:] for x in blocks), as_frame)
        return self._result(SimilarItem, blocks, as_frame)

    def explain(
        self,
        item: str,
        user: str | None = None,
        k: int = 5,
        *,
        history: Any = None,
        question: str | None = None,
    ) -> list[ScoredItem]:
        r"""Returns the :obj:`k` items of a user's history that add most to the score
        that :meth:`recommend` gives to :obj:`item`, whose arguments it takes (see
        :meth:`~torch_geometric_gcl.models.RankingModel.contributions`). What a trained
        user's own vector adds to the score is spread evenly over the items. For a blend
        with learned weights, the score that the item has without any of them is a line
        of its own, :obj:`"(popularity)"`."""
        return self._now()._explained(item, user, k, history, question)

    def _result(self, kind: Any, blocks: Iterator[Columns], as_frame: bool) -> Any:
        if not as_frame:
            return [*lines_of(kind, blocks)]
        return frame_of(kind._fields, blocks, self._whole_ids)

    def _explained(
        self, item: str, user: str | None, k: int, history: Any, question: str | None
    ) -> list[ScoredItem]:
        if history is None and user is None:
            raise InputError("Give a 'user' (--user) or a 'history' (--history)")
        names, basket, questions = listed(user), None, [Question.PERIOD]
        asked = visits.checked_question(question, history is not None)
        if history is None:
            self._find('user', names)
        else:
            baskets, questions = self._asking(self._baskets(user, history), asked)
            names, basket = [*baskets], self._with_baskets(Request(1), baskets).basket
        if len(names) != 1 or not _is_one(item):
            raise InputError("'explain' is about one item and one user")
        [at] = self._learned_items(item).tolist()
        lists = self._lists.asked(questions[0])
        reasons = lists.explain(self._user_index(names[0]), at, basket)
        totals: dict[str, float] = {}  # A history may hold an item several times.
        for index, share in zip(reasons.items, reasons.shares.tolist(), strict=True):
            totals[self.items[index]] = totals.get(self.items[index], 0) + share
        lines = [ScoredItem(*entry) for entry in totals.items()]
        if reasons.popularity is not None:
            lines.append(ScoredItem(POPULARITY, float(reasons.popularity)))
        return sorted(lines, key=lambda line: -line.score)[: whole_number('k', k)]

    def _recommended(
        self,
        users: Ids | None,
        k: int = 10,
        history: Any = None,
        allow: Any = None,
        deny: Any = None,
        skip_unknown: bool = False,
        where: Where | None = None,
        keep_seen: bool | None = None,
        unknown_users: str | None = None,
        only: str | None = None,
        at_most: Mapping[str, int] | None = None,
        boost: Boost | None = None,
        question: str | None = None,
        turn: tuple[int, int] = (0, 1),
    ) -> Iterator[Columns]:
        """Checks the arguments of `recommend` at once, and makes lists on demand. With
        a `turn` of (n, m), it makes only block n of every m."""
        baskets = None if history is None else self._baskets(users, history)
        if baskets is None:
            names = self.users if users is None else self._listed(USER, users)
            names, index = self._served(names, unknown_users, skip_unknown)
        else:
            names = [*baskets]
            index = np.array([*map(self._user_index, names)], np.int64)
        options = allow, deny, where, skip_unknown, keep_seen, only
        request, caps = self._request(names, k, *options), self._caps(at_most)
        if boost is not None:
            request = request._replace(boost=Boosts(self._factors(boost, skip_unknown)))
        asked = visits.checked_question(question, baskets is not None)
        lists, questions = self._lists, None
        if baskets is not None:
            baskets, questions = self._asking(baskets, asked)
            request = self._with_baskets(request, baskets, skip_unknown)
            _warn_of_empty(lists.count_popular(index, request.basket), len(names))

        def rank(at: np.ndarray, question: Question) -> Ranked:
            own, asking = lists.asked(question), (index[at], request.take(at))
            return own.rank(*asking) if caps is None else caps.rank(own, *asking)

        def block(at: np.ndarray) -> Columns:
            span = slice(at[0], at[-1] + 1)
            if questions is None:
                return self._item_columns(names[span], rank(at, Question.PERIOD))
            score, found = empty_lists(len(at), request.k)
            for own in dict.fromkeys(questions[span]):
                rows = np.flatnonzero([x is own for x in questions[span]])
                score[rows], found[rows] = rank(at[rows], own)
            return self._item_columns(names[span], (score, found))

        blocks = blocks_of(np.full(len(names), request.k))
        return map(block, islice(blocks, turn[0], None, turn[1]))

    def _asking(
        self, baskets: dict[str, Basket], asked: Question | None
    ) -> tuple[dict[str, Basket], list[Question]]:
        """Returns each history in the form of the question that it asks, and that."""
        learned, questions = self._lists.scorer.questions, []
        for name, basket in baskets.items():
            questions.append(asked or visits.question_of(basket, learned))
            if questions[-1] in learned:
                baskets[name] = visits.as_asked(basket, questions[-1])
        return baskets, questions

    def _scored(
        self, pairs: Any, skip_unknown: bool, unknown_users: str | None
    ) -> Iterator[Columns]:
        alone, by_user = self._sorted_out('pairs', pairs)
        if alone:
            raise InputError(f"'pairs' takes (user, item) pairs (got {alone[0]!r})")
        names, index = self._served([*by_user], unknown_users, skip_unknown)
        items, lists = self._rows(names, by_user, skip_unknown).distinct(), self._lists

        def block(at: np.ndarray) -> Columns:
            own = items.take(at)
            ranked = lists.ordered(own, lists.scores(index[at], own), own.lengths.max())
            return self._item_columns(names[at[0] : at[-1] + 1], ranked)

        return map(block, blocks_of(items.lengths))

    def _audiences(
        self, items: Ids | None, k: int, keep_seen: bool | None
    ) -> Iterator[Columns]:
        found = self._learned_items(items)
        k = min(whole_number('k', k), len(self.users))
        request = self._request([], 1, keep_seen=keep_seen)
        users = np.array(self.users, object)

        def block(at: np.ndarray) -> Columns:
            ranked = audiences(self._lists, users, found[at], request._replace(k=k))
            return columns_of(self._item_ids[found[at]], ranked, users)

        return map(block, blocks_of(np.full(len(found), max(k, 256))))

    def _similar(
        self,
        items: Ids | None,
        k: int,
        allow: Ids | None,
        deny: Ids | None,
        where: Where | None,
    ) -> Iterator[Columns]:
        found = self._learned_items(items)
        request = self._request([], k, allow, deny, where)
        if request.denied is not None or request.allowed is not None:
            raise InputTypeError(
                "'similar' has no user, so 'allow' and 'deny' must be lists of items"
            )
        scorer, mask = self._lists.scorer, self._lists.allowed(request.candidates)

        def block(at: np.ndarray) -> Columns:
            ranked = scorer.similar(found[at], request.k, mask)
            return self._item_columns(self._item_ids[found[at]], ranked)

        return map(block, blocks_of(np.full(len(found), request.k)))

    def _item_columns(self, names: Any, ranked: Ranked) -> Columns:
        return columns_of(np.asarray(names, object), ranked, self._item_ids)

    def _shown(
        self, blocks: Any, titles: list[str], place: int = 2
    ) -> Iterator[Columns]:
        """Adds the cells that the items, which are in the column at a `place`, have
        under some titles of the item table."""
        tables = [np.array([*self._column(title), ''], object) for title in titles]

        def widened(block: Columns) -> Columns:
            index = self._index['item']
            items = [index.get(item, -1) for item in block[place]] if tables else []
            return [*block, *(cells[items] for cells in tables)]

        return map(widened, blocks)

    def _caps(self, at_most: Mapping[str, int] | None) -> Caps | None:
        if not isinstance(at_most, Mapping | None):
            raise InputTypeError(
                f"'at_most' maps columns to counts, as {{'brand': 2}} (got {at_most!r})"
            )
        if not at_most:
            return None
        columns = [self._column(title) for title in at_most]
        return Caps(columns, [whole_number('at_most', x) for x in at_most.values()])


def _is_one(item: Any) -> bool:
    return item is not None and not is_collection(item)


def _warn_of_empty(count: int, total: int) -> None:
    """Says how many histories are served as those of strangers."""
    if count:
        subject = 'The history has' if total == 1 else f'{count:,} histories have'
        warnings.warn(
            f'{subject} no item that the model knows, so these are the most popular '
            'items',
            stacklevel=4,
        )
