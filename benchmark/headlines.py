"""The figures of the README: the commands that measure each, and its line there. Each
line compares like with like."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from benchmark.results import Tables

Lines = Iterator[list[str]]
LOGS = 'online-retail', 'beauty-time', 'globo-news'
GRAPHS = {'yelp2018': 'Yelp2018', 'gowalla': 'Gowalla'}
TIMED = '{recall:.4f} in {seconds:,.0f} CPU seconds'
PAPERS = {  # By its line, the table and the name of a row.
    'XSimGCL on Yelp2018 (the command above), Recall@20': (
        'yelp2018',
        'yelp2018, XSimGCL',
    ),
    "AdaGCL on Last.FM with the authors' settings, Recall@20": (
        'lastfm',
        "lastfm, AdaGCL with the authors' width and schedule",
    ),
    'MCCLK on Last.FM with a knowledge graph, AUC': ('clicks', 'music, MCCLK'),
}


class Part(NamedTuple):
    """Its `minutes` are about what its `commands` take on a recent server."""

    lines: Callable[[Tables], Lines]
    minutes: int
    commands: list[str]


def _figures(tables: Tables, table: str) -> dict[str, dict]:
    return {name: row['figures'] for name, row in tables[table].items()}


def next_period(tables: Tables) -> Lines:
    for data in LOGS:
        rows = _figures(tables, f'future {data}')
        rivals = (name for name in rows if not name.startswith('Auto'))
        best = max(rivals, key=lambda name: rows[name]['recall'])
        yield [
            f'Auto on the next period of `{data}`, Recall@20',
            TIMED.format(**rows['Auto']),
            f'{rows[best]["recall"]:.4f} for {best}, the best baseline',
        ]


def beside_als(tables: Tables) -> Lines:
    for data, title in GRAPHS.items():
        rows = _figures(tables, f'frontier {data}')
        peer = f'{TIMED.format(**rows["ALS/256"])} for tuned ALS'
        yield [
            f'SoftmaxGCL on {title}, Recall@20',
            TIMED.format(**rows['SoftmaxGCL']),
            peer,
        ]
        yield [f'Auto on {title}, search included', TIMED.format(**rows['Auto']), peer]


def beside_papers(tables: Tables) -> Lines:
    for title, (table, name) in PAPERS.items():
        row = _figures(tables, f'accuracy {table}')[name]
        yield [title, f'{row["test"]:.4f}', f'{row["published"]:.4f} published']


def steps(tables: Tables) -> Lines:
    peers = {'XSimGCL': 'plain PyTorch', 'LightGCN': "PyG's, on its fastest adjacency"}
    for model, peer in peers.items():
        ratio = _figures(tables, 'speed')[f'{model} step']['ratio']
        yield [f'A training step of {model}', f'{ratio:.1f}x as fast', peer]


def link_contrast(tables: Tables) -> Lines:
    rows = _figures(tables, 'links')
    titles = {'SAGE': 'SAGE on sampled batches', 'LightGCN': "PyG's LightGCN"}
    for model, title in titles.items():
        for data in ('lastfm', 'beauty-time'):
            own, ours = (
                rows[f'{data}/{model}/{x}'] for x in ('its own loss', 'LinkContrast')
            )
            better = '{test:.4f} ({over:+.0%})'.format(**ours)
            yield [f'{title}, `{data}`', f'{own["test"]:.4f}', better]


PARTS = {
    'future': Part(next_period, 7, [f'future --data {" ".join(LOGS)}']),
    'frontier': Part(
        beside_als,
        12,
        [f'frontier --data {x} --only ALS SoftmaxGCL Auto' for x in GRAPHS],
    ),
    'accuracy': Part(
        beside_papers,
        30,
        ['accuracy --only yelp2018/XSimGCL lastfm/AdaGCL-authors music/MCCLK'],
    ),
    'speed': Part(steps, 1, ['speed --only xsimgcl lightgcn --rounds 5']),
    'links': Part(link_contrast, 45, ['pipelines links --only LightGCN SAGE']),
}


def headlines(tables: Tables) -> Lines:
    yield ['', 'Measured', 'Against']
    for lines in (next_period, beside_als, beside_papers, steps):
        yield from lines(tables)


def first_gain(tables: Tables) -> Lines:
    """Yields what the README's first snippet gains."""
    yield ['Recall@20 in the same time', 'Its own loss', '`LinkContrast`']
    yield from link_contrast(tables)
