import re
import runpy
import sys

import pytest
import torch
from helpers import ROOT, pyg_root
from torch_geometric.data import Batch, Data
from torch_geometric.utils import stochastic_blockmodel_graph

from examples import contrast_methods as methods

# Chance is 0.5 and 0.25; popularity has a recall of 0.13 on the demo.
LEAST = {
    'hetero_link_prediction': 0.7,
    'node_classification': 0.8,
    'plain_loop': 0.25,
    'lightning_loop': 0.25,
}


@pytest.fixture
def scores(monkeypatch, capsys):
    def run(name, *args):
        monkeypatch.setattr(sys, 'argv', [name, *args])
        runpy.run_path(ROOT / 'examples' / f'{name}.py')
        out = capsys.readouterr().out
        return [float(score) for score in re.findall(r'test .*?(0\.\d+)', out)]

    return run


def test_every_example_is_run():
    names = {file.stem for file in (ROOT / 'examples').glob('*.py')}
    assert names == {*LEAST, 'contrast_methods', 'pyg_light_gcn'}


@pytest.mark.parametrize('name', LEAST)
def test_it_learns(scores, name):
    [score] = scores(name)
    assert score > LEAST[name]


def test_pyg_light_gcn(scores):
    bpr, ours = scores('pyg_light_gcn', '--epochs', '10', '--demo')
    assert ours > bpr > 0.05


@pytest.mark.parametrize(
    'key', [key for key in methods.RECIPES if key[1] in ('Cora', 'MUTAG')], ids=' '.join
)
def test_a_method_lowers_its_loss(key):
    def graph(size):
        edges = stochastic_blockmodel_graph([size] * 2, 0.02 + 0.3 * torch.eye(2))
        return Data(torch.rand(2 * size, 24).round(), edges)

    graphs = [graph(30)] if key[1] == 'Cora' else [graph(n) for n in range(3, 12)]
    recipe = methods.RECIPES[key]._replace(width=24, epochs=30, learning_rate=0.01)
    contrast, data = methods.build(recipe, graphs), Batch.from_data_list(graphs)

    def loss():
        torch.manual_seed(1)
        return sum(
            contrast(data, positives=data.get(recipe.positives)).item()
            for _ in range(3)
        )

    before = loss()
    methods.pretrain(contrast, graphs, recipe)
    assert loss() < before - 0.1


def test_the_methods_as_a_command(monkeypatch, capsys):
    monkeypatch.setattr(
        sys, 'argv', ['', 'InfoGraph', 'MUTAG', '--root', pyg_root('MUTAG')]
    )
    methods.main()
    assert float(capsys.readouterr().out.split()[-1]) > 0.8
