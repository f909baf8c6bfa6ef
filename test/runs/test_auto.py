import copy
import shutil
import time
from pathlib import Path

import pandas as pd
import pytest
import torch
from helpers import pair_set, steady_log, train, write_log

import torch_geometric_gcl as gcl
from torch_geometric_gcl._utils import memory
from torch_geometric_gcl.recommenders.auto import trials
from torch_geometric_gcl.recommenders.auto.record import Record
from torch_geometric_gcl.recommenders.costs import Costs
from torch_geometric_gcl.tasks.top_k import TopKTask

pytestmark = pytest.mark.usefixtures('short_blends')


def small():
    return gcl.datasets.Demo(num_users=150, num_items=120)[0]


def auto(data=None, **options):
    return train(
        'Auto', small() if data is None else data, **{'split': 'random'} | options
    )


def tried(run):
    return [(trial['model'], trial['settings'], trial['valid']) for trial in run.trials]


def notes(run):
    return {trial['model']: trial.get('note') for trial in run.trials}


def test_it_chooses_on_validation_and_serves_it():
    run = auto(out='run')
    names = [*dict.fromkeys(trial['model'] for trial in run.trials)]
    assert names == [
        'Popularity',
        'SoftmaxGCL',
        'EASE',
        'GraphFilter',
        'ItemKNN',
        'Blend',
    ]
    [best] = [trial for trial in run.trials if trial.get('wins')]
    assert best['valid'] > 0.95 * max(trial['valid'] or 0 for trial in run.trials)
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


def test_a_model_whose_lists_are_too_dear_is_left_out(monkeypatch):
    estimate = Costs.of

    def slow_to_serve(costs, model, settings):
        cost = estimate(costs, model, settings)
        return cost._replace(per_user=4.0) if model == 'EASE' else cost

    monkeypatch.setattr(Costs, 'of', slow_to_serve)
    found = notes(auto(valid_users=50))
    assert (found['EASE'], found['GraphFilter']) == ('too slow', None)


def test_a_model_within_its_limit_on_items_can_be_fitted_again_on_more(monkeypatch):
    user, item = small()['interacts'].edge_index
    log = pd.DataFrame({'user': user, 'item': item, 'time': torch.randperm(len(user))})
    late = log[-40:].assign(item=range(1000, 1040), time=log.time.max())
    limit = log.item.nunique()
    monkeypatch.setitem(gcl.models.EASE.__init__.__kwdefaults__, 'max_items', limit)
    others = 'SoftmaxGCL,SequentialRules,GraphFilter,ItemKNN,Blend'
    run = gcl.train('Auto', pd.concat([log, late]), without=others, progress=False)
    assert type(run.model).__name__ == 'EASE' and len(run.items) == limit + 40


@pytest.mark.parametrize(
    ('error', 'note'),
    [(MemoryError(), 'no memory'), (RuntimeError('odd'), 'failed: RuntimeError: odd')],
)
def test_a_trial_that_fails_is_noted_and_skipped(monkeypatch, error, note):
    def fail(self):
        raise error

    monkeypatch.setattr(gcl.models.EASE, 'solve', fail)
    run = auto(out='run')
    assert notes(run)['EASE'] == note and notes(run)['GraphFilter'] is None
    assert gcl.Run.load('run').recommend('user-1') == run.recommend('user-1')


@pytest.mark.parametrize(
    ('membership', 'file'),
    [('0::/pod/own', 'pod/memory.max'), ('4:memory:/', 'memory/memory.limit_in_bytes')],
)
def test_nothing_is_tried_beyond_a_containers_limit(monkeypatch, membership, file):
    Path('cgroup').write_text(f'5:cpu:/\n{membership}\n')
    Path(file).parent.mkdir()
    Path(file).write_text('1000000\n')
    monkeypatch.setattr(memory, 'MEMBERSHIP', Path('cgroup'))
    monkeypatch.setattr(memory, 'GROUPS', Path())
    assert notes(auto())['EASE'] == 'no memory'


def test_a_slower_machine_makes_the_same_trials(monkeypatch):
    quick, clock = auto(), time.perf_counter
    monkeypatch.setattr(time, 'perf_counter', lambda: 100 * clock())
    assert tried(auto(minutes=1e6)) == tried(quick)


def test_a_family_that_is_far_behind_is_tried_once(monkeypatch):
    monkeypatch.setattr(gcl.models.EASE, 'solve', lambda self: None)
    found = auto().trials
    assert [trial['model'] for trial in found].count('EASE') == 1
    assert 'EASE' not in found[-1]['settings'].get('members', {})


@pytest.mark.parametrize(
    ('gains', 'winner'), [([0.2, -0.19], 'EASE'), ([0.005, 0.005], 'SoftmaxGCL')]
)
def test_only_a_gain_beyond_the_noise_displaces_a_simpler_model(
    monkeypatch, gains, winner
):
    """Both gains have the same mean over the users."""

    def validate_by_user(task, model):
        name = type(model).__name__
        recall = torch.full((100,), 0.5 if name in ('EASE', 'SoftmaxGCL') else 0.1)
        recall += torch.tensor(gains * 50) * (name == 'SoftmaxGCL')
        return {'recall@20': float(recall.mean())}, recall

    monkeypatch.setattr(TopKTask, 'validate_by_user', validate_by_user)
    assert type(auto(without='Blend').model).__name__ == winner


@pytest.mark.parametrize('victim', ['EASE', 'Blend', 'the winner'])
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
        patch.setattr(Record, 'save_winner', die_at_last)
        auto(out='run')
    cut = gcl.Run.load('run')
    before = cut.trials
    best = max(before, key=lambda trial: trial['valid'] or 0)
    assert type(cut.model).__name__ == best['model']
    if best['model'] != 'Blend':  # Its trial goes by users that it has not learned.
        assert cut.metrics['valid']['recall@20'] == pytest.approx(best['valid'])
    resumed, unbroken = gcl.train('Auto', small(), out='run', resume=True), auto()
    kept = [{k: x for k, x in t.items() if k != 'wins'} for t in resumed.trials]
    assert kept[: len(before)] == before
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


def test_a_broken_device_ends_the_search_and_a_resume_goes_on(monkeypatch):
    def fail(*args, **options):
        raise torch.AcceleratorError('an illegal memory access was encountered')

    with monkeypatch.context() as patch:
        patch.setattr(gcl.models.SoftmaxGCL, 'loss', fail)
        with pytest.raises(torch.AcceleratorError):
            auto(out='run')
    assert tried(auto(out='run', resume=True)) == tried(auto())
