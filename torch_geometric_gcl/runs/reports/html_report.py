import base64
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from pathlib import Path

from torch_geometric_gcl._utils import check, disk
from torch_geometric_gcl.data.clock import Clock
from torch_geometric_gcl.recommenders.baselines import (
    counting_baseline,
    trivial_baseline,
)
from torch_geometric_gcl.runs.reports import plots
from torch_geometric_gcl.runs.reports.scores import (
    example_lists,
    member_table,
    remarks,
    score_table,
    trial_table,
    verdict,
)
from torch_geometric_gcl.runs.run import Run
from torch_geometric_gcl.settings.layers import describe_origins
from torch_geometric_gcl.storage.folder import RunFolder
from torch_geometric_gcl.storage.outputs import check_replaceable, is_report
from torch_geometric_gcl.tasks.periods import recall_by_period

HEAD = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #111827; background: white;
       max-width: 56rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin: 2rem 0 .5rem; font-size: 1.2rem }
img { width: 100% }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .15rem 1.5rem .15rem 0; border-bottom: 1px solid #e5e7eb;
         text-align: left; vertical-align: top }
th { white-space: pre-line }
th, td:not(:last-child) { overflow-wrap: normal }
td:first-child { white-space: nowrap }
p { color: #4b5563; margin: .3rem 0 }
</style>"""
GEOMETRY = {
    'alignment': 'mean squared distance of training pairs, 0 to 4; lower is closer',
    'uniformity': 'lower is more spread out; 0 is collapse',
    'mad': 'mean cosine distance of all nodes; 0 is oversmoothed',
    'positive_similarity': 'mean cosine of training pairs',
    'negative_similarity': 'mean cosine of all other pairs',
}


def report(
    run: Run | str | Path, out: str | Path | None = None, *, force: bool = False
) -> Path:
    r"""Writes one HTML page about a run, which needs no other file and no network,
    and returns its path. It needs the :obj:`[plot]` extra.

    Args:
        run (Run or str or Path): The run, or its folder.
        out (str or Path, optional): The page. (default: :obj:`report.html` in the
            run's folder)
        force (bool, optional): Whether to overwrite a file that is no earlier report.
            (default: :obj:`False`)
    """
    check.extra('matplotlib', 'plot')
    run = run if isinstance(run, Run) else Run.load(run)
    path = Path(out or run.path / 'report.html')
    check_replaceable(path, is_report, force)
    page = '\n'.join(_sections(run))
    with disk.replacing(path) as file:
        file.write(page.encode(errors='replace'))
    return path


def _sections(run: Run) -> Iterator[str]:
    name, baseline = type(run.model).__name__, run.baseline['model']
    title = f'{name} on {RunFolder(run.path).read_manifest()["data"]}'
    yield HEAD + _tag('title', title) + _tag('h1', title)
    first, tested = run.scored_fit('valid'), run.scored_fit('test')
    lines = dict.fromkeys(
        [*first.task.describe(), *tested.task.describe(), *remarks(run)]
    )
    yield from (_tag('p', line) for line in lines)

    parts = [part for part in ('valid', 'test') if run.metrics[part]]
    yield _tag('h2', 'Scores')
    yield _tag('p', verdict(run)[1])
    if parts:
        yield _table(*score_table(run, run.metrics))
    yield from _periods(run, parts)
    if run.trials:
        yield _tag('h2', 'What Auto tried')
        yield _table(*trial_table(run))
    if (members := member_table(run))[1]:
        yield _tag('h2', 'The members of the blend')
        yield _tag('p', 'Each gain is on users that the weights have not learned from.')
        yield _table(*members)
    if first.history.epochs:
        yield _tag('h2', 'Learning')
        yield _tag('p', f'The weights are those of epoch {first.history.best_epoch}.')
        yield _image(plots.learning_curves(first.history, first.task.monitor), 'curves')

    measures = run.measures(parts[-1] if parts else 'test')
    if groups := {k: v for k, v in measures.items() if k not in GEOMETRY}:
        trivial = trivial_baseline(run.scored_fit(parts[-1]))
        theirs = trivial.task.breakdown(trivial.model, parts[-1])
        yield _tag('h2', f'Recall by group, on {parts[-1]}')
        yield _tag('p', 'Users in thirds by training pairs; the head is the top fifth.')
        figure = plots.recall_by_group({name: groups, baseline: theirs})
        yield _image(figure, json.dumps(groups))
    if run.model.has_vectors:
        yield _tag('h2', 'Embeddings')
        user, item = run.model.vectors()
        yield _image(
            plots.embeddings(user[: run.task.num_users], item), 't-SNE and density'
        )
        rows = ([key, f'{measures[key]:.4f}', note] for key, note in GEOMETRY.items())
        yield _table(['measure', 'value', 'meaning'], rows)

    yield _tag('h2', 'Some recommendations')
    rows = ([user, ', '.join(items)] for user, items in example_lists(run, 5))
    yield _table(['user', 'items'], rows)
    yield _tag('h2', 'Settings')
    if run.settings_from:
        yield _tag('p', describe_origins(run.settings_from))
    yield _tag('p', ', '.join(f'{k}={json.dumps(v)}' for k, v in run.settings.items()))


def _periods(run: Run, parts: list[str]) -> Iterator[str]:
    """Shows the same lists on each quarter of a held-out part, beside the best
    baseline's."""
    rows = []
    for part in parts:
        fit = run._with_saved_lists(part)
        task = fit.task
        if not (ours := recall_by_period(task, fit.model, part)):
            continue
        other = counting_baseline(fit, run.baseline.get('cheap')) or trivial_baseline(
            fit
        )
        theirs = recall_by_period(task, other.model, part)
        clock = Clock(task.split.train.clock)
        for own, period in zip(ours, theirs, strict=True):
            cells = clock.spell(own.start), clock.spell(own.end), f'{own.users:,}'
            rows.append([part, *cells, f'{own.recall:.4f}', f'{period.recall:.4f}'])
    if rows:
        names = type(run.model).__name__, other.recommender.name
        yield _tag('h2', f'Recall@{run.task.cutoffs[-1]} of each period')
        yield _tag('p', 'The lists of a part are made once, before its first period.')
        yield _table(['part', 'from', 'to', 'users', *names], rows)


def _tag(name: str, text: str) -> str:
    return f'<{name}>{escape(text)}</{name}>'


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [''.join(_tag('th', cell) for cell in header)]
    lines += (''.join(_tag('td', cell) for cell in row) for row in rows)
    return f'<table><tr>{"</tr><tr>".join(lines)}</tr></table>'


def _image(figure: plots.Figure, description: str) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format='svg')
    content = base64.b64encode(svg.getvalue()).decode()
    return (
        f'<img alt="{escape(description)}" src="data:image/svg+xml;base64,{content}">'
    )
