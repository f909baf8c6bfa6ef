"""Each run and export of format 3 must open, answer the same, resume and go on."""

import json
import shutil

import pytest
from format_3 import EXPORTS, RUNS, SAVED, answers

import torch_geometric_gcl as gcl
from torch_geometric_gcl.serving import ExportedRun

pytestmark = [
    pytest.mark.filterwarnings('ignore::UserWarning'),
    pytest.mark.usefixtures('short_blends'),
]

EXPECTED = json.loads((SAVED / 'expected.json').read_text())


def assert_answers(run, name):
    found, expected = answers(run), EXPECTED[name]['answers']
    assert found.keys() == expected.keys()
    for question, scores in expected.items():
        scale = max(map(abs, scores.values()), default=0)
        assert found[question] == pytest.approx(scores, abs=1e-3 * scale), question


@pytest.mark.parametrize('name', RUNS)
def test_it_opens_with_its_settings_and_answers(name):
    run, expected = gcl.Run.load(SAVED / name), EXPECTED[name]
    assert_answers(run, name)
    assert run.settings == expected['settings']
    for metrics in (run.metrics, run.evaluate()):
        for part in ('valid', 'test'):
            assert metrics[part] == pytest.approx(expected['metrics'][part], abs=1e-5)


@pytest.mark.parametrize('name', EXPORTS)
def test_its_old_export_and_a_new_one_answer_as_the_run_did(name):
    """With weights, that release's export disagreed with its run."""
    assert_answers(ExportedRun.load(SAVED / 'exports' / name), name)
    gcl.Run.load(SAVED / name).export('out')
    assert_answers(ExportedRun.load('out'), name)


@pytest.mark.parametrize('name', ['timed', 'weights', 'Auto'])
def test_a_finished_run_that_is_resumed_keeps_its_answers(name, cli):
    out = shutil.copytree(SAVED / name, 'run')
    run = gcl.train(RUNS[name][0], SAVED / 'log.csv', out=out, resume=True)
    assert_answers(run, name)
    assert_answers(gcl.Run.load(out), name)
    best = next(iter(EXPECTED[name]['answers']['list of u0']))
    assert f'u0,1,{best},' in cli('recommend run --user u0')


def test_a_killed_search_goes_on_with_its_trials():
    out = shutil.copytree(SAVED / 'Auto-killed', 'run')
    before = gcl.Run.load(out).trials
    run = gcl.train('Auto', SAVED / 'log.csv', out=out, resume=True)
    assert [x['valid'] for x in run.trials] == [x['valid'] for x in before]
    assert run.metrics['test'] and len(run.recommend('u0')) == 10


def test_a_warm_start_from_it_keeps_the_weights():
    run = gcl.train('Blend', SAVED / 'later.csv', warm_start=SAVED / 'timed')
    expected = EXPECTED['warm-start']['metrics']['test']
    assert run.metrics['test'] == pytest.approx(expected, abs=1e-5)
    old = gcl.Run.load(SAVED / 'timed').model.weights
    assert all(run.model.weights[name].equal(x) for name, x in old.items())
