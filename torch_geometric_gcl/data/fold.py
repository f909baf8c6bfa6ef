"""A log whose rows are assigned to parts, and the graphs that are views of it."""

import copy
import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.parking import park
from torch_geometric_gcl._utils.sort import stable_argsort
from torch_geometric_gcl.data import splitters
from torch_geometric_gcl.data.clock import Clock
from torch_geometric_gcl.data.config import CutConfig, SplitConfig
from torch_geometric_gcl.data.events import (
    PART,
    PARTS,
    PINNED,
    TEST,
    TRAIN,
    VALID,
    EventLog,
)
from torch_geometric_gcl.data.interactions import (
    EVENT_SESSIONS,
    EVENT_TIMES,
    EVENT_WEIGHTS,
    EVENTS,
)
from torch_geometric_gcl.data.options import check_options
from torch_geometric_gcl.data.people import is_crowding
from torch_geometric_gcl.data.relations import first_of_each, reverses, target_edge_type
from torch_geometric_gcl.data.snapshot import (
    Snapshot,
    among,
    marked,
    of_target_kind,
    one_of_each,
    take_snapshot,
    without_crawlers,
)
from torch_geometric_gcl.data.split import PUBLISHED, SERVED, Split, protocol_of
from torch_geometric_gcl.data.views import View
from torch_geometric_gcl.scoring.questions import Question

COMMON = 0.05  # From this share of the rows on, repeats are worth a remark.


@dataclass(frozen=True, eq=False)
class Fold:
    r"""An event log whose rows are assigned to the parts 0 (train), 1 (valid) and 2
    (test). Each graph is made from the rows up to a part, so that no row after a cut
    can change a list at that cut.

    Attributes:
        log (EventLog): The rows, with their parts.
        config (SplitConfig): The settings, with the :obj:`split` that was chosen.
    """

    default_ratios: ClassVar = {'test': 0.1, 'valid': 0.1}

    log: EventLog
    config: Any
    _snapshots: dict[int, Snapshot] = field(default_factory=dict, repr=False)

    @classmethod
    def cut(cls, log: EventLog, config: CutConfig) -> Self:
        r"""Holds out rows to test on, and then rows to validate on, unless the log
        brings its own."""
        ratios = {x: getattr(config, f'{x}_ratio') for x in cls.default_ratios}
        cuts = [
            name
            for name, ratio in ratios.items()
            if ratio != 0 and PARTS[name] not in log.given_parts and not log.is_cut
        ]
        if config.horizon is not None and config.split not in (None, 'time'):
            raise InputError("'horizon' (--horizon) goes only with a split by time")
        split = config.split or (
            'time' if config.horizon else default_split(log, bool(cuts))
        )
        part, generator = log.part.to(torch.int8, copy=True), torch.Generator()
        generator.manual_seed(config.seed)
        log = replace(log.with_columns(**{PART: part}), is_cut=True)
        if log.is_read:  # Those of a graph are the user's own tensor.
            park(log.pairs)
        fold = cls(log, config.replace(split=split))
        for name, ratio in ratios.items():
            if ratio and PARTS[name] in log.given_parts:
                message = (
                    f"'{name}_ratio' is ignored: the data has its own {name} split"
                )
                warnings.warn(message, stacklevel=2)
            if name not in cuts:
                continue
            if split == 'time' and VALID in log.given_parts:
                if ratio:
                    raise InputError('A test by time cannot precede a valid file')
                continue
            if split == 'leave-one-out' and ratio:
                raise InputError(f"Under leave-one-out, '{name}_ratio' can only be 0")
            held = fold._hold_out(ratio, cls.default_ratios[name], generator)
            if not (held := held & (part == TRAIN) & ~log.flag(PINNED)).any():
                raise InputError(
                    f'No pair is left for the {name} split: each user keeps one for '
                    f"training. Raise '{name}_ratio', or set it to 0"
                )
            before = fold._snapshots.pop(TRAIN)
            if name == 'valid' or not fold.has(VALID):  # These are the same rows.
                fold._snapshots[PARTS[name]] = before
            part[held] = PARTS[name]
        return fold

    def _hold_out(
        self, given: float | None, default: float, rng: torch.Generator
    ) -> Tensor:
        """A ratio that is `given` comes before the horizon."""
        log, config, ratio = self.log, self.config, given or default
        if config.split != 'random':
            log.needed('time', ', or let the order of the rows stand in: --row-order')
        events = self.up_to(TRAIN).events
        rows = of_target_kind(log, events, config)
        if not len(rows):
            raise InputError("No pair is left: lower 'min_rating'")
        if config.horizon is not None and given is None:
            return splitters.by_horizon(log, rows, config.horizon)
        rows = rows if self._keeps_seen else marked(rows, one_of_each(log, rows))
        if config.split == 'time':
            counted = without_crawlers(log, rows, events)
            return splitters.by_time(log, counted if len(counted) else rows, ratio)
        if config.split == 'leave-one-out':
            return splitters.leave_one_out(log, rows, self._order)
        return self._at_random(rows, ratio, rng)

    def _at_random(self, rows: Tensor, ratio: float, rng: torch.Generator) -> Tensor:
        return splitters.at_random(self.log, rows, ratio, rng, self._keeps_seen)

    def _snapshot(self, mask: Tensor) -> Snapshot:
        return take_snapshot(self.log, self._oldest_first(mask), self.config)

    def _oldest_first(self, mask: Tensor) -> Tensor:
        if self.log.time is None:
            rows = torch.from_numpy(np.flatnonzero(mask.numpy()))
        else:
            rows = marked(self._order, mask[self._order])
        park(rows)
        return rows

    def up_to(self, part: int) -> Snapshot:
        r"""Returns what the rows of this part and of the earlier ones say."""
        while part > TRAIN and not self.has(part):
            part -= 1
        if part not in self._snapshots:
            self._snapshots[part] = self._snapshot(self.log.part <= part)
        return self._snapshots[part]

    def has(self, part: int) -> bool:
        return part in self.log.part.numpy()

    def targets(self, part: int) -> Tensor:
        r"""Returns a row for each pair that this part likes, and that a list could have
        offered before it."""
        log, before, events = self.log, self.up_to(part - 1), self.up_to(part).events
        rows = of_target_kind(
            log, marked(events, (log.part == part)[events]), self.config
        )
        if getattr(self.config, 'skip_crawlers', False):
            rows = without_crawlers(log, rows, events)
        rows = rows[one_of_each(log, rows) & ~among(log, rows, before.barred)]
        return rows if self._keeps_seen else rows[~among(log, rows, self.seen(before))]

    def seen(self, snapshot: Snapshot) -> Tensor:
        r"""Returns the rows whose items are no longer new to their users."""
        if getattr(self.config, 'any_event_seen', False):
            return snapshot.events
        return of_target_kind(self.log, snapshot.events, self.config)

    @property
    def last_part(self) -> int:
        r"""The last part that may be learned. The data's own test rows never are."""
        return VALID if TEST in self.log.given_parts else TEST

    @property
    def protocol(self) -> str:
        r"""Which lists are scored. No published protocol cuts by time or bars pairs."""
        has_bars = getattr(self.config, 'min_rating', None) not in (None, 'middle')
        is_own = self.config.split == 'time' or has_bars
        return self.config.protocol or (SERVED if is_own else self._own_protocol)

    @property
    def retests(self) -> bool:
        r"""Whether the test needs a model that has learned the validation rows too."""
        has_test_file = self.last_part < TEST and self._own_protocol == SERVED
        has_test_file &= self.protocol == SERVED  # The papers learn no validation row.
        is_due = self.config.split == 'time' or has_test_file
        return is_due and self.has(VALID) and self._is_scored('test')

    def has_rows_after(self, part: int) -> bool:
        r"""Returns whether a model of the rows up to this part has more left to
        learn."""
        return any(map(self.has, range(part + 1, self.last_part + 1)))

    def view(self, learned: int = TRAIN) -> Split:
        r"""Returns the graphs for a model that learns the rows up to a part."""
        log, learned = self.log, min(learned, self.last_part)
        later = (log.part > learned) & (log.part <= self.last_part)
        view = self._view(self.up_to(learned), later)
        graphs = {'known': view.known(self.up_to(self.last_part))}
        for name, part in PARTS.items():
            if part <= learned or not self._is_scored(name):
                continue
            if not len(rows := self.targets(part)):
                raise InputError(
                    f'No {name} row is a positive whose item is new to its user: '
                    f"change '{name}_ratio', or keep seen items (--keep-seen)"
                )
            # The papers rank a dataset's own validation pairs in the test.
            ranks_valid = self.protocol == PUBLISHED and VALID in log.given_parts
            is_random = self.config.split == 'random'
            before = TRAIN if ranks_valid and is_random else part - 1
            graphs[name] = view.held_out(self.up_to(before), self.up_to(part), rows)
        train = view.train
        train.notes = [*self._notes, *view.notes] or None
        train.keep_seen = self._keeps_seen or None
        train.question = self._question
        if self.protocol != self._own_protocol:
            train.protocol = self.protocol
        return Split(train, **graphs)

    def _view(self, snapshot: Snapshot, later: Tensor) -> View:
        return View(self.log, snapshot, later, self.config)

    def _is_scored(self, name: str) -> bool:
        return self.has(PARTS[name]) and getattr(self.config, f'{name}_ratio') != 0

    @property
    def _keeps_seen(self) -> bool:
        return getattr(self.config, 'keep_seen', False)

    @property
    def _own_protocol(self) -> str:
        return protocol_of(self.log.context)

    @cached_property
    def _question(self) -> str | None:
        """Anonymous visitors have no next period. Their lists are for the next click,
        or for the rest of a basket if most rows of a session share one time. Sessions
        of one item show neither."""
        log = self.log
        is_anonymous = getattr(log.context, 'is_anonymous', False)
        if not is_anonymous or log.time is None or self.config.split != 'time':
            return None
        rows = self.up_to(TRAIN).events
        user, item = log.pairs[:, rows]
        time, first = log.time[rows], first_of_each(user)
        if item.equal(item[first]):
            return None
        is_later = first != torch.arange(len(rows))
        has_clicks = 2 * (time != time[first]).sum() > is_later.sum()
        return str(Question.CLICK if has_clicks else Question.BASKET)

    @cached_property
    def _order(self) -> Tensor:
        order = stable_argsort(self.log.needed('time'))
        park(order)
        return order

    @cached_property
    def _notes(self) -> list[str]:
        """Says what was made of the rows, and warns of those that look wrong."""
        log, whole = self.log, self.up_to(self.last_part)
        notes = [
            *getattr(log.context, 'notes', ()),
            *whole.notes,
            *self._repeat_notes(),
        ]
        for name, part in PARTS.items():
            rows = (log.part == part).nonzero().view(-1)
            if part in log.given_parts and not self._keeps_seen:
                if count := int(
                    among(log, rows, self.seen(self.up_to(part - 1))).sum()
                ):
                    warnings.warn(
                        f'{count:,} {name} pair(s) are in an earlier split too, and '
                        'count only there',
                        stacklevel=2,
                    )
            elif len(rows) and self.config.split == 'time' and log.time is not None:
                start = log.clock.spell(log.time[rows].min().item())
                notes.append(f'The {name} rows are those from {start} on')
        return notes + self._notes_on_strays()

    def _notes_on_strays(self) -> list[str]:
        """Names the users who crowd the log, and warns of rows in the future."""
        log, events = self.log, self.up_to(self.last_part).events
        notes: list[str] = []
        if log.time is None or log.clock is Clock.ROW_ORDER:
            return notes
        users = log.pairs[0].index_select(0, events)
        crowding = users[is_crowding(users)]
        if len(crowding):
            name = log.ids(0)[int(crowding.mode().values)]
            fate = 'count as fewer'
            if getattr(self.config, 'skip_crawlers', False):
                fate = 'are served, but not learned from (--no-skip-crawlers)'
            notes.append(
                f'{len(crowding.unique()):,} user(s), such as {name[:100]!r}, have far '
                f'more rows in one period than any other, and {fate}'
            )
        future_from = log.schema.future_from or log.clock.future_from(log.time)
        rows = (log.time.double() >= future_from).nonzero()
        if len(rows):
            user, item = (log.ids(n)[log.pairs[n, rows[0]]] for n in (0, 1))
            warnings.warn(
                f'{len(rows):,} row(s) are dated in the future, and count as no newer '
                f'than the latest real one. The first is {user[:100]!r}, '
                f'{item[:100]!r} at {log.clock.spell(log.time[rows[0]].item())}',
                stacklevel=2,
            )
        return notes

    def _repeat_notes(self) -> list[str]:
        whole = self.up_to(self.last_part)
        if not (count := len(whole.events) - len(whole.rows)):
            return []
        if self.config.repeats == 'error':
            raise InputError(
                f"{count:,} row(s) repeat a pair, and 'repeats' is 'error'"
            )
        share = count / len(whole.events)
        note = f'{count:,} row(s), or {share:.0%} of the positives, repeat a pair'
        if share >= COMMON and not self._keeps_seen:
            note += '. Lists hold only new items: to offer repeats, pass --keep-seen'
        return [note]


@dataclass(frozen=True, eq=False)
class GivenFold:
    r"""Graphs that are split already, in the place of a :class:`Fold`.

    Attributes:
        views (Dict[int, Split]): The graphs, by the last part that they train on.
        log (EventLog, optional): The rows behind them, if those are known.
    """

    views: dict[int, Split]
    log: EventLog | None = None

    @property
    def retests(self) -> bool:
        return VALID in self.views

    @property
    def has_labels(self) -> bool:
        r"""Whether it trains on labels, which the graph of known pairs lacks."""
        train = self.views[TRAIN].train
        return 'edge_label' in train[target_edge_type(train)]

    def has_rows_after(self, part: int) -> bool:
        train, *_, known = self.view(part)
        if known is None or self.has_labels:
            return False
        key = target_edge_type(train)
        return known[key].num_edges > train[key].num_edges

    def view(self, learned: int = TRAIN) -> Split:
        r"""Returns the given graphs, or else trains on the pairs that they know."""
        if learned in self.views:
            return self.views[learned]
        train, _, test, known = self.views[TRAIN]
        key, train = target_edge_type(train), copy.copy(train)
        source: HeteroData = test if learned == VALID else known
        has_time = 'time' in train[key]
        mirrors = reverses(train, key)
        for relation in (*mirrors, key):
            del train[relation]
        store, train.target_edge_type = train[key], key
        store.edge_index = source[key].edge_index
        store.edge_weight = source[key].get('edge_weight')
        for name in (EVENTS, EVENT_TIMES, EVENT_WEIGHTS, EVENT_SESSIONS, 'time'):
            store[name] = source[key].get(name)
        if has_time and 'time' not in store:  # Its pairs are listed oldest first.
            store.time, train.clock = torch.arange(store.num_edges), str(Clock.NUMBER)
        for relation in mirrors:
            train[relation].edge_index = store.edge_index.flip(0)
        return Split(train, None, test if learned == VALID else None, known)


def default_split(log: EventLog, cuts: bool) -> str:
    """Chooses to split by time, wherever the log has times that can be cut."""
    if cuts and (cause := getattr(log.context, 'unread', {}).get('time')):
        raise InputError(f"{cause}. To split without the times, pass '--split random'")
    if log.time is not None and getattr(log.context, 'is_anonymous', False):
        return 'time'
    if (time := log.time) is None or protocol_of(log.context) == PUBLISHED:
        return 'random'
    if log.clock is Clock.ROW_ORDER:  # A file that is sorted by user orders no two.
        user = log.pairs[0, log.part == TRAIN]
        is_grouped = len(user.unique_consecutive()) == len(user.unique())
        return 'leave-one-out' if is_grouped else 'time'
    return 'time' if ((time > time.min()) & (time < time.max())).any() else 'random'


def split_edges(data: HeteroData, **settings: Any) -> Split:
    r"""Holds out pairs to test on, and then pairs to validate on, unless :obj:`data`
    brings its own (:obj:`edge_label_index` to test, :obj:`valid_edge_label_index` to
    validate). Each edge is a row of a log, and a pair may repeat.

    Held-out pairs leave the reverse relation too. Edges marked in a :obj:`train_mask`
    are never held out. Each graph's :obj:`edge_weight` has a mean of 1.

    Args:
        data (HeteroData): The graph. It is left intact, and its nodes keep their
            numbers, unless :obj:`k_core` or :obj:`reorder` is set.
        **settings (optional): The keywords of :class:`SplitConfig`. Unlike in a run,
            :obj:`split` is :obj:`"random"` and :obj:`min_rating` is :obj:`None` unless
            you give them.
    """
    config = SplitConfig(split='random', min_rating=None).replace(**settings)
    log = EventLog.from_graph(data, config.edge_type)
    check_options(log, settings)
    return Fold.cut(log, config).view().to(data[log.edge_type].edge_index.device)
