import json
from pathlib import Path

import pytest
from helpers import build, resolve, train, write_log

import torch_geometric_gcl as gcl
from torch_geometric_gcl._utils.keywords import keywords
from torch_geometric_gcl.runs.studies import journal
from torch_geometric_gcl.runs.studies.search_space import (
    including,
    search_space,
    worked_out,
)


@pytest.fixture(autouse=True)
def log(isolated):
    write_log('log.csv')


def tune(model='XSimGCL', **options):
    usual = {'epochs': 2, 'embedding_dim': 8, 'progress': False, 'out': 'study'}
    return gcl.tune(model, 'log.csv', **usual | options)


def test_the_best_settings_train_to_the_reported_score(monkeypatch):
    parts, evaluate = set(), gcl.tasks.RankingTask.score_lists

    def spy(task, model, part, pairs):
        parts.add((part, task.split.test is None))
        return evaluate(task, model, part, pairs)

    monkeypatch.setattr(gcl.tasks.RankingTask, 'score_lists', spy)
    result = tune(trials=4, cutoffs=[3])
    assert parts == {('valid', True)}
    assert json.loads(Path('study/best.json').read_text()) == result.settings
    assert train(**result.settings).metrics['valid']['recall@3'] == result.value
    untuned = train(embedding_dim=8, cutoffs=[3]).metrics['valid']['recall@3']
    assert untuned == result.start <= result.value


def test_a_resumed_study_is_the_unbroken_one():
    tune(trials=2)
    with pytest.raises(FileExistsError, match='--resume'):
        tune(trials=4)
    with pytest.raises(ValueError, match='its settings differed'):
        tune(trials=4, resume=True, seed=1)
    assert tune(trials=4, resume=True)[:-1] == tune(trials=4, out='other')[:-1]


def test_a_spent_budget_ends_the_first_trial():
    assert tune(minutes=1e-9, epochs=10**6, patience=10**6).num_trials == 1


def test_poor_trials_are_pruned(monkeypatch, capsys):
    monkeypatch.setattr(journal, 'WARM_UP', 1)
    space = {'learning_rate': (1e-4, 1e-1)}
    tune(trials=10, epochs=3, preset='paper', space=space, cutoffs=[3], progress=True)
    assert ': pruned' in capsys.readouterr().err


@pytest.mark.parametrize('cls', gcl.models.ZOO.values(), ids=gcl.models.ZOO)
def test_both_ends_of_a_search_space_can_be_built(cls):
    settings = resolve(cls, None, {'preset': 'paper'})
    own = {name: settings[name] for name in keywords(cls) if name != 'members'}
    settings = worked_out(settings, build(cls, **own)[0])
    space = including(search_space(cls, settings, trainable=False), settings)
    for end in (0, -1):
        chosen = {k: v[end] for k, v in space.items() if k in keywords(cls)}
        model, batches = build(cls, **chosen)
        if model.is_trainable():
            assert sum(model.loss(next(iter(batches))).values()).isfinite()


def test_bad_studies_leave_no_folder():
    with pytest.raises(ValueError, match='needs a validation split'):
        tune(valid_ratio=0)
    with pytest.raises(ValueError, match="Did you mean 'noise'"):
        tune(space={'nosie': (0.1, 0.2)})
    with pytest.raises(ValueError, match='no setting left'):
        gcl.tune('Popularity', 'log.csv', out='study')
    assert not Path('study').exists()
