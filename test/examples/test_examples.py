import re
import runpy
import sys

import pytest
from helpers import ROOT, real_data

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
    assert names == {*LEAST, 'pyg_light_gcn'}


@pytest.mark.parametrize('name', LEAST)
def test_it_learns(scores, name):
    [score] = scores(name)
    assert score > LEAST[name]


@pytest.mark.parametrize(('data', 'epochs'), [('demo', '30'), ('lastfm', '12')])
def test_pyg_light_gcn(scores, data, epochs):
    """The epochs reach past the dip that the contrast causes at first."""
    source = ['--demo'] if data == 'demo' else ['--raw-dir', str(real_data(data))]
    without, with_contrast = scores('pyg_light_gcn', '--epochs', epochs, *source)
    assert without != with_contrast and min(without, with_contrast) > 0.1
