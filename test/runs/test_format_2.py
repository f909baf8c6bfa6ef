"""Each run and export of format 2 must open, answer the same, resume and go on."""

import json
import shutil

import pandas as pd
import pytest
from format_2 import EXPORTS, RUNS, SAVED, answers, resumed
from helpers import learned

import torch_geometric_gcl as gcl
from torch_geometric_gcl.serving import ExportedRun

pytestmark = pytest.mark.filterwarnings('ignore::UserWarning')

EXPECTED = json.loads((SAVED / 'expected.json').read_text())


def assert_answers(run, expected, but=None):
    found = answers(run)
    assert found.keys() == expected.keys()
    for question in expected.keys() - {but}:
        scores = expected[question]
        scale = max(map(abs, scores.values()), default=0)
        assert found[question] == pytest.approx(scores, abs=1e-3 * scale), question


def assert_is(run, expected):
    assert_answers(run, expected['answers'])
    for metrics in (run.metrics, run.evaluate()):
        for part in ('valid', 'test'):
            assert metrics[part] == pytest.approx(expected['metrics'][part], abs=1e-5)


@pytest.mark.parametrize('name', RUNS)
def test_it_opens_with_its_settings_and_answers(name):
    run = gcl.Run.load(SAVED / name)
    assert_is(run, EXPECTED[name])
    # An inner run used to show the defaults in place of how its data was read.
    outer = json.loads((run.path / 'run.json').read_text())['settings']
    for key, value in EXPECTED[name]['settings'].items():
        assert run.settings[key] in (value, outer.get(key, value))


@pytest.mark.parametrize('name', RUNS)
def test_it_resumes_as_it_would_have(name):
    for run in (resumed(name), gcl.Run.load(f'resumed-{name}')):
        assert_is(run, EXPECTED[name]['resumed'])


@pytest.mark.parametrize('name', EXPORTS)
def test_an_export_answers_the_same_and_can_be_made_again(name):
    gcl.Run.load(SAVED / name).export('out')
    expected = EXPECTED[name]['answers'] | EXPECTED[name]['export']
    assert_answers(ExportedRun.load('out'), expected)
    # An old export of vectors lacks the training pairs, and explains by all known ones.
    assert_answers(ExportedRun.load(SAVED / 'exports' / name), expected, but='explain')


@pytest.mark.parametrize('name', ['weights', 'Auto-refit', 'sequences', 'item-table'])
@pytest.mark.parametrize('is_whole', [False, True])
def test_a_warm_start_from_it_learns_each_row_once(name, is_whole):
    old, new = (pd.read_csv(SAVED / f'{file}.csv') for file in ('log', 'later'))
    model, _, options = RUNS[name]
    whole = pd.concat([old, new])
    run = gcl.train(
        model, whole if is_whole else new, warm_start=SAVED / name, progress=False
    )
    assert run.metrics['test'] == gcl.Run.load(SAVED / name).evaluate(new)['later']
    options = {
        k: v
        for k, v in options.items()
        if k in gcl.data.SplitConfig.defaults() or '_col' in k
    }
    fresh = gcl.train(
        'Popularity', whole, progress=False, **{'min_rating': None} | options
    )
    if is_whole:
        assert len(run.log) - len(whole) == run.log.flag('barred').sum()
    if is_whole or name != 'weights':  # The old rows have lost their low ratings.
        assert learned(run).keys() == learned(fresh).keys()


def test_new_weights_cannot_reach_rows_that_have_lost_their_kinds():
    with pytest.raises(ValueError, match="'event_weights' cannot reach"):
        gcl.train(
            'LightGCN',
            SAVED / 'later.csv',
            warm_start=SAVED / 'weights',
            event_weights='view=1,buy=9',
        )


def test_it_is_a_row_and_the_data_of_a_comparison():
    rows = {'old': SAVED / 'EASE', 'new': 'EASE'}
    old, new, _ = gcl.compare(rows, SAVED / 'EASE', progress=False).rows
    assert (
        old['recall@20']
        == new['recall@20']
        == EXPECTED['EASE']['metrics']['test']['recall@20']
    )


def test_a_lost_winner_is_named():
    shutil.rmtree(shutil.copytree(SAVED / 'Auto-refit', 'run') + '/winner')
    with pytest.raises(FileNotFoundError, match='has lost its winner'):
        gcl.Run.load('run')
