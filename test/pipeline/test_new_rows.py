"""A warm start on a file of only the new rows."""

from pathlib import Path

import pytest
import torch
from helpers import by_user, named_pairs, timed_log, train

import torch_geometric_gcl as gcl

pytestmark = pytest.mark.filterwarnings('ignore:.*(popular items|no training loop)')

LOG = timed_log(num_users=60)
OLD, NEW = LOG[LOG.time < 90], LOG[LOG.time >= 90]


def pairs(log):
    return {*zip(log.user, log.item, strict=True)}


def learned(run):
    return named_pairs(run, run.task.split.train[run.task.edge_type].edge_index)


def weights(run):
    (user, item), weight = run.model.edge_index.tolist(), run.model.pair_weight.tolist()
    return {
        (run.users[u], run.items[i]): w
        for u, i, w in zip(user, item, weight, strict=True)
    }


@pytest.mark.parametrize('log', [NEW, LOG], ids=['new rows', 'whole log'])
@pytest.mark.parametrize('name', ['XSimGCL', 'GraphFilter', 'Blend', 'Auto'])
def test_the_new_rows_are_learned_beside_the_old(name, log):
    old = train(name, OLD, split='time', out='old')
    new = train(name, log, warm_start='old', out='new')
    assert type(new.model) is type(old.model)
    assert learned(new) == learned(old) | (pairs(NEW) - pairs(OLD))
    assert set(new.users) == set(LOG.user) and new.metrics['test']
    for user, items in by_user(gcl.Run.load('new').stream(k=99)).items():
        assert not set(items) & set(LOG.item[LOG.user == user])
    count = len(pairs(OLD) - pairs(log))
    said = f"{count} pair(s) of '{Path('old').resolve()}' are not in this data"
    assert (said in ' '.join(new.task.describe())) == (count > 0)


def test_a_flag_drops_the_pairs_that_the_log_lacks(cli):
    train('EASE', OLD, refit=True, out='old')
    (log := LOG[LOG.user != 'u3']).to_csv('log.csv', index=False)
    for flag, wanted in (('', pairs(log) | pairs(OLD)), ('--drop-missing', pairs(log))):
        cli(f'train EASE --data log.csv --warm-start old --out new{flag} {flag}')
        assert learned(run := gcl.Run.load(f'new{flag}')) == wanted
    assert 'are dropped' in ' '.join(run.task.describe())


def test_an_inherited_ratio_of_0_hides_no_test_file():
    train(data=OLD, valid_ratio=0, test_ratio=0, out='old')
    Path('log').mkdir()
    NEW[NEW.time < 100].to_csv('log/train.csv', index=False)
    test = LOG.drop_duplicates(['user', 'item']).query('time >= 100')
    test.to_csv('log/test.csv', index=False)
    run = train(data='log', warm_start='old')
    assert run.metrics['test'] == run.evaluate(test)['later']


@pytest.mark.parametrize('log', [NEW, LOG], ids=['new rows', 'whole log'])
def test_weights_and_barred_items_are_those_of_a_fresh_run(log):
    options = {
        'weight_col': 'rating',
        'repeats': 'sum',
        'half_life': 30,
        'min_rating': 2,
    }
    train('ItemKNN', OLD, refit=True, out='old', **options)
    warm = train('ItemKNN', log, warm_start='old')
    fresh = train('ItemKNN', LOG, refit=True, **options)
    assert weights(warm) == pytest.approx(weights(fresh))
    lists = [{line[::2] for line in run.stream(k=99)} for run in (warm, fresh)]
    assert lists[0] == lists[1]


def test_the_new_rows_come_last_in_a_sequence():
    train('SASRec', OLD, split='time', out='old', epochs=1)
    warm = train('SASRec', NEW, warm_start='old', epochs=1)
    first = LOG.drop_duplicates(['user', 'item'])
    found = [(warm.users[u], warm.items[i]) for u, i in warm.model.edge_index.T]
    assert found == [*zip(first.user, first.item, strict=True)]


@pytest.mark.parametrize('name', ['XSimGCL', 'Blend'])
def test_few_new_rows_get_a_short_training_day_after_day(name):
    def own(run):
        return run.settings.get('members', {}).get('XSimGCL', run.settings)

    def table(run):
        model = run.model.members[1] if name == 'Blend' else run.model
        return model.embedding[run.users.index('u0')]

    runs = [gcl.train(name, OLD, refit=True, out='0', progress=False)]
    for day, rows in enumerate((NEW[NEW.time < 97], NEW[NEW.time >= 97])):
        runs.append(
            gcl.train(name, rows, warm_start=f'{day}', out=f'{day + 1}', progress=False)
        )
        assert torch.cosine_similarity(table(runs[-1]), table(runs[0]), 0) > 0.99
    first, second, third = (own(run)['learning_rate'] for run in runs)
    assert first > second == third and own(runs[2])['epochs'] == 1

    task = gcl.tasks.RankingTask(runs[2].task.split, replay=1)
    drawn = [
        (runs[2].users[user], runs[2].items[item])
        for batch in task.batches(torch.device('cpu'))
        for user, item in zip(
            batch['user'].src_index, batch['item'].dst_pos_index, strict=True
        )
    ]
    new = learned(runs[2]) - learned(runs[1])
    assert new < set(drawn) and len(drawn) == 2 * len(new)
