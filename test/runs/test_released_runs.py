"""Every model's run from the first release must load, answer the same, and resume."""

import json

import pytest
from released_runs import SAVED, answers, next_epoch, open_run, terms

EXPECTED = {
    file.parent.name: json.loads(file.read_text())
    for file in sorted(SAVED.glob('*/expected.json'))
}
TRAINED = [name for name, expected in EXPECTED.items() if 'terms' in expected]


def test_no_run_is_missing():
    assert (len(EXPECTED), len(TRAINED)) == (36, 32)


@pytest.mark.parametrize('name', EXPECTED)
def test_it_answers_the_same(name):
    run = open_run(name)
    assert run.settings == json.loads((run.path / 'run.json').read_text())['settings']
    found = answers(run)
    for question, scores in EXPECTED[name]['answers'].items():
        scale = max(map(abs, scores.values()))
        assert found[question] == pytest.approx(scores, abs=1e-3 * scale), question
    saved, now = run.metrics['test'], run.evaluate()['test']
    assert {key: now[key] for key in saved} == pytest.approx(saved, abs=1e-5)


@pytest.mark.parametrize('name', TRAINED)
def test_its_loss_has_the_same_terms(name):
    assert terms(name) == pytest.approx(EXPECTED[name]['terms'], rel=1e-4)


@pytest.mark.parametrize('name', TRAINED)
def test_it_resumes_to_the_same_losses(name):
    assert next_epoch(name) == pytest.approx(EXPECTED[name]['next epoch'], rel=1e-3)
