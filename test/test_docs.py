"""Runs each page's Python and `torch-gcl` commands, in order and at toy size."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from helpers import ROOT, small_demo
from torch_geometric.datasets import KarateClub
from torch_geometric.nn import GCN

import torch_geometric_gcl as gcl

BLOCK = re.compile(r'^```(python|sh)\n(.*?)^```', re.MULTILINE | re.DOTALL)
PAGES = {
    page.name: blocks
    for page in (ROOT / 'README.md', *sorted((ROOT / 'docs').glob('*.md')))
    if (blocks := BLOCK.findall(page.read_text('utf-8')))
    and any(kind == 'python' or 'torch-gcl ' in code for kind, code in blocks)
}


@pytest.fixture
def reader(monkeypatch):
    """Provides what the pages say that their reader has; gives the names."""
    rows = (
        f'{user or "ann"},sku-{(3 * user + day) % 40},{1 + day % 5},2024-03-{day:02}\n'
        for user in range(20)
        for day in range(1, 14)
    )
    Path('log.csv').write_text(''.join(['user,item,rating,time\n', *rows]))
    Path('sold-out.txt').write_text('sku-3\n')
    for name in ('lastfm', 'yelp2018'):
        monkeypatch.setitem(gcl.datasets.DATASETS, name, lambda: [small_demo('SGL')])

    def is_done(trainer, history):
        return len(history.epochs) >= (trainer.epochs if trainer.epochs <= 20 else 1)

    monkeypatch.setattr(gcl.training.Trainer, '_is_done', is_done)
    data = KarateClub()[0]
    return {'data': data, 'encoder': GCN(data.num_features, 8, 2), 'your_loss': 0}


@pytest.mark.parametrize('page', PAGES)
def test_a_page_runs(page, reader, cli):
    for kind, code in PAGES[page]:
        if kind == 'python':
            exec(compile(code, page, 'exec'), reader)
            continue
        for line in re.findall(r'(?:torch-gcl|-m torch_geometric_gcl) (.*)', code):
            cli('', *shlex.split(line))


def test_the_picture_has_every_transform():
    script = ROOT / 'docs' / 'draw_transforms.py'
    runpy.run_path(script)['main'](Path('transforms.png'))
    assert Path('transforms.png').stat().st_size > 10_000
    drawn = set(re.findall(r'\bT\.([A-Z]\w+)\(', script.read_text()))
    assert drawn == set(gcl.transforms.__all__) - {'MultiView', 'RandomChoice'}
