import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.config import Config, Relation
from torch_geometric_gcl._utils.memory import check_fits
from torch_geometric_gcl._utils.parking import drop_pages
from torch_geometric_gcl._utils.ranks import ALONE, Ranks
from torch_geometric_gcl.data import (
    CutConfig,
    EventLog,
    Fold,
    Split,
    SplitConfig,
    target_edge_type,
)
from torch_geometric_gcl.data.cases import Cases, question_of
from torch_geometric_gcl.data.fold import GivenFold
from torch_geometric_gcl.data.frozen import once
from torch_geometric_gcl.data.link_split import split_of_likes
from torch_geometric_gcl.data.read import interaction_log
from torch_geometric_gcl.data.relations import distinct_pairs, pair_keys
from torch_geometric_gcl.data.split import PROTOCOLS, SERVED, protocol_of
from torch_geometric_gcl.metrics import group_recall, ranking_metrics, user_recall
from torch_geometric_gcl.metrics.ranking import NAMES, PER_USER, margins, user_metrics
from torch_geometric_gcl.scoring.questions import Question
from torch_geometric_gcl.serving.lists import Lists, Request
from torch_geometric_gcl.tasks import visits
from torch_geometric_gcl.tasks.kept_lists import KeptLists
from torch_geometric_gcl.tasks.lists import SplitLists
from torch_geometric_gcl.tasks.own_module import OwnVectors
from torch_geometric_gcl.tasks.protocols import RankingModule
from torch_geometric_gcl.tasks.published import as_published
from torch_geometric_gcl.tasks.user_sample import of_sample

Transform = Callable[[HeteroData], HeteroData]
BYTES_PER_PLACE = 32  # A list that is scored needs its items, and their sorted copies.


class Batches(Protocol):
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[HeteroData]: ...


class Transformed:
    def __init__(self, batches: Batches, transform: Transform) -> None:
        self._batches, self._transform = batches, transform

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[HeteroData]:
        return map(self._transform, self._batches)


class TaskConfig(Config):
    r"""The keywords of every :class:`Task`."""

    edge_type: Relation | None = None
    """The relation from users to items. By default it is inferred."""
    batch_size: PositiveInt | None = None
    """The rows of a step: 2,048, or on a small log a sixteenth of them."""
    cutoffs: Sequence[int] = (10, 20)
    """The lengths of the lists that are scored."""
    monitor: str | None = None
    """The metric that chooses the epoch. Each task has its own default."""
    scored_users: PositiveInt | None = None
    """The metrics go by a fixed sample of so many users. On a log of your own, a run
    takes 20,000."""


class Task(ABC):
    r"""What a model is trained for: its batches, and the metrics of its lists. The
    trainer asks the task, and so never asks which model it has.

    Held-out pairs whose user or item has no training pair stay in the metrics.

    Args:
        split (Split): The graphs, from :meth:`make_split`,
            :func:`~torch_geometric_gcl.data.split_edges` or
            :class:`~torch_geometric.transforms.RandomLinkSplit`.
        **settings (optional): The keywords of the task's :obj:`Config`.

    Attributes:
        name (str): Which form of :class:`~torch_geometric_gcl.datasets.Demo` it takes.
        graph (HeteroData): The graph to build a model on.
        question (str): What its lists are for: the next :obj:`"period"`, or in a log of
            anonymous visits the next :obj:`"click"` or the rest of a :obj:`"basket"`.
        monitor (str): The validation metric that chooses the epoch.
        maximize (bool): Whether more of it is better.
        target (str): What is held out. Tasks that agree in this can share a split.
        is_sequential (bool): Whether its models read each history in order.
        is_sampled (bool): Whether its batches are subgraphs.
        takes_warm_start (bool): Whether its models can start from an earlier run.
        takes_graph (bool): Whether it needs the graph of a table, and not its rows.
        takes_weights (bool): Whether it learns from the edges' :obj:`edge_weight`.
        unused (Tuple[str, ...]): Those of its keywords that have no effect.
    """

    name: ClassVar[str]
    Config: ClassVar[type[TaskConfig]] = TaskConfig
    SplitConfig: ClassVar[type[CutConfig]] = SplitConfig
    read: ClassVar[Any] = staticmethod(interaction_log)
    target, maximize, takes_warm_start = 'items', True, True
    is_sequential = is_sampled = takes_graph = takes_weights = False
    unused: ClassVar[tuple[str, ...]] = ()
    _monitored = 'recall@{k}'
    _pointwise: tuple[str, ...] = ()  # A subclass may have these further metrics.
    _ranked: tuple[str, ...] = NAMES
    _ranks = ALONE  # An evaluation is shared out among these.

    def __init__(self, split: Split, **settings: Any) -> None:
        self.config = self.Config(**settings)
        is_ours = isinstance(split, Split)
        self.split = split if is_ours else self.of_graphs(split, self.config.edge_type)
        self.graph = self.split.train
        self.edge_type = target_edge_type(self.graph, self.config.edge_type)
        self.user_type, _, self.item_type = self.edge_type
        self.cutoffs = check.counts('cutoffs', self.config.cutoffs)
        names = [f'{name}@{k}' for k in self.cutoffs for name in self._ranked]
        monitor = self.config.monitor or self._monitored.format(k=self.cutoffs[-1])
        self.monitor = check.choice('monitor', monitor, [*self._pointwise, *names])
        self.lists = SplitLists(self.split, self.edge_type, self.is_sequential)
        self.num_users, self.num_items = self.lists.size
        self.num_pairs = int(self.lists.user_count.sum())
        self.lists.described = self._described()
        self.kept_lists = KeptLists()
        self.question, self._asking = question_of(self.split.train), dict[str, Self]()
        self.batch_size = self.config.batch_size or self._usual_batch_size()

    @classmethod
    def events(cls, data: HeteroData, config: CutConfig) -> EventLog:
        r"""Returns the rows of a graph that this task learns from."""
        return EventLog.from_graph(data, config.edge_type)

    @classmethod
    def of_graphs(cls, graphs: Sequence, edge_type: Relation | None) -> Split:
        r"""Returns the split of some graphs that PyG may have made."""
        if cls.target in ('ratings', 'clicks'):
            return Split(*graphs)
        return split_of_likes(graphs, edge_type)

    @classmethod
    def cut(cls, log: EventLog, config: Any) -> Fold | GivenFold:
        r"""Assigns the rows to parts, by the kind of target that this task has."""
        return Fold.cut(log, config)

    @classmethod
    def make_split(cls, data: HeteroData, **settings: Any) -> Split:
        r"""Splits a graph as the papers on this task do, with the keywords of the
        task's :obj:`SplitConfig`."""
        usual = {'split': 'leave-one-out' if cls.is_sequential else 'random'}
        config = cls.SplitConfig.of(usual | {'min_rating': None}).replace(**settings)
        split = cls.cut(cls.events(data, config), config).view()
        return split.to(data[target_edge_type(split.train)].edge_index.device)

    def batches(
        self,
        device: torch.device,
        model: RankingModule | None = None,
        select: Transform | None = None,
    ) -> Batches:
        r"""Returns the training batches; each pass over them is an epoch. Some
        negatives depend on the :obj:`model`. :obj:`select` is applied to each batch's
        rows, before any subgraph is sampled around them."""
        batches = self._loader(device, model)
        return batches if select is None else Transformed(batches, select)

    @abstractmethod
    def _loader(self, device: torch.device, model: RankingModule | None) -> Batches: ...

    def evaluate(self, model: Any, part: str = 'test') -> dict[str, float]:
        r"""Returns the metrics of :obj:`"valid"` or :obj:`"test"` by name, or none if
        the split lacks that part. In place of a model of the zoo's form, it takes the
        vectors of users and items, or any module that returns them for the training
        graph."""
        if check.choice('part', part, ('valid', 'test')) not in self.targets:
            return {}
        if not hasattr(model, 'scorer'):
            model = OwnVectors.of(model, self.split.train, self.edge_type)
        return self._evaluate(model, part, self.scored(self.targets[part]))

    def scored(self, pairs: Tensor) -> Tensor:
        r"""Returns those of some held-out pairs that the metrics go by."""
        return pairs[:, of_sample(pairs, self.config.scored_users)]

    def report(self, model: RankingModule, part: str) -> dict[str, float]:
        r"""Returns what :meth:`evaluate` does. Where lists keep seen items, it adds the
        main metrics of the lists that hold only :obj:`new` items, and of those that
        hold only items to take :obj:`again`, each on the targets of its kind. For a
        blend, it adds the :meth:`summary` of each further question that it has learned.
        """
        metrics = self.evaluate(model, part)
        if metrics and self.target == 'items':
            metrics |= self.by_novelty(model, part, self.scored(self.targets[part]))
            for question in model.scorer().questions:
                if question is not self.question:
                    metrics |= self.asking(question).summary(model, part)
        return metrics

    def asking(self, question: Question) -> Self:
        r"""Returns the task whose held-out parts are the cases of a question about
        visits. Each case takes the place of a user."""
        if question not in self._asking:
            found = visits.cases_in(self.split, self.edge_type, question)
            task = self.with_cases(
                {k: x.earliest(visits.EARLIEST) for k, x in found.items()}
            )
            task.question, task._asking = question, {}
            task.config = self.config.replace(scored_users=visits.SAMPLE)
            self._asking[question] = task
        self._asking[question]._ranks = self._ranks
        return self._asking[question]

    def with_cases(self, cases: dict[str, Cases]) -> Self:
        r"""Returns the task whose held-out parts have these cases."""
        task = copy.copy(self)
        task.cases, task.kept_lists = cases, KeptLists()
        for name in ('targets', '_valid_sample'):
            vars(task).pop(name, None)
        return task

    def with_cutoffs(self, cutoffs: Iterable[int]) -> Self:
        r"""Returns the task that scores lists of these lengths."""
        task = copy.copy(self)
        task.cutoffs = check.counts('cutoffs', sorted(cutoffs))
        task.kept_lists = KeptLists()
        return task

    def summary(self, model: RankingModule, part: str) -> dict[str, float]:
        r"""Returns the main metrics of a question about visits, with its name before
        each."""
        if part not in self.targets:
            return {}
        pairs = self.scored(self.targets[part])
        _, ranked, targets = self.ranked_lists(model, part, pairs)
        names = 'recall', 'ndcg', visits.THIRD_METRIC[self.question]
        return self._main_metrics(self.question, ranked, targets, names)

    def by_novelty(
        self, model: RankingModule, part: str, pairs: Tensor
    ) -> dict[str, float]:
        r"""Returns what :meth:`report` adds, for any pairs."""
        if not self.lists.keep_seen or self.protocol != SERVED or part in self.cases:
            return {}
        lists, k = self.lists.of(model, part), max(self.cutoffs)
        metrics: dict[str, float] = {}

        def items_for(request: Request, users: np.ndarray) -> np.ndarray:
            return lists.rank(users, request)[1]

        is_again = torch.from_numpy(lists.had.has_keys(pair_keys(pairs).numpy()))
        is_again = self._ranks.sum(is_again.int()) > 0
        for name, own, request in (
            ('new', pairs[:, ~is_again], Request(k, keep_seen=False)),
            ('again', pairs[:, is_again], Request(k, only_again=True)),
        ):
            users, row = own[0].unique(return_inverse=True)
            if len(users):
                ranked = self._in_turns(users, partial(items_for, request))
                metrics |= self._main_metrics(name, ranked, torch.stack([row, own[1]]))
        return lists.reported(metrics)

    def validate(self, model: RankingModule) -> dict[str, float]:
        r"""Returns the metrics that choose an epoch."""
        return self.evaluate(model, 'valid')

    def validation_score(self, model: RankingModule) -> float:
        r"""Returns the :obj:`monitor` of :meth:`validate` alone."""
        return self.validate(model)[self.monitor]

    def score_lists(
        self,
        model: RankingModule,
        part: str,
        pairs: Tensor,
        candidates: Tensor | None = None,
    ) -> dict[str, float]:
        r"""Scores the lists at a part, or for :obj:`"known"` those that are served, on
        any pairs. Where some users are cold, each group is also scored apart."""
        lists = self.ranked_lists(model, part, pairs, candidates)
        return self.score_ranked(*lists, part, candidates)

    def score_ranked(
        self,
        users: Tensor,
        ranked: Tensor,
        targets: Tensor,
        part: str,
        candidates: Tensor | None = None,
    ) -> dict[str, float]:
        r"""Does the same for lists that are made already, as by
        :meth:`ranked_lists`."""
        metrics = self._metrics(ranked, targets, self.cutoffs)
        metrics |= self.lists.kind.reported(margins(ranked, targets, self.cutoffs[-1]))
        if candidates is not None:
            for k in self.cutoffs:
                metrics[f'coverage@{k}'] *= self.num_items / int(candidates.sum())
        cold = (self._activity(users, part) == 0)[targets[0]]
        if candidates is None and cold.any():
            for group, chosen in (('warm_user', ~cold), ('cold_user', cold)):
                metrics |= self._main_metrics(group, ranked, targets[:, chosen])
        return metrics

    def breakdown(self, model: RankingModule, part: str) -> dict[str, float]:
        r"""Returns recall at the last cutoff by the popularity of the items and the
        activity of the users (see :func:`~torch_geometric_gcl.metrics.group_recall`).
        """
        if check.choice('part', part, ('valid', 'test')) not in self.targets:
            return {}
        pairs = self.scored(self.targets[part])
        users, ranked, targets = self.ranked_lists(model, part, pairs)
        counts = self._activity(users, part), self.lists.item_count
        return group_recall(ranked, targets, *counts, self.cutoffs[-1])

    def user_scores(
        self, model: RankingModule, part: str
    ) -> tuple[str, Tensor, Tensor]:
        r"""Returns the name of a metric, the users with a target, and each one's
        value."""
        return self._user_recall(model, part, self.targets[part])

    def tested_scores(
        self, model: RankingModule, part: str, metrics: Sequence[str]
    ) -> list[tuple[str, Tensor, Tensor]]:
        r"""Returns such scores as :meth:`user_scores` does, for each of these metrics
        that is a mean over all users' lists; or if there is none, for its own."""
        parted = (name.partition('@') for name in metrics)
        if not (wanted := [(x, k) for x, _, k in parted if x in PER_USER]):
            return [self.user_scores(model, part)]
        users, ranked, targets = self.ranked_lists(model, part, self.targets[part])
        return [
            (f'{x}@{k}', users, user_metrics(ranked, targets, int(k))[x])
            for x, k in wanted
        ]

    def to_save(self, split: Split) -> Split:
        r"""Adds to a split whatever the task would be slow to work out again."""
        return split

    def describe(self) -> list[str]:
        r"""Returns lines that say what the graphs hold."""
        users, items = self.lists.size
        lines = [*getattr(self.split.train, 'notes', ())]
        lines += [
            f'{users:,} users, {items:,} items, {self.num_pairs:,} training pairs'
        ]
        if full := int((self.lists.user_count == items).sum()):
            lines.append(f'{full:,} user(s) have every item, and are not trained on')
        if self.lists.keep_seen:
            lines.append('Lists keep the items that their user has')
        if self.targets:
            lines.append(f"Protocol '{self.protocol}': {PROTOCOLS[self.protocol]}")
        for part, cases in self.cases.items():
            lines.append(
                f'{len(cases):,} {part} cases of {visits.TITLES[self.question]}'
            )
        for part, (user, item) in self.targets.items() if not self.cases else ():
            count = F.pad(self.lists.item_count, (0, 1))[item.clamp(max=items)]
            unseen = self._activity(user, part) * count == 0
            cold = self._activity(user.unique(), part)
            lines.append(
                f'{len(user):,} {part} pairs, of which {int(unseen.sum()):,} have a '
                'user or item without a training pair (they count in the metrics); '
                f'{int((cold == 0).sum()):,} of their {len(cold):,} users are cold'
            )
            if self.is_scored_by_sample(part):
                lines.append(
                    f'The {part} scores go by a fixed sample of '
                    f"{self.config.scored_users:,} of those users ('scored_users')"
                )
        return lines

    def is_scored_by_sample(self, part: str) -> bool:
        r"""Returns whether a part has more users than its metrics go by."""
        most = self.config.scored_users
        if most is None or part not in self.targets:
            return False
        return len(self.targets[part][0].unique()) > most

    @property
    def protocol(self) -> str:
        r""":obj:`"served"` if the metrics are those of the lists as they are served, or
        :obj:`"published"` if the model's own scores rank all items for all users."""
        return protocol_of(self.split.train)

    @property
    def is_by_time(self) -> bool:
        r"""Whether the held-out rows are later than all training rows."""
        graphs = (graph for graph in self.split[1:3] if graph is not None)
        return any('edge_label_time' in graph[self.edge_type] for graph in graphs)

    @cached_property
    def cases(self) -> dict[str, Cases]:
        r"""The cases of each held-out part, if the lists are for visits."""
        if self.question is Question.PERIOD or self.target != 'items':
            return {}
        return visits.needed_cases(self.split, self.edge_type, self.question)

    def posed_questions(self) -> list[Question]:
        r"""Returns the further questions of which validation has many cases."""
        return [
            x
            for x in visits.posed_by(self.split, self.edge_type)
            if x is not self.question
        ]

    @cached_property
    def targets(self) -> dict[str, Tensor]:
        r"""The held-out pairs of each part."""
        if self.question is not Question.PERIOD and self.target == 'items':
            return {part: cases.targets() for part, cases in self.cases.items()}
        graphs = {'valid': self.split.valid, 'test': self.split.test}
        name = 'targets', self.edge_type, type(self)._held_out
        return {
            part: once(graph, name, partial(self._held_out, graph)).cpu()
            for part, graph in graphs.items()
            if graph is not None
        }

    @contextmanager
    def among(self, ranks: Ranks, is_sharded: bool = False) -> Iterator[None]:
        r"""Within this context, the processes share out each evaluation by user. If
        it :obj:`is_sharded`, each also looks up the items of its own users alone."""
        before, self._ranks = (self._ranks, self.lists.ranks), ranks
        # A case of a visit may be that of any user.
        self.lists.ranks = ranks if is_sharded and not self.cases else ALONE
        try:
            yield
        finally:
            self._ranks, self.lists.ranks = before

    def state_dict(self) -> dict[str, Tensor]:
        r"""Returns what the batches have learned, for a checkpoint."""
        return {}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:  # noqa: B027
        r"""Reverses :meth:`state_dict`."""

    def _usual_batch_size(self) -> int:
        return min(max(-(-self.num_pairs // 16), 32), 2048)

    def _described(self) -> Tensor | None:
        """Marks the items that this task's models know without a training pair."""
        return None

    def _held_out(self, data: HeteroData) -> Tensor:
        """Returns the distinct targets, without the pairs labelled as negatives."""
        store = data[self.edge_type]
        check.tensor('edge_label_index', store.edge_label_index, 'index', (2, None))
        pairs = store.edge_label_index.long()
        pairs = pairs[:, store.edge_label > 0] if 'edge_label' in store else pairs
        return distinct_pairs(pairs)

    def _evaluate(
        self, model: RankingModule, part: str, pairs: Tensor
    ) -> dict[str, float]:
        return self.score_lists(model, part, pairs)

    def _activity(self, users: Tensor, part: str) -> Tensor:
        """Counts the training pairs of some users, or the given rows of some cases."""
        if part in self.cases:
            return torch.from_numpy(self.cases[part].cut - self.cases[part].start)[
                users
            ]
        return F.pad(self.lists.user_count, (0, 1))[users.clamp(max=self.num_users)]

    def _metrics(
        self, ranked: Tensor, targets: Tensor, cutoffs: Sequence[int]
    ) -> dict[str, float]:
        """Lists that are kept up to date may hold items that came after the model."""
        size = max(self.num_items, int(ranked.max()) + 1 if ranked.numel() else 0)
        return ranking_metrics(ranked, targets, size, cutoffs)

    def _main_metrics(
        self,
        group: str,
        ranked: Tensor,
        targets: Tensor,
        names: Sequence[str] = ('recall', 'ndcg'),
    ) -> dict[str, float]:
        if not targets.numel():
            return {}
        k = self.cutoffs[-1]
        found = self._metrics(ranked, targets, [k])
        return {f'{group}_{x}@{k}': found[f'{x}@{k}'] for x in names}

    def lists_at(self, model: RankingModule, part: str) -> Lists:
        """Returns the lists that answer its question at a part."""
        return self.lists.of(model, part).asked(self.question)

    def request(self, part: str, users: np.ndarray) -> tuple[np.ndarray, Request]:
        """Returns who asks for the lists of some held-out users or cases, and how."""
        k = max(self.cutoffs)
        if part in self.cases:
            return visits.request_for(self.cases[part], users, k)
        return users, Request(k)

    def _user_recall(
        self, model: RankingModule, part: str, pairs: Tensor, mask: Tensor | None = None
    ) -> tuple[str, Tensor, Tensor]:
        users, ranked, targets = self.ranked_lists(model, part, pairs, mask)
        k = self.cutoffs[-1]
        return f'recall@{k}', users, user_recall(ranked, targets, k)

    def ranked_lists(
        self, model: RankingModule, part: str, pairs: Tensor, mask: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the users of `pairs`, the list of each, and the pairs by list."""
        users, row = pairs[0].unique(return_inverse=True)
        k, lists = max(self.cutoffs), self.lists_at(model, part)
        check_fits('cutoffs', self.cutoffs, len(users) * k * BYTES_PER_PLACE)

        def rank(some: np.ndarray) -> np.ndarray:
            some, request = self.request(part, some)
            if mask is not None:
                request = request._replace(candidates=mask.cpu().numpy())
            if part == 'known' or self.protocol == SERVED or part in self.cases:
                return lists.rank(some, request)[1]
            return as_published(
                lists, some, request, self.num_users, self.is_sequential
            )

        kept = partial(self.kept_lists.of, lists, part, rank=rank)
        ranked = self._in_turns(users, kept if mask is None else rank)
        return users, ranked, torch.stack([row, pairs[1]])

    def _in_turns(
        self, users: Tensor, work: Callable[[np.ndarray], np.ndarray]
    ) -> Tensor:
        """Has each rank make the lists of its own users, and joins them."""
        is_own = users % self._ranks.size == self._ranks.rank
        drop_pages()
        own = torch.from_numpy(work(users[is_own].numpy())).long()
        drop_pages()
        whole = own.new_zeros(len(users), *own.shape[1:]).index_put_((is_own,), own)
        return self._ranks.sum(whole)
