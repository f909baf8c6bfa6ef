"""The scores of one row of a comparison, on one fold."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data import Split, target_edge_type
from torch_geometric_gcl.data.fold import GivenFold
from torch_geometric_gcl.data.split import protocol_of
from torch_geometric_gcl.recommenders import Fit
from torch_geometric_gcl.runs.run import Run
from torch_geometric_gcl.runs.studies.variants import SCORING
from torch_geometric_gcl.serving.lists import Lists
from torch_geometric_gcl.storage import migrate

#: These settings say how a model is trained, and not which model it is.
RECIPE = (
    *('embedding_dim', 'num_layers', 'encoder', 'ranking_loss', 'spectral_start'),
    *('learning_rate', 'batch_size', 'epochs', 'decay_epochs', 'patience'),
)
#: These columns of a table are no metrics of a run.
OF_A_ROW = SECONDS, GAIN = 'seconds', 'gain'


@dataclass
class Entry:
    """Holds one model on one dataset, at one level of noise or in one fold.

    Attributes:
        point: The row that it is a variant of, and its values in a grid.
        recipe: How it was trained, if it has a loop, and its trials of tuning.
        monitor: The metric that validation goes by.
        metrics: The scores of each seed, by part.
        seconds: The time of each seed's training, where that is known.
        users: For each metric that is tested, the ids of its users.
        by_user: For each of those metrics, the users' values under each seed.
    """

    model: str
    data: str
    noise: float
    fold: int | str | None = None
    point: tuple[str, Settings] | None = None
    recipe: Settings = field(default_factory=dict)
    monitor: str = ''
    metrics: list[dict[str, Any]] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    users: dict[str, list[str]] = field(default_factory=dict)
    by_user: dict[str, list[Tensor]] = field(default_factory=dict)

    def add(
        self, fits: dict[str, Fit], metrics: dict[str, Any] | None, shown: Sequence[str]
    ) -> None:
        """Adds one seed. Its users are sorted by id, because two fits may number them
        differently."""
        found = metrics or {k: x.evaluate(k) for k, x in fits.items()}
        wanted = [name for name in shown if name not in OF_A_ROW]
        self.metrics.append(
            {
                part: _with_further(found[part], x, part, wanted)
                for part, x in fits.items()
            }
        )
        for name in (name for name in wanted if name not in self.metrics[-1]['test']):
            known = [*self.metrics[-1]['test'], *OF_A_ROW]
            raise InputError(check.unknown('metric', name, known))
        fit = fits['test']
        self.monitor = fits['valid'].task.monitor
        task = fit.task
        if max(_cutoffs(wanted), default=0) > max(task.cutoffs):
            task = task.with_cutoffs(_cutoffs(wanted))
        for name, users, values in task.tested_scores(fit.model, 'test', wanted):
            names = _names(fit.task.split, 0, users.tolist())
            order = sorted(range(len(names)), key=names.__getitem__)
            self.users[name] = sorted(names)
            self.by_user.setdefault(name, []).append(values[order])
        if fit.model.is_trainable():
            settings = fit.recommender.settings
            own = (x for x in RECIPE if x in settings and x not in fit.task.unused)
            self.recipe |= {name: settings[name] for name in own}
            self.recipe['embedding_dim'] = getattr(
                fit.model, 'embedding_dim', settings.get('embedding_dim')
            )

    def values(self, part: str, metric: str) -> list[float]:
        return [x[part][metric] for x in self.metrics if metric in x[part]]


def _cutoffs(metrics: Iterable[str]) -> set[int]:
    return {int(k) for name in metrics for k in re.findall(r'@(\d+)$', name)}


def _with_further(
    scores: dict[str, float], fit: Fit, part: str, wanted: list[str]
) -> dict[str, float]:
    """Adds the `wanted` metrics that a run has not saved. They choose nothing, so they
    need no training."""
    for k in _cutoffs(name for name in wanted if name not in scores):
        task = fit.task.with_cutoffs([k])
        scores = (
            task.evaluate(fit.model, part) | task.breakdown(fit.model, part) | scores
        )
    return scores


def pooled(folds: list[Entry]) -> Entry:
    """Averages each seed's scores over the folds, and a user's over the folds that have
    them."""
    out = replace(folds[-1], fold='all', metrics=[], users={}, by_user={})
    out.seconds = [x for fold in folds for x in fold.seconds]
    for scores in zip(*(fold.metrics for fold in folds), strict=False):
        means = {
            part: {
                name: fmean(x[part][name] for x in scores)
                for name in scores[0][part]
                if all(name in x[part] for x in scores)
            }
            for part in ('valid', 'test')
        }
        out.metrics.append(means)
    for metric in folds[-1].by_user:
        users = [name for fold in folds for name in fold.users[metric]]
        place = {name: n for n, name in enumerate(dict.fromkeys(users))}
        row = torch.tensor([place[name] for name in users])
        seeds = zip(*(fold.by_user[metric] for fold in folds), strict=False)
        out.by_user[metric] = [
            row.bincount(torch.cat(x)) / row.bincount() for x in seeds
        ]
    return out


def view_of(fold: GivenFold, part: str) -> Split:
    """Returns the graphs that a part is scored with."""
    return fold.view(max(fold.views) if part == 'test' else min(fold.views))


def _names(split: Split, side: int, nodes: list[int]) -> list[str]:
    node_type = target_edge_type(split.train)[2 * side]
    ids = split.ids(side) + getattr(split.train, 'test_only_ids', {}).get(node_type, [])
    return [ids[n] if n < len(ids) else f'\0{n}' for n in nodes]


def under_rules(fit: Fit, fold: GivenFold) -> Fit:
    """A saved run is scored by the protocol and the rules of the comparison."""
    split, protocol = fit.task.split, protocol_of(fold.view().train)
    if fit.task.protocol == protocol and fit.task.lists.kind is Lists:
        return fit
    train = migrate.under_current_lists(split.train)
    train.protocol = protocol
    return replace(fit, task=fit.recommender.task_for(split._replace(train=train)))


def check_comparable(run: Run, fold: GivenFold, settings: Settings) -> None:
    """The held-out pairs must agree by id, so that each user's score has a partner."""

    def held_out(split: Split, part: str) -> set[tuple[str, ...]]:
        if (graph := getattr(split, part)) is None:
            return set()
        sides = enumerate(
            graph[target_edge_type(split.train)].edge_label_index.tolist()
        )
        return set(zip(*(_names(split, *side) for side in sides), strict=True))

    for part in ('valid', 'test'):
        if held_out(run.scored_fit(part).task.split, part) != held_out(
            view_of(fold, part), part
        ):
            raise InputError(
                f"'{run.path}' has held out other pairs, so its scores cannot be "
                'compared: give a run as the data (--data RUN) to take over its split'
            )
    for name in SCORING:
        if run.settings.get(name) != settings.get(name, run.settings.get(name)):
            raise InputError(
                f"'{run.path}' has other '{name}': {run.settings.get(name)}"
            )
