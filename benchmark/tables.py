"""Writes the tables of the manual and the README from `benchmark/results.json`. In a
page, each stands between the lines `<!-- table: NAME -->` and `<!-- end -->`."""

import argparse
import re
from collections.abc import Iterable
from pathlib import Path
from statistics import stdev

from benchmark.headlines import first_gain, headlines
from benchmark.results import MEASURED, PUBLISHED, Tables, load
from benchmark.rows import ROWS, ablation_of
from torch_geometric_gcl._utils import disk

ROOT = Path(__file__).parents[1]
PAGES = ROOT / 'README.md', ROOT / 'docs' / 'benchmarks.md'
PLACE = re.compile(r'(<!-- table: (.*?) -->\n).*?(<!-- end -->)', re.DOTALL)

SCORES = {'Valid': '{valid:.4f}', 'Test': '{test:.4f}'}
ACCURACY = SCORES | {
    'Seeds': '{seeds}',
    'Published': '{published:.4f}',
    'The contrast gains': '{gain}',
    'Also on test': '{others}',
}
FRONTIER = {
    'Recall@20': '{recall:.4f}',
    'NDCG@20': '{ndcg:.4f}',
    'CPU seconds': '{seconds:,.1f}',
}
PROBED = {
    'Valid': '{valid:.1f}',
    'Test': '{test:.1f} ± {spread:.1f}',
    'Untrained': '{untrained:.1f}',
    'Published': '{published:.1f}',
}
RACE = {
    'Ours, ms': '{ms:,.1f}',
    'Peers, ms': '{peers}',
    'Ratio (range)': '**{ratio:.2f}x** ({low:.2f} to {high:.2f})',
}
VISIT = {'CPU seconds': '{seconds:,.0f}', 'An exported list, ms': '{ms:.1f}'}
#: By the first word of a table: the title of its rows' names, and its other columns.
COLUMNS = {
    'accuracy': ('Data and model', ACCURACY),
    'frontier': ('Model', FRONTIER),
    'future': (
        'Model',
        {
            'Recall@20': '{recall:.4f} ± {margin:.4f}',
            'NDCG@20': '{ndcg:.4f}',
            'Reported test': '{reported:.4f}',
            'CPU seconds': '{seconds:,.1f}',
            'An exported list, ms': '{ms:.1f}',
            'Members': '{members}',
        },
    ),
    'sm_90': (
        'Op, width and kernel',
        {
            'Instructions': '{instructions:,}',
            'Registers': '{registers}',
            'Spilled, bytes': '{spilled}',
            'Shared, KiB': '{shared:.0f}',
            'Tensor cores': '{products}',
            'Loads of 16 bytes': '{wide} of {loads}',
        },
    ),
    'sessions': (
        'Model',
        {
            'HR@20': '{recall:.4f}',
            'MRR@20': '{mrr:.4f}',
            'Valid HR@20': '{valid:.4f}',
            'CPU seconds': '{seconds:,.0f}',
        },
    ),
    'click': ('Model', {'HR@20': '{recall:.4f}', 'MRR@20': '{mrr:.4f}'} | VISIT),
    'basket': (
        'Model',
        {'Precision@10': '{precision:.4f}', 'Recall@20': '{recall:.4f}'} | VISIT,
    ),
    'hourly': (
        'Lists',
        {
            'Recall@20': '{recall:.4f}',
            'Hours below the count': '{below}',
            'Against it, at worst': '{worst:+.1%}',
            'An update, CPU seconds': '{seconds:.1f}',
        },
    ),
    'weekly': (
        'Training',
        {
            'Recall@20': '{recall:.4f}',
            'In the last week': '{last:.4f}',
            'CPU seconds for each': '{seconds:.1f}',
        },
    ),
    'growth': (
        'Log and copies',
        {
            'Rows': '{rows:,}',
            'Items': '{items:,}',
            'CPU seconds': '{seconds:,.0f}',
            'Peak, GB': '{peak:.1f}',
            'An exported list, ms': '{ms:.1f}',
        },
    ),
    'commands': (
        'Command',
        {
            'Seconds': '{seconds:,.2f}',
            'In the kernels': '{kernels:.0%}',
            'Peak, GB': '{peak:.1f}',
        },
    ),
    'threads': (
        'Log and machine',
        {
            'One thread, s': '{one:.1f}',
            'Two threads, s': '{two:.1f}',
            'Ratio': '{ratio:.2f}x',
        },
    ),
    'speed': ('Work', RACE),
    'pretraining': ('Method and data', PROBED),
    'links': (
        'Data, model and loss',
        SCORES | {'Over its own loss': '{over:+.0%}', 'Of SoftmaxGCL': '{share:.0%}'},
    ),
    'recipe': (
        'Pipeline and data',
        {'Alone': '{plain:.1f}', 'With it': '{ours:.1f}', 'Points': '{points:+.1f}'},
    ),
    'blocks': ('Work', RACE | {'Ours, ms': '{ms:,.2f}'}),
    'relations': ('Data and model', SCORES),
    'attributes': ('Data and attributes', SCORES | {'CPU seconds': '{seconds:,.0f}'}),
    'text': (
        'Model and item table',
        {
            'New items': '{new:.4f}',
            'By chance': '{chance:.4f}',
            'The other items': '{old:.4f}',
        },
    ),
    'refit': (
        'Model',
        {
            'Reported test': '{reported:.4f}',
            'Later, without a refit': '{without:.4f}',
            'With it': '{refit:.4f}',
            'Popularity, refitted': '{popularity:.4f}',
        },
    ),
    'warm': ('Training', {'Test': '{test:.4f}', 'CPU seconds': '{seconds:,.1f}'}),
    'serving': (
        'Model and reader',
        {
            'Start, s': '{start:.2f}',
            'Peak, MB': '{peak:,.0f}',
            'A list, ms': '{ms:.2f}',
        },
    ),
    'new': (
        'Model',
        {
            'Users': '{users}',
            'Trained on': '{trained:.4f}',
            'From history': '{folded:.4f}',
        },
    ),
    'memory': (
        'Work',
        {
            'Peak, MB': '{peak:,.0f}',
            'Extra, MB': '{extra:,.0f}',
            'Extra in plain PyTorch, MB': '{peer:,.0f}',
        },
    ),
    'scale': (
        'Scale and mode',
        {
            'Nodes': '{nodes:,}',
            'Read, s': '{read:.1f}',
            'Split and build, s': '{build:.1f}',
            'Step, ms': '{step:,.0f}',
            'Epoch, min': '{epoch:,.1f}',
            'Peak, GB': '{peak:.2f}',
        },
    ),
    'to': (
        'Model',
        {
            'Recall@20': '{recall:.4f}',
            'Popularity': '{popularity:.4f}',
            'CPU seconds': '{seconds:,.0f}',
        },
    ),
    'linear': (
        'Scale',
        {
            'Training, CPU seconds': '{training:,.1f}',
            'From the file to the scores': '{seconds:,.0f}',
            'Peak, GB': '{peak:.2f}',
        },
    ),
    'shares': (
        'Model, scale and processes',
        {
            'Recall@20': '{recall:.4f}',
            'Peak of the first, GB': '{peak:.2f}',
            'Of the others': '{others:.2f}',
            'Of one process': '{share:.0%}',
            'Sent in a step, MB': '{sent:,.0f}',
            'Peak for all lists, GB': '{lists:.2f}',
        },
    ),
    'ranks': (
        'Scale',
        {
            'Held by one process': '{alone:,.1f}',
            'Held by each of two': '{held:,.1f}',
            'Sent, sharing columns': '{sent:.2f}',
            'Sent by DistributedDataParallel': '{ddp:.2f}',
        },
    ),
}


def gain(figures: dict, ablated: dict, is_error: bool = False) -> str:
    """In percent of the ablation's score, with the standard error over paired seeds.
    A gain that is under two of those is called nothing."""
    scale = (-100 if is_error else 100) / ablated['test']
    mean = scale * (figures['test'] - ablated['test'])
    seeds = zip(figures.get('by_seed', []), ablated.get('by_seed', []), strict=False)
    text, error = f'{mean:+.1f}%', 0.0
    if len(gaps := [scale * (x - y) for x, y in seeds]) > 1:
        error = stdev(gaps) / len(gaps) ** 0.5
        text += f' ± {error:.1f}'
    return text if mean > 2 * error else f'**nothing** ({text})'


def _with_gains(name: str, rows: dict[str, dict]) -> list[dict]:
    figures = {title: dict(row['figures']) for title, row in rows.items()}
    for row in ROWS:
        if row.place == name and row.ablation:
            own, ablated = figures[row.title], figures[ablation_of(row).title]
            own['gain'] = gain(own, ablated, is_error=row.table == 'ratings')
    return [*figures.values()]


def _cell(form: str, figures: dict) -> str:
    """It is empty if a figure was not measured. A dictionary is spelled out."""

    def spelled(value: object) -> object:
        if not isinstance(value, dict):
            return value
        style = '.4f' if '{others}' in form else ',.1f'
        return '; '.join(
            f'{k} {x if isinstance(x, str) else format(x, style)}'
            for k, x in value.items()
        )

    try:
        return form.format(
            **{k: spelled(x) for k, x in figures.items() if x is not None}
        )
    except KeyError:
        return ''


def _markdown(rows: Iterable[list[str]]) -> str:
    header, *lines = (f'| {" | ".join(cells)} |\n' for cells in rows)
    return ''.join([header, '|---' * (header.count('|') - 1), '|\n', *lines])


def table(name: str, tables: Tables) -> str:
    if name == 'headlines':
        return _markdown(headlines(tables))
    if name == 'gain':
        return _markdown(first_gain(tables))
    (first, columns), rows = COLUMNS[name.split()[0]], tables[name]
    figures = _with_gains(name, rows)
    cells = {
        title: column
        for title, form in columns.items()
        if any(column := [_cell(form, row) for row in figures])
    }
    machines = [*dict.fromkeys(row['machine'] for row in rows.values())]
    note = f'Measured on {machines[0]}.'
    if len(machines) > 1:
        cells['Machine'] = [
            'ABCDEF'[machines.index(x['machine'])] for x in rows.values()
        ]
        note = ' '.join(f'{"ABCDEF"[n]} is {x}.' for n, x in enumerate(machines))
    if name.startswith(
        ('accuracy', 'pretraining', 'links', 'recipe', 'relations', 'sm_90')
    ):  # They show no time.
        cells.pop('Machine', None)
        note = ''
    lines = zip(
        [first, *(x.replace('/', ', ') for x in rows)],
        *([k, *v] for k, v in cells.items()),
        strict=True,
    )
    return _markdown(map(list, lines)) + f'\n{note}\n' * bool(note)


def filled(text: str, tables: Tables) -> str:
    return PLACE.sub(lambda at: f'{at[1]}\n{table(at[2], tables)}\n{at[3]}', text)


def main(args: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        '--take', action='store_true', help=f'first take over the rows of {MEASURED}'
    )
    tables = load(PUBLISHED)
    if parser.parse_args(args).take:
        for name, rows in load(MEASURED).items():
            tables.setdefault(name, {}).update(rows)
        disk.save_json(tables, PUBLISHED)
    for page in PAGES:
        page.write_text(filled(page.read_text('utf-8'), tables), 'utf-8')


if __name__ == '__main__':
    main()
