"""Runs each page's Python and `torch-gcl` commands, in order and at toy size. A page
that shows their output is also run as it stands."""

import json
import re
import runpy
import shlex
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
import torch
from helpers import KEY, ROOT, random_graph, real_data, small_demo
from torch_geometric.datasets import KarateClub
from torch_geometric.loader import LinkLoader
from torch_geometric.nn import GCN, GraphSAGE, to_hetero
from torch_geometric.transforms import ToUndirected

import torch_geometric_gcl as gcl
from torch_geometric_gcl.cli import main

BLOCK = re.compile(r'^```(python|sh)\n(.*?)^```', re.MULTILINE | re.DOTALL)
PAGES = {
    page.name: blocks
    for page in (ROOT / 'README.md', *sorted((ROOT / 'docs').glob('*.md')))
    if (blocks := BLOCK.findall(page.read_text('utf-8')))
    and any(kind == 'python' or 'torch-gcl ' in code for kind, code in blocks)
}
# A page of the released manual runs too, unless one of today's has all its examples.
RELEASED = json.loads((ROOT / 'test' / 'released' / 'manual.json').read_text('utf-8'))
PAGES |= {
    f'released {name}': blocks
    for name, blocks in RELEASED.items()
    if not any({*map(tuple, blocks)} <= {*today} for today in PAGES.values())
}


def write_shop():
    kinds, shelves = ('view', 'view', 'cart', 'purchase'), ('tea', 'kitchen')
    for name, days in (('events', range(1, 21)), ('new-events', range(21, 24))):
        rows = (
            f'{user or "ann"},sku-{(3 * user + day * 2 // 3) % 40},{kinds[day % 4]},'
            f'2024-03-{day:02} {user:02}:00\n'
            for user in range(20)
            for day in days
        )
        Path(f'{name}.csv').write_text(''.join(['user,item,event,time\n', *rows]))
    rows = (
        f'sku-{n},Thing {n} of set{n // 4},{shelves[n % 2]},a{n % 3}|b{n % 5},{n}.5\n'
        for n in range(42)
    )
    Path('items.csv').write_text(''.join(['item,title,shelf,tags,price\n', *rows]))
    Path('newsletter.txt').write_text('ann\nbob\n')
    Path('returned.csv').write_text('user,item\nann,sku-30\n')


@pytest.fixture
def reader(monkeypatch, short_blends, page):
    """Provides what the pages say that their reader has; gives the names."""
    rows = (
        f'{user or "ann"},sku-{(3 * user + day) % 40},{1 + day % 5},2024-03-{day:02}\n'
        for user in range(20)
        for day in range(1, 14)
    )
    Path('log.csv').write_text(''.join(['user,item,rating,time\n', *rows]))
    write_shop()
    Path('sold-out.txt').write_text('sku-3\n')
    for name in ('lastfm', 'yelp2018'):
        monkeypatch.setitem(gcl.datasets.DATASETS, name, lambda: [small_demo('SGL')])
    monkeypatch.setitem(gcl.datasets.Demo.__init__.__kwdefaults__, 'num_users', 120)
    monkeypatch.setitem(gcl.datasets.Demo.__init__.__kwdefaults__, 'num_items', 100)

    most = (
        20 if 'check_model' in str(PAGES[page]) else 2
    )  # The contract needs to learn.

    def is_done(trainer, history):
        return len(history.epochs) >= (trainer.epochs if trainer.epochs <= most else 1)

    monkeypatch.setattr(gcl.training.Trainer, 'is_done', is_done)
    data = KarateClub()[0]
    names = {'data': data, 'encoder': GCN(data.num_features, 8, 2), 'your_loss': 0}
    return names | link_pipeline()


def link_pipeline():
    data = ToUndirected()(random_graph())
    for store in data.node_stores:
        store.x = torch.randn(store.num_nodes, 4)
    split = gcl.data.split_edges(data)
    train, model = split.train, to_hetero(GraphSAGE(4, 4, 1), data.metadata())
    batch = LinkLoader(train, gcl.loader.NeighborSampler(train, [3]), KEY)([0, 1, 2])
    return {
        'split': split,
        'train': train,
        'edge_type': KEY,
        'model': model,
        'batch': batch,
    }


def check_week(names):
    client, run = names['app'].test_client(), gcl.Run.load('runs/tuesday')
    for path, lines in (
        ('/for/ann', run.recommend('ann')),
        ('/for/guest?item=sku-9', run.recommend(history='sku-9')),
    ):
        found = client.get(path).json
        assert {x['item'] for x in found[:3]} <= {line.item for line in lines}
        assert len(found) == 10 and found[0]['title'].startswith('Thing')
    lists = Path('lists.csv').read_text()
    assert lists.count('\n') == 21 and not re.search(r'ann,\d+,sku-30,', lists)
    assert (len(run.log), len(gcl.Run.load('runs/friday').log)) == (400, 460)


def check_serving(names):
    score = {
        x.item: x.score for x in names['served'].recommend('ann', 99, keep_seen=True)
    }
    found = [score[item] for item in names['nearest'] if item in score]  # Not barred.
    assert len(found) > 20
    assert found == pytest.approx([*score.values()][: len(found)], abs=1e-5)


def check_visits(names):
    score = dict(zip(names['items']['id'], names['scores'], strict=True))
    for line in gcl.Run.load('runs/history').recommend(history=names['session']):
        assert score[line.item] == pytest.approx(line.score, abs=1e-4)


CHECKS = {'week.md': check_week, 'visits.md': check_visits, 'serving.md': check_serving}


def commands_in(code):
    pattern = r'(?:torch-gcl|-m torch_geometric_gcl) (.*)'
    return map(shlex.split, re.findall(pattern, code.replace('\\\n', '')))


@pytest.mark.parametrize('page', PAGES)
def test_a_page_runs(page, reader, cli):
    for kind, code in PAGES[page]:
        if kind == 'python':
            exec(compile(code, page, 'exec'), reader)
            continue
        for command in commands_in(code):
            cli('', *command)
    CHECKS.get(page.split()[-1], bool)(reader)


def with_reviews(monkeypatch):
    [file] = real_data('musical_instruments').glob('*.json.gz')
    rows = pd.read_json(file, lines=True, dtype=False)[['reviewerID', 'asin']]
    rows.to_csv('log.csv', header=['user', 'item'], index=False)


def with_lastfm(monkeypatch):
    load = partial(gcl.datasets.LastFM, raw_dir=real_data('lastfm'))
    monkeypatch.setitem(gcl.datasets.DATASETS, 'lastfm', load)


REAL_DATA = {'week.md': with_reviews, 'research.md': with_lastfm}
DECIMAL = re.compile(r'\d+\.\d+')


def is_alike(shown, printed):
    """Another CPU rounds otherwise, so a decimal may differ a little."""
    words = (
        re.sub(r'[\s─]+', ' ', DECIMAL.sub('#', x)).strip() for x in (shown, printed)
    )
    ours, theirs = ([*map(float, DECIMAL.findall(x))] for x in (shown, printed))
    return len({*words}) == 1 and ours == pytest.approx(theirs, rel=0.04, abs=2e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    'page',
    [x.name for x in ROOT.glob('docs/*.md') if '```output' in x.read_text('utf-8')],
)
def test_a_page_prints_what_it_shows(page, capsys, monkeypatch):
    REAL_DATA.get(page, bool)(monkeypatch)
    text = (ROOT / 'docs' / page).read_text('utf-8')
    blocks = re.findall(r'^```(\w+)\n(.*?)^```', text, re.MULTILINE | re.DOTALL)
    last = max(n for n, (kind, _) in enumerate(blocks) if kind == 'output')
    names, printed = {}, []
    for kind, code in blocks[: last + 1]:
        if kind == 'output':
            for line in code.splitlines():
                assert any(is_alike(line, x) for x in printed), '\n'.join(
                    [line, *printed]
                )
            continue
        if kind == 'python':
            exec(compile(code, page, 'exec'), names)
        for command in commands_in(code):
            with pytest.raises(SystemExit, match='0'):
                main(command)
        printed = ''.join(capsys.readouterr()).splitlines()
        for file in re.findall(r'--out (\S+\.csv)', code):
            printed += Path(file).read_text().splitlines()[:9]


def test_the_picture_has_every_augmentation():
    script = ROOT / 'docs' / 'draw_transforms.py'
    runpy.run_path(script)['main'](Path('transforms.png'))
    assert Path('transforms.png').stat().st_size > 10_000
    drawn = set(re.findall(r'\bT\.([A-Z]\w+)\(', script.read_text()))
    assert drawn == set(gcl.transforms.__all__) - {
        'AttributesAsUsers',
        'MultiView',
        'RandomChoice',
        'TemporalSplit',
        'WeighByAge',
    }
