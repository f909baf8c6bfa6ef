"""The figures of reports and comparisons. They need the `[plot]` extra."""

import math
from statistics import fmean, stdev
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.training import History

MAX_POINTS = 1000  # Of users, and of items, in a t-SNE.
OURS, THEIRS, ITEMS = '#2563eb', '#9ca3af', '#ea580c'

Figure = Any
#: The values of a grid's settings, and each seed's score on validation and on test.
Point = tuple[dict[str, Any], list[float], list[float]]


def _panels(count: int, height: float = 2.8, **options: Any) -> tuple[Figure, list]:
    figure = check.extra('matplotlib.figure', 'plot').Figure(
        (9, height), layout='constrained'
    )
    panels = [figure.add_subplot(1, count, n + 1, **options) for n in range(count)]
    for axes in panels:
        axes.spines[['top', 'right']].set_visible(False)
        axes.tick_params(labelsize=8)
    return figure, panels


def _text(label: str) -> str:
    return label.replace('$', r'\$')  # Lest it be read as a formula.


def learning_curves(history: History, monitor: str) -> Figure:
    records = history.epochs
    curves = [('loss', name) for name in {n: 0 for r in records for n in r['loss']}]
    curves += [('valid', monitor)] * any(record['valid'] for record in records)
    figure, panels = _panels(len(curves), 2.4)
    for axes, (group, name) in zip(panels, curves, strict=True):
        points = [(r['epoch'], r[group][name]) for r in records if name in r[group]]
        color = OURS if group == 'valid' else '#374151'
        axes.plot(*zip(*points, strict=True), '.-', color=color, markersize=3)
        axes.axvline(history.best_epoch, color=THEIRS, linestyle=':')
        axes.set_title(_text(f'{group}: {name}'), fontsize=10)
        axes.set_xlabel('epoch')
        axes.locator_params('x', integer=True)
    return figure


def recall_by_group(scores: dict[str, dict[str, float]]) -> Figure:
    """`scores` are the breakdowns of a model and of its baseline, by their names."""
    figure, panels = _panels(2)
    kinds = {
        'By user activity': ('light', 'medium', 'heavy'),
        'By item popularity': ('head', 'tail'),
    }
    for axes, (title, groups) in zip(panels, kinds.items(), strict=True):
        for side, values in enumerate(scores.values()):
            keys = [key for key in values if key.split('_')[0] in groups]
            bars = axes.bar(
                [n + 0.4 * side - 0.2 for n in range(len(keys))],
                [values[key] for key in keys],
                width=0.38,
                color=(OURS, THEIRS)[side],
            )
            axes.bar_label(bars, fmt='%.3f', fontsize=8)
            axes.set_xticks(range(len(keys)), [key.split('_')[0] for key in keys])
        axes.set_title(title, fontsize=10)
        axes.margins(y=0.12)
    panels[0].set_ylabel(next(iter(values)).partition('_')[2])
    panels[1].legend(panels[1].containers, [*map(_text, scores)], frameon=False)
    return figure


def embeddings(user: Tensor, item: Tensor) -> Figure:
    """Draws a t-SNE of the unit vectors, and the density of its points' directions.
    Vectors of zeros, which would be everyone's nearest, are left out."""
    generator = torch.Generator().manual_seed(0)
    user, item = (
        F.normalize(x[torch.randperm(len(x), generator=generator)[:MAX_POINTS]].float())
        for x in (user[user.any(1)].cpu(), item[item.any(1)].cpu())
    )
    rows = torch.cat([user, item]).numpy()
    layout = check.extra('sklearn.manifold', 'plot').TSNE(
        perplexity=min(30, (len(rows) - 1) / 3), init='random', random_state=0
    )
    points = torch.from_numpy(layout.fit_transform(rows))
    points = (points - points.mean(0)).split([len(user), len(item)])

    figure, (plane, circle) = _panels(2, 4)
    grid = torch.linspace(-math.pi, math.pi, 361)
    circle.plot(grid.cos(), grid.sin(), color=THEIRS, linewidth=0.8)
    for name, xy, color in zip(('users', 'items'), points, (OURS, ITEMS), strict=True):
        plane.scatter(*xy.T, s=5, color=color, alpha=0.6, linewidths=0, label=name)
        angle = xy[:, 1].atan2(xy[:, 0])
        density = (50 * ((grid.unsqueeze(1) - angle).cos() - 1)).exp().mean(1)
        radius = 1 + 0.3 * density / density.mean()
        outline = (
            torch.cat([radius * f(grid), f(grid).flip(0)])
            for f in (torch.cos, torch.sin)
        )
        circle.fill(*outline, color=color, alpha=0.35, linewidth=0)
    for axes, title in ((plane, 't-SNE'), (circle, 'Density on the unit circle')):
        axes.set_title(title, fontsize=10)
        axes.set_aspect('equal')
        axes.set_axis_off()
    figure.legend(frameon=False, markerscale=3, loc='lower center', ncols=2)
    return figure


def under_noise(curves: dict[str, dict[float, float]], metric: str) -> Figure:
    """`curves` give each model's score by the share of noise, from 0 on."""
    figure, (absolute, relative) = _panels(2, 3.4)
    for scores in curves.values():
        x, y = [100 * share for share in scores], list(scores.values())
        absolute.plot(x, y, 'o-')
        relative.plot(x, [100 * (1 - v / y[0]) if y[0] else math.nan for v in y], 'o-')
    absolute.set(xlabel='random pairs added, %', ylabel=f'test {metric}')
    relative.set(xlabel='random pairs added, %', ylabel='loss of accuracy, %')
    labels = [*map(_text, curves)]  # As a curve's own, a label '_a' would be hidden.
    figure.legend(absolute.lines, labels, frameon=False, loc='outside right center')
    return figure


def sensitivity(grids: dict[str, list[Point]], metric: str) -> Figure:
    """Gives each model a row of two panels, for validation and for test. One setting
    makes a curve with the spread over the seeds, and two make a heat map."""
    figure = _panels(0, 3 * len(grids))[0]
    rows = figure.subplots(len(grids), 2, squeeze=False)
    for panels, (model, points) in zip(rows, grids.items(), strict=True):
        ticks = {k: [*{str(x[0][k]): None for x in points}] for k in points[0][0]}
        for axes, (n, part) in zip(panels, ((1, 'valid'), (2, 'test')), strict=True):
            seeds: list[Any] = [point[n] or [math.nan] for point in points]
            means, (*upright, across) = [*map(fmean, seeds)], ticks
            if upright:
                _heat_map(axes, torch.tensor(means).view(-1, len(ticks[across])))
                axes.set_yticks(*_ticks(ticks[upright[0]]))
            else:
                spreads = [stdev(x) if x[1:] else 0 for x in seeds]
                axes.errorbar(range(len(means)), means, spreads, fmt='o-', color=OURS)
            axes.set_xticks(*_ticks(ticks[across]))
            axes.set(xlabel=across, ylabel=upright[0] if upright else metric)
            axes.set_title(_text(f'{model}: {part} {metric}'), fontsize=10)
    return figure


def _ticks(labels: list[str]) -> tuple[range, list[str]]:
    return range(len(labels)), [*map(_text, labels)]


def _heat_map(axes: Any, values: Tensor) -> None:
    axes.imshow(values.tolist(), cmap='Blues', alpha=0.6, aspect='auto', origin='lower')
    for y, row in enumerate(values.tolist()):
        for x, value in enumerate(row):
            axes.text(x, y, f'{value:.4f}', ha='center', va='center', fontsize=8)
