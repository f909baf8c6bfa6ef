"""The scores of a comparison, as a table or a plot."""

import io
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.runs.reports import plots
from torch_geometric_gcl.runs.studies import markup
from torch_geometric_gcl.runs.studies.entries import (
    GAIN,
    OF_A_ROW,
    Entry,
    pooled,
)
from torch_geometric_gcl.runs.studies.markup import Cell
from torch_geometric_gcl.runs.studies.standings import (
    ERRORS,
    Standings,
    grouped,
    reference,
    valid_score,
)
from torch_geometric_gcl.storage.outputs import MARK, check_replaceable, is_plot
from torch_geometric_gcl.storage.tables import write_csv

WRITERS = {'markdown': markup.markdown, 'latex': markup.latex, 'html': markup.html}
FORMATS = (*WRITERS, 'csv')
VALID = 'valid'  # A grid has this column.
LEVEL = 0.05  # A p-value below this is marked.


class Comparison:
    r"""The result of :func:`compare`.

    On each dataset, the reference is the model that is best on validation (without one,
    the first). Each other model gets the p-value of a
    :func:`~torch_geometric_gcl.metrics.paired_test` against it, on each user's
    :obj:`metric` averaged over the seeds. So does each chosen metric that is a mean
    over users. Holm's correction spans all models, datasets and metrics. Each level of
    noise and each fold has rows and tests of its own, and the fold :obj:`"all"` has the
    folds' means.

    Attributes:
        data (str): The name of the data.
        metric (str): The first metric that is tested.
    """

    def __init__(
        self,
        protocols: dict[str, str],
        entries: list[Entry],
        shown: list[str],
        baselines: Sequence[str] = (),
    ) -> None:
        self.data, self.metric = ', '.join(protocols), next(iter(entries[0].by_user))
        self._protocols, self._chosen, self._entries = protocols, shown, [*entries]
        if entries[0].fold is not None:
            self._entries += map(pooled, grouped(entries, 'data', 'model'))
        self._standings = Standings(self._entries, self.metric, baselines)

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        r"""For each model, dataset and noise: :obj:`model`, :obj:`noise`, any
        :obj:`fold`, the :obj:`data` if there are several, :obj:`seeds`, the mean of
        each test metric, its sample standard deviation under :obj:`"<metric>_std"`, and
        :obj:`p_value`. A chosen metric has its own under :obj:`"<metric>_p"`, and a
        setting of a grid is :obj:`"grid_<name>"`. In a grid, :obj:`valid` is the score
        that chooses, and :obj:`is_chosen` marks each model's best point by it. What
        does not apply is :obj:`None`.
        """
        rows = []
        varied = {k: None for x in self._entries if x.point for k in x.point[1]}
        for entry in self._entries:
            row: dict[str, Any] = {'model': entry.model, 'noise': entry.noise}
            row |= {} if entry.fold is None else {'fold': entry.fold}
            row |= {'data': entry.data} if len(self._protocols) > 1 else {}
            row |= {f'grid_{k}': entry.point and entry.point[1].get(k) for k in varied}
            if varied:
                row |= {
                    'valid': valid_score(entry),
                    'is_chosen': self._standings.is_chosen(entry),
                }
            row['seeds'] = len(entry.metrics)
            for name in self._chosen or self._names:
                values = self._standings.values(entry, name)
                row[name] = fmean(values) if values else None
                row[f'{name}_std'] = stdev(values) if values[1:] else None
                row |= (
                    {f'{name}_p': self._standings.p(entry, name)}
                    if self._chosen
                    else {}
                )
            rows.append(row | {'p_value': self._standings.p(entry, self.metric)})
        return rows

    def table(self, format: str = 'markdown') -> str:
        r"""Returns :obj:`"csv"` with all of :attr:`rows`, or :obj:`"markdown"`,
        :obj:`"latex"` (for :obj:`booktabs`) or :obj:`"html"` with the main metrics. In
        those, the best is bold, the second is underlined, and the caption says where
        the rows' recipes differ. A notebook shows the last."""
        if check.choice('format', format, FORMATS) == 'csv':
            text = io.StringIO()
            blocks = map(_as_columns, self.rows)
            write_csv(text, list(self.rows[0]), blocks, is_shown=True)
            return text.getvalue()
        return WRITERS[format](*self._cells(), self._caption())

    def _repr_html_(self) -> str:
        return self.table('html')

    def plot(self, path: str | Path, *, force: bool = False) -> None:
        r"""Draws the :obj:`metric` over a grid of settings, or each model's loss of
        accuracy against the noise, as PNG, SVG or PDF. It needs the :obj:`[plot]`
        extra. A file that is no such plot is overwritten only with :obj:`force`."""
        curves: dict[str, dict[float, float]] = defaultdict(dict)
        grids: dict[str, list[plots.Point]] = defaultdict(list)
        for x in (x for x in self._entries if x.fold in (None, 'all')):
            where = f' on {x.data}' * (len(self._protocols) > 1)
            valid, test = (x.values(part, self.metric) for part in ('valid', 'test'))
            curves[x.model + where][x.noise] = fmean(test)
            if x.point:
                grids[x.point[0] + where].append((x.point[1], valid, test))
        if not (grids or any(x.noise for x in self._entries)):
            raise InputError(
                "There is nothing to plot without 'noise_ratios' (--noise) or a 'grid' "
                '(--grid)'
            )
        path = Path(path) if Path(path).suffix else Path(f'{path}.png')
        check_replaceable(path, is_plot, force)
        is_marked = path.suffix.lower() in ('.png', '.svg', '.pdf')
        figure = (
            plots.sensitivity(grids, self.metric)
            if grids
            else plots.under_noise(curves, self.metric)
        )
        figure.savefig(path, dpi=150, metadata={'Creator': MARK} if is_marked else None)

    @cached_property
    def _names(self) -> list[str]:
        return [*{k: None for x in self._entries for k in x.metrics[0]['test']}]

    def _cells(self) -> tuple[list[markup.Title], list[list[Cell]]]:
        cutoff, datasets = self.metric.partition('@')[2], [*self._protocols]
        main = rf'[^@]*|((cold_)?(ndcg|coverage)|\w*recall)@{cutoff}'
        shown = self._chosen or [x for x in self._names if re.fullmatch(main, x)]
        is_noisy = any(x.noise for x in self._entries)
        has_folds = 'fold' in self.rows[0]
        has_p = len(datasets) == len(self._entries[0].by_user) == 1
        first = ['Model', *['Noise'] * is_noisy, *['Fold'] * has_folds, 'Seeds']
        head = [('', title) for title in first]
        has_grid = 'valid' in self.rows[0]
        shown = [VALID] * has_grid + shown
        head += [(x * bool(datasets[1:]), name) for x in datasets for name in shown]
        body = []
        for family in grouped(self._entries, 'noise', 'fold'):
            for row in grouped(family, 'model'):
                x, by_data = row[0], {entry.data: entry for entry in row}
                names = [x.model, *[f'{100 * x.noise:g}%'] * is_noisy]
                names += [*[str(x.fold)] * has_folds, str(len(x.metrics))]
                cells = [*map(Cell, names)]
                cells += (
                    self._cell(by_data.get(data), name)
                    for data in datasets
                    for name in shown
                )
                p = self._standings.p(x, self.metric)
                body.append(
                    cells + [Cell('reference' if p is None else f'{p:.4f}')] * has_p
                )
        return head + [('', 'p')] * has_p, body

    def _cell(self, entry: Entry | None, column: str) -> Cell:
        if (
            entry is not None
            and column == VALID
            and (score := valid_score(entry)) is not None
        ):
            is_chosen = bool(entry.point) and self._standings.is_chosen(entry)
            return Cell(f'{score:.4f}' + f' {markup.CHOSEN}' * is_chosen)
        if entry is None or not (values := self._standings.values(entry, column)):
            return Cell('')
        mean = fmean(values)
        if column in OF_A_ROW:
            return Cell(f'{mean:+.1%}' if column == GAIN else f'{mean:,.1f}')
        rivals = filter(self._standings.is_chosen, self._standings.beside(entry))
        means = {
            round(fmean(x), 4) for x in (y.values('test', column) for y in rivals) if x
        }
        order = sorted(means, reverse=column not in ERRORS)
        rank = (
            order.index(round(mean, 4)) + 1 if self._standings.is_chosen(entry) else 0
        )
        spread, p = (
            f'{stdev(values):.4f}' if values[1:] else '',
            self._standings.p(entry, column),
        )
        return Cell(f'{mean:.4f}', spread, rank, p is not None and p < LEVEL)

    def _caption(self) -> str:
        groups = grouped([x for x in self._entries if not x.noise], 'data', 'fold')
        last = {entries[0].data: entries for entries in groups}
        references = (f'{reference(x).model} on {data}' for data, x in last.items())
        protocols = (f'{x} on {data}' for data, x in self._protocols.items())
        lines = [
            f'Test scores on {self.data}: mean ± standard deviation over seeds.',
            'The best is bold, and the second underlined.',
            f'{markup.MARK} marks a difference from the row that is best on validation '
            f'({", ".join(references)}), with p below {LEVEL} in a paired test on the '
            f"users' {', '.join(self._entries[0].by_user)}, after Holm's correction.",
            f'The protocol is {", ".join(protocols)}.'
            if len({*self._protocols.values()}) > 1
            else f'The protocol is {next(iter(self._protocols.values()))}.',
        ]
        if any(x.point for x in self._entries):
            lines.append(
                f'{markup.CHOSEN} marks the point of a grid that validation chooses, '
                f'by {self._entries[-1].monitor}. No other is bold or underlined.'
            )
        if GAIN in self._chosen:
            rivals = ', '.join(self._standings.baselines) or 'the other models'
            lines.append(f'The gain is in {self.metric}, over the best of {rivals}.')
        for data, entries in last.items():
            if differences := _differences(entries):
                lines.append(f'The recipes differ on {data}: {"; ".join(differences)}.')
        return ' '.join(lines)


def _differences(entries: list[Entry]) -> list[str]:
    """Names each setting of the recipes in which two rows differ. The points of a grid
    count as one row, without the settings that it varies."""
    found: dict[str, dict[str, dict[str, None]]] = defaultdict(
        lambda: defaultdict(dict)
    )
    for entry in entries:
        label, varied = entry.point or (entry.model, {})
        for name in (name for name in entry.recipe if name not in varied):
            x = entry.recipe[name]
            text = f'{x:.3g}' if isinstance(x, float) else 'unset' if x is None else x
            found[name][str(text)][label] = None
    return [
        f'{name} is '
        + ', '.join(f'{x} for {" and ".join(rows)}' for x, rows in values.items())
        for name, values in found.items()
        if len(values) > 1
    ]


def _as_columns(row: dict[str, Any]) -> list[np.ndarray]:
    """Returns a row as a block of its own, in which all but a float is text."""
    return [
        np.array([cell]) if isinstance(cell, float) else np.array([str(cell)], object)
        for cell in row.values()
    ]
