"""The scores of a comparison, as a table or a plot."""

import io
import re
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import torch
from torch import Tensor

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.metrics import paired_test
from torch_geometric_gcl.runs.reports import plots
from torch_geometric_gcl.storage.outputs import MARK, check_replaceable, is_plot
from torch_geometric_gcl.storage.tables import write_csv
from torch_geometric_gcl.tasks import Task

FORMATS = ('markdown', 'csv', 'latex')
LATEX = {
    '\\': r'\textbackslash{}',
    '~': r'\textasciitilde{}',
    '^': r'\textasciicircum{}',
    '<': r'\textless{}',
    '>': r'\textgreater{}',
    '|': r'\textbar{}',
    '±': r'$\pm$',
    '[': '{[}',
    '*': '{*}',
    **{character: '\\' + character for character in '&%$#_{}'},
}


@dataclass
class Entry:
    """Holds one model at one level of noise or in one fold, with the scores of each
    seed."""

    model: str
    noise: float
    fold: int | str | None = None
    users: list[str] = field(default_factory=list)  # These are the ids of `by_user`.
    metrics: list[dict[str, Any]] = field(default_factory=list)
    by_user: list[Tensor] = field(default_factory=list)

    def add(self, metrics: dict[str, Any], by_user: Tensor) -> None:
        self.metrics.append(metrics)
        self.by_user.append(by_user)

    def values(self, part: str, metric: str) -> list[float]:
        return [
            metrics[part][metric] for metrics in self.metrics if metric in metrics[part]
        ]


def _pooled(folds: list[Entry]) -> Entry:
    """Averages each seed's scores over the folds, and a user's over the folds that have
    them."""
    index = {name: None for fold in folds for name in fold.users}
    place = {name: n for n, name in enumerate(index)}
    row = torch.tensor([place[name] for fold in folds for name in fold.users])
    out = Entry(folds[0].model, 0.0, 'all')
    for seed in range(len(folds[0].metrics)):
        scores = [fold.metrics[seed] for fold in folds]
        means = {
            part: {
                name: fmean(x[part][name] for x in scores)
                for name in scores[0][part]
                if all(name in x[part] for x in scores)
            }
            for part in ('valid', 'test')
        }
        by_user = torch.cat([fold.by_user[seed] for fold in folds])
        out.add(means, row.bincount(by_user) / row.bincount())
    return out


class Comparison:
    r"""The result of :func:`compare`.

    At each level of noise, the reference is the model that is best on validation
    (without one, the first). Each other model gets the p-value of a
    :func:`~torch_geometric_gcl.metrics.paired_test` against it, on each user's
    :obj:`metric` averaged over the seeds, with Holm's correction. Each fold in time has
    rows of its own, and the fold :obj:`"all"` has their means.

    Attributes:
        data (str): The name of the data.
        metric (str): The metric of the paired test.
    """

    def __init__(
        self, data: str, entries: list[Entry], metric: str, task: Task
    ) -> None:
        self.data, self.metric, self._entries = data, metric, entries
        self._protocol = task.protocol
        if entries[0].fold is not None:
            names = dict.fromkeys(entry.model for entry in entries)
            self._entries = entries + [
                _pooled([entry for entry in entries if entry.model == name])
                for name in names
            ]
        self._monitor, self._sign = task.monitor, 1 if task.maximize else -1

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        r"""For each model and noise: :obj:`model`, :obj:`noise`, any :obj:`fold`,
        :obj:`seeds`, the mean of each test metric, its sample standard deviation under
        :obj:`"<metric>_std"`, and :obj:`p_value`. What does not apply is :obj:`None`.
        """
        rows = []
        names = dict.fromkeys(k for e in self._entries for k in e.metrics[0]['test'])
        for (noise, fold), group in groupby(self._entries, lambda e: (e.noise, e.fold)):
            entries = list(group)
            p_values = self._p_values(entries)
            for entry in entries:
                row = {
                    'model': entry.model,
                    'noise': noise,
                    **({} if fold is None else {'fold': fold}),
                    'seeds': len(entry.metrics),
                }
                for name in names:
                    values = entry.values('test', name)
                    row[name] = fmean(values) if values else None
                    row[f'{name}_std'] = stdev(values) if values[1:] else None
                rows.append(row | {'p_value': p_values.get(entry.model)})
        return rows

    def table(self, format: str = 'markdown') -> str:
        r"""Returns :obj:`"csv"` with all of :attr:`rows`, or :obj:`"markdown"` or
        :obj:`"latex"` (for :obj:`booktabs`) with the main metrics."""
        if check.choice('format', format, FORMATS) == 'csv':
            text = io.StringIO()
            write_csv(text, list(self.rows[0]), ([*row.values()] for row in self.rows))
            return text.getvalue()
        caption = (
            f'Test scores on {self.data}: mean ± standard deviation over seeds. p is '
            f"from a paired test on the users' {self.metric}, with Holm's correction. "
            f'The protocol is {self._protocol}.'
        )
        escape = _latex if format == 'latex' else _markdown
        head, *body = ([*map(escape, row)] for row in self._cells())
        if format == 'markdown':
            lines = [
                f'| {" | ".join(row)} |' for row in (head, ['---'] * len(head), *body)
            ]
            return '\n'.join([*lines, '', escape(caption), ''])
        lines = [' & '.join(row) + r' \\' for row in (head, *body)]
        return '\n'.join(
            [
                rf'\begin{{table}}\centering\caption{{{escape(caption)}}}',
                rf'\begin{{tabular}}{{l{"r" * (len(head) - 1)}}}\toprule',
                lines[0] + r' \midrule',
                *lines[1:],
                r'\bottomrule\end{tabular}\end{table}',
                '',
            ]
        )

    def plot(self, path: str | Path, *, force: bool = False) -> None:
        r"""Draws each model's loss of accuracy against the noise, as PNG, SVG or PDF.
        It needs the :obj:`[plot]` extra. A file that is no such plot is overwritten
        only with :obj:`force`."""
        curves: dict[str, dict[float, float]] = {}
        for row in self.rows:
            curves.setdefault(row['model'], {})[row['noise']] = row[self.metric]
        if not any(row['noise'] for row in self.rows):
            raise ValueError(
                "There is nothing to plot without 'noise_ratios' (--noise)"
            )
        path = Path(path) if Path(path).suffix else Path(f'{path}.png')
        check_replaceable(path, is_plot, force)
        is_marked = path.suffix.lower() in ('.png', '.svg', '.pdf')
        plots.under_noise(curves, self.metric).savefig(
            path, dpi=150, metadata={'Creator': MARK} if is_marked else None
        )

    def _p_values(self, entries: list[Entry]) -> dict[str, float]:
        best = entries[0]
        if best.metrics[0]['valid']:
            best = max(
                entries,
                key=lambda e: self._sign * fmean(e.values('valid', self._monitor)),
            )
        scores = {entry.model: torch.stack(entry.by_user).mean(0) for entry in entries}
        reference = scores.pop(best.model)
        raw = sorted((paired_test(reference, x), name) for name, x in scores.items())
        adjusted, floor = {}, 0.0
        for rank, (p, name) in enumerate(raw):
            adjusted[name] = floor = max(floor, min((len(raw) - rank) * p, 1.0))
        return adjusted

    def _cells(self) -> list[list[str]]:
        cutoff = self.metric.partition('@')[2]
        shown = [
            name
            for name in dict.fromkeys(
                k for e in self._entries for k in e.metrics[0]['test']
            )
            if re.fullmatch(
                rf'[^@]*|((cold_)?(ndcg|coverage)|\w*recall)@{cutoff}', name
            )
        ]
        noisy = any(row['noise'] for row in self.rows)
        cells = [
            [
                'Model',
                *['Noise'] * noisy,
                *['Fold'] * ('fold' in self.rows[0]),
                'Seeds',
                *shown,
                'p',
            ]
        ]
        for row in self.rows:
            figures = (
                ('' if row[name] is None else f'{row[name]:.4f}')
                + ('' if (std := row[f'{name}_std']) is None else f' ± {std:.4f}')
                for name in shown
            )
            p = 'reference' if row['p_value'] is None else f'{row["p_value"]:.4f}'
            noise = [f'{100 * row["noise"]:g}%'] * noisy
            fold = [str(row['fold'])] if 'fold' in row else []
            cells.append([row['model'], *noise, *fold, str(row['seeds']), *figures, p])
        return cells


def _latex(text: str) -> str:
    return ''.join(
        LATEX.get(character, character) for character in ' '.join(text.split())
    )


def _markdown(text: str) -> str:
    return re.sub(r'([\\`*_\[\]<>|&$~])', r'\\\1', ' '.join(text.split()))
