"""The metrics are those of the lists that `recommend` gives."""

import copy
import math
from pathlib import Path
from statistics import fmean

import pandas as pd
import pytest
import torch
from helpers import by_user, graph, named_pairs, small_demo, timed_log, train
from hypothesis import given, settings
from hypothesis import strategies as st

import torch_geometric_gcl as gcl
from torch_geometric_gcl.data.interactions import DROPPED
from torch_geometric_gcl.models import ZOO

pytestmark = pytest.mark.filterwarnings('ignore:.*(popular items|no training loop)')

PLAIN = [name for name, cls in ZOO.items() if cls.task.name in ('ranking', 'next-item')]
CASES = [
    (name, split)
    for name in (*PLAIN, 'Auto')
    for split in ('random', 'time', 'leave-one-out')
    if split != 'random' or name == 'Auto' or ZOO[name].task.name == 'ranking'
]
SMALL = {'epochs': 1, 'cutoffs': [5]}


def by_hand(lists, pairs, k=5):
    wanted = {}
    for user, item in pairs:
        wanted.setdefault(user, set()).add(item)
    recall, ndcg = [], []
    for user, items in wanted.items():
        ranks = [n for n, item in enumerate(lists.get(user, [])) if item in items]
        best = sum(1 / math.log2(n + 2) for n in range(min(len(items), k)))
        recall.append(len(ranks) / len(items))
        ndcg.append(sum(1 / math.log2(n + 2) for n in ranks) / best)
    return pytest.approx([fmean(recall), fmean(ndcg)], abs=1e-6)


def reported(metrics, prefix=''):
    return [metrics[f'{prefix}recall@5'], metrics[f'{prefix}ndcg@5']]


def at_the_cut(run, part):
    """The run as it would serve before that part's rows had come."""
    key, split = run.task.edge_type, run.task.split
    known = copy.copy(getattr(split, part))
    known[key][DROPPED] = split.known[key].get(DROPPED)
    task = type(run.task)(gcl.data.Split(split.train, known=known))
    return gcl.Run(run.path, run.model, task, run.settings, run.history)


def check(run, prefix=''):
    trained = {
        user
        for user, _ in named_pairs(
            run, run.task.split.train[run.task.edge_type].edge_index
        )
    }
    for part in ('valid', 'test'):
        store = getattr(run.task.split, part)[run.task.edge_type]
        targets = store.edge_label_index
        if 'edge_label' in store:
            targets = targets[:, store.edge_label > 0]
        pairs, metrics = named_pairs(run, targets), run.metrics[part]
        lists = by_user(at_the_cut(run, part).stream(k=5))
        assert reported(metrics, prefix) == by_hand(lists, pairs)
        cold = {pair for pair in pairs if pair[0] not in trained}
        if cold and pairs - cold and not prefix:
            assert reported(metrics, 'cold_user_') == by_hand(lists, cold)
            assert reported(metrics, 'warm_user_') == by_hand(lists, pairs - cold)


@pytest.mark.parametrize(('name', 'split'), CASES)
def test_every_model_and_split(name, split):
    options = {'split': split, 'min_rating': 2, **SMALL}
    run = train(name, timed_log(len(name)), **options)
    check(run)
    assert ('cold_user_recall@5' in run.metrics['test']) == (split == 'time')


@pytest.mark.parametrize('name', ['MCCLK', 'MIDGN', 'ContentBPR', 'SimCLR'])
def test_the_other_tasks(name):
    run = train(name, small_demo(name), **SMALL)
    check(run, 'served_' * (run.task.name == 'cold-start'))


@settings(max_examples=25)
@given(
    st.integers(0, 999),
    st.sampled_from(['Popularity', 'ItemKNN', 'GraphFilter', 'LightGCN']),
    st.fixed_dictionaries(
        {
            'split': st.sampled_from(['time', 'random', 'leave-one-out']),
            'min_rating': st.sampled_from([None, 3]),
            'keep_seen': st.booleans(),
            'repeats': st.sampled_from(['first', 'last', 'sum']),
            'half_life': st.sampled_from([None, 20]),
            'weight_col': st.sampled_from([None, 'rating']),
        }
    ),
)
def test_any_log_and_options(seed, name, options):
    check(train(name, timed_log(seed), **options, **SMALL))


@pytest.mark.parametrize('name', ['XSimGCL', 'EASE'])
def test_files_of_ones_own_are_scored_on_the_very_lists_of_the_folder(name):
    log = timed_log().drop_duplicates(['user', 'item'])
    Path('log').mkdir()
    part = pd.cut(log.time, [-1, 60, 80, 999], labels=['train', 'valid', 'test'])
    for label, rows in log.groupby(part, observed=True):
        rows.to_csv(f'log/{label}.csv', index=False)
    run, test = train(name, 'log', **SMALL), log[part == 'test']
    assert set(test.user) - set(run.users)
    lists = by_user(run.stream(test.user.unique(), 5, unknown_users='popular'))
    assert reported(run.metrics['test']) == by_hand(
        lists, test[['user', 'item']].values
    )

    later = run.evaluate('log/test.csv')
    assert later['later'] == run.metrics['test']
    assert later['baseline']['later'] == run.baseline['test']
    assert later['counts']['unknown_users'] == len(set(test.user) - set(run.users))
    assert later['counts']['unknown_items'] == len(set(test.item) - set(run.items)) > 0
    published = train(name, 'log', protocol='published', **SMALL)
    assert published.metrics['test']['recall@5'] < run.metrics['test']['recall@5']


def test_a_later_log_is_read_as_the_first_was(cli):
    log = timed_log().rename(columns={'user': 'who'})
    log[log.time < 80].to_csv('log.csv', index=False)
    log[log.time >= 70].to_csv('later.csv', index=False)
    run = train('EASE', user_col='who', min_rating=3, refit=True, out='run', **SMALL)
    liked = log[log.rating >= 3]
    old, new = (
        {*zip(x.who, x.item, strict=True)}
        for x in (liked[liked.time < 80], liked[liked.time >= 70])
    )
    scores = gcl.Run.load('run').evaluate('later.csv')
    lists = by_user(run.stream({user for user, _ in new}, 5, unknown_users='popular'))
    assert reported(scores['later']) == by_hand(lists, new - old)
    assert scores['counts']['seen_pairs'] == len(new & old) > 0
    out = cli('evaluate run --data later.csv')
    assert f'{scores["baseline"]["later"]["recall@5"]:.4f}' in out and 'unknown' in out
    assert 'every pair of this log' in cli('evaluate run --data log.csv', status=1)


@pytest.mark.parametrize('name', ['XSimGCL', 'LightGCN', 'GraphFilter', 'Blend'])
def test_every_user_is_explained_by_the_score_that_was_served(name):
    run = train(name, timed_log(), split='time', **SMALL)
    cold = run.task.is_cold(torch.arange(len(run.users))).tolist()
    learned = {item for _, item in named_pairs(run, run.model.edge_index)}
    known = named_pairs(run, run.task.split.known[run.task.edge_type].edge_index)
    folded = [
        user for user, item in known if cold[run.users.index(user)] and item in learned
    ]
    assert folded
    for user in {*folded, *run.users[:8]}:
        [best] = run.recommend(user, 1)
        reasons = run.explain(best.item, user, k=99)
        assert sum(x.score for x in reasons) == pytest.approx(best.score, abs=1e-4)
        if user in folded:
            own = [item for name, item in known if name == user]
            assert run.recommend(history=own, k=1)[0].item == best.item


@pytest.mark.parametrize('name', ['MFBPR', 'XSimGCL', 'SASRec', 'EASE', 'Popularity'])
def test_an_item_without_a_training_pair_is_never_listed(name):
    run = train(name, timed_log(), split='time', **SMALL)
    learned = {item for _, item in named_pairs(run, run.model.edge_index)}
    new, *_ = sorted(set(run.items) - learned)
    lines = [*run.stream(k=99), *run.recommend(history=[run.items[0], new], k=99)]
    if name != 'Popularity':
        lines += run.similar(run.items[0], 99)
    assert {line.item for line in lines} == learned
    with pytest.raises(ValueError, match='no training pair'):
        run.similar(new)


def test_a_low_rating_bars_an_item_beside_a_history_too():
    log = timed_log().drop_duplicates(['user', 'item'])
    run = train('LightGCN', log, min_rating=3, **SMALL)
    for user, rows in log.groupby('user'):
        for options in ({}, {'history': run.items[:2]}, {'keep_seen': True}):
            listed = {line.item for line in run.recommend(user, 99, **options)}
            assert listed and not listed & set(rows.item[rows.rating < 3])


@pytest.mark.parametrize('name', ['Popularity', 'ItemKNN', 'GraphFilter'])
def test_ties_do_not_follow_the_order_of_the_log(name):
    rows = pd.DataFrame(
        [(f'u{n}', f'i{n}') for n in range(30)], columns=['user', 'item']
    )
    options = {'valid_ratio': 0, 'test_ratio': 0} | {'GraphFilter': {'rank': 0}}.get(
        name, {}
    )
    first, second = (
        by_user(train(name, log, **options).stream(k=7)) for log in (rows, rows[::-1])
    )
    assert first == second


def test_tied_vectors_go_by_count_and_then_by_id():
    data = graph([[0, 0], [1, 5], [2, 5]], 3, 40)
    lists = []
    for ids in (list(range(40)), [0, 4, 3, 2, 1, 5, *range(39, 5, -1)]):
        data.raw_ids = {'item': ids}
        model = gcl.models.MFBPR(data).requires_grad_(False)
        model.embedding.fill_(1)
        lists.append([ids[n] for n in model.recommend(torch.tensor([0]), 9)[1][0]])
    assert lists[0] == lists[1] and lists[0][0] == 5


def test_repeat_purchases_are_targets_and_are_listed():
    log = timed_log()
    run = train('Popularity', log, split='time', keep_seen=True, **SMALL)
    test, key = run.task.split.test, run.task.edge_type
    late = log[log.time >= test.start_time]
    targets = named_pairs(run, test[key].edge_label_index)
    assert targets == {*zip(late.user, late.item, strict=True)}
    assert targets & named_pairs(run, test[key].edge_index)
    own = set(log.item[log.user == run.users[0]])
    assert own <= {line.item for line in run.recommend(run.users[0], 99)}
    assert not own & {x.item for x in run.recommend(run.users[0], 99, keep_seen=False)}
    with pytest.raises(ValueError, match='cannot have keep_seen'):
        train('SASRec', log, keep_seen=True)


def test_folds_roll_forward_in_time(cli):
    (log := timed_log(num_users=80)).to_csv('log.csv', index=False)
    result = gcl.compare(['EASE'], 'log.csv', folds=3, out='out', progress=False)
    runs = [gcl.Run.load(f'out/ease-0-fold-{n}') for n in (1, 2, 3)]
    starts = [run.task.split.test.start_time for run in runs]
    first = log.drop_duplicates(['user', 'item'])
    for run, start, stop in zip(runs, starts, [*starts[1:], 999], strict=True):
        window, test = first[first.time.between(start, stop - 1)], run.task.split.test
        targets = named_pairs(run, test[run.task.edge_type].edge_label_index)
        assert targets == {*zip(window.user, window.item, strict=True)}
        assert len(window) == pytest.approx(len(first) / 10, rel=0.2)
        assert run.task.split.train[run.task.edge_type].time.max() < start
    *_, ours, theirs = result.rows
    assert (ours['fold'], theirs['model']) == ('all', 'Popularity')
    mean = fmean(run.metrics['test']['recall@20'] for run in runs)
    assert ours['recall@20'] == pytest.approx(mean)
    out = cli('compare EASE --data log.csv --folds 3 --out out')
    assert f'| all | 1 | {mean:.4f}' in out
