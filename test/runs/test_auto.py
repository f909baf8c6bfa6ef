import copy
import os
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest
from helpers import pair_set, small_demo, steady_log, train, write_log

import torch_geometric_gcl as gcl
from torch_geometric_gcl.recommenders.auto import search, trials


def small():
    return gcl.datasets.Demo(num_users=150, num_items=120)[0]


def auto(data=None, **options):
    return train(
        'Auto', small() if data is None else data, **{'split': 'random'} | options
    )


def tried(run):
    return [(trial['model'], trial['settings'], trial['valid']) for trial in run.trials]


def test_it_keeps_the_best_on_validation_and_serves_it():
    run = auto(out='run')
    names = [*dict.fromkeys(trial['model'] for trial in run.trials)]
    assert names == ['Popularity', 'GraphFilter', 'EASE', 'ItemKNN', 'XSimGCL', 'Blend']
    best = max(run.trials, key=lambda trial: trial['valid'] or 0)
    assert type(run.model).__name__ == best['model']
    assert run.metrics['valid']['recall@20'] == pytest.approx(best['valid'])
    for again in (gcl.Run.load('run'), auto(out='run', resume=True)):
        assert again.recommend('user-1') == run.recommend('user-1')
        assert (again.path, again.metrics, tried(again)) == (
            Path('run'),
            run.metrics,
            tried(run),
        )


def test_a_test_split_of_the_datas_own_chooses_nothing_and_meets_a_refitted_winner():
    split = gcl.data.split_edges(small(), valid_ratio=0)
    key, runs = split.train.target_edge_type, []
    for half in split.test[key].edge_label_index.chunk(2, dim=1):
        data = copy.copy(split.train)
        data[key].edge_label_index = half
        runs.append(auto(data))
    assert tried(runs[0]) == tried(runs[1])
    assert runs[0].metrics['test'] != runs[1].metrics['test']
    assert pair_set(runs[0].model.edge_index) == pair_set(split.train[key].edge_index)


def test_without_time_it_still_answers(cli):
    write_log('log.csv')
    out = cli('train Auto --data log.csv --minutes 1e-9 --out run')
    assert 'What Auto tried' in out and out.count('no time') == 4
    run = gcl.Run.load('run')
    assert type(run.model) is gcl.models.Popularity and run.recommend('ann-1')
    assert 'What Auto tried' in gcl.report(run).read_text()


def test_a_model_is_left_out_if_finishing_with_it_would_overrun(monkeypatch):
    estimate = trials.Costs.of

    def slow_to_serve(costs, model, settings):
        cost = estimate(costs, model, settings)
        return cost._replace(per_user=4.0) if model == 'EASE' else cost

    monkeypatch.setattr(trials.Costs, 'of', slow_to_serve)
    notes = {t['model']: t.get('note') for t in auto(valid_users=50).trials}
    assert (notes['EASE'], notes['GraphFilter']) == ('no time', None)


@pytest.mark.parametrize('victim', ['XSimGCL', 'Blend', 'the winner'])
def test_after_a_kill_it_answers_and_resumes(victim, monkeypatch):
    finish = trials.Trials._finish

    def die(self, trial, start):
        if trial['model'] == victim:
            raise KeyboardInterrupt
        return finish(self, trial, start)

    def die_at_last(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trials.Trials, '_finish', die)
        patch.setattr(trials.Trials, 'save_winner', die_at_last)
        auto(out='run')
    cut = gcl.Run.load('run')
    before = cut.trials
    best = max(trial['valid'] or 0 for trial in before)
    assert cut.metrics['valid']['recall@20'] == pytest.approx(best)
    resumed, unbroken = gcl.train('Auto', small(), out='run', resume=True), auto()
    assert resumed.trials[: len(before)] == before
    assert tried(resumed) == tried(unbroken) and resumed.metrics == unbroken.metrics


@pytest.mark.parametrize(
    ('line', 'cause'),
    [
        ('train Auto --valid-ratio 0', 'chooses on validation'),
        ('train Auto --minutes 0', "'minutes'"),
        ('train Auto --set noise=0', "setting 'noise'"),
        ('train EASE --minutes 1', "setting 'minutes'"),
        ('tune Auto', 'tunes its models itself'),
    ],
)
def test_mistakes_leave_no_folder(cli, line, cause):
    write_log('log.csv')
    assert cause in cli(f'{line} --data log.csv --out run', status=1)
    assert not Path('run').exists()


def test_a_slow_inverse_waits_for_the_contrastive_model(monkeypatch):
    monkeypatch.setattr(search, 'LINEAR_SHARE', 0)
    run = train('Auto', small_demo('XSimGCL'), epochs=1)
    order = [trial['model'] for trial in run.trials]
    assert order.index('XSimGCL') < order.index('EASE') and order.count('EASE') == 1


def test_its_settings_say_how_the_data_was_split():
    run = train('Auto', steady_log(), k_core=2, repeats='sum', refit=True, out='run')
    for found in (run, gcl.Run.load('run'), run.before_refit):
        assert [found.settings[k] for k in ('k_core', 'repeats', 'split')] == [
            2,
            'sum',
            'time',
        ]


@pytest.mark.parametrize('name', ['winner', 'test', 'refit'])
def test_a_lost_folder_is_named(name):
    train('Auto', steady_log(), refit=True, out='run', minutes=1e-9)
    shutil.rmtree(f'run/{name}')
    with pytest.raises(FileNotFoundError, match=f'has lost its {name}'):
        gcl.Run.load('run')


def test_a_finished_run_serves_as_before_wherever_its_resume_is_killed(monkeypatch):
    options = {'monitor': 'ndcg@10', 'epochs': 1, 'refit': True, 'out': 'run'}
    run, replace = train('Auto', steady_log(), **options), os.replace
    for fatal in count(1):
        calls = count(1)

        def interrupted(*args, fatal=fatal, calls=calls):
            replace(*args)
            if next(calls) == fatal:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            patch.setattr(os, 'replace', interrupted)
            train('Auto', steady_log(), resume=True, **options)
            break
        again = gcl.Run.load('run')
        assert (again.recommend('u0'), again.metrics) == (
            run.recommend('u0'),
            run.metrics,
        )
    assert fatal > 4
