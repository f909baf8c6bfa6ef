"""What a list may hold."""

import pandas as pd
import pytest
import torch
from helpers import by_user, graph, named_pairs, offered, rows_of, timed_log, train

import torch_geometric_gcl as gcl
from torch_geometric_gcl.serving import ExportedRun

pytestmark = pytest.mark.filterwarnings('ignore:.*(popular items|no training loop)')

SMALL = {'epochs': 1, 'cutoffs': [5]}


@pytest.mark.parametrize('name', ['XSimGCL', 'LightGCN', 'GraphFilter', 'Blend'])
def test_every_user_is_explained_by_the_score_that_was_served(name):
    log = timed_log()
    run = train(name, log, **SMALL)
    trained = {user for user, _ in named_pairs(run, run.model.edge_index)}
    learned = {item for _, item in named_pairs(run, run.model.edge_index)}
    known = named_pairs(run, run.task.split.known[run.task.edge_type].edge_index)
    folded = [user for user, item in known if user not in trained and item in learned]
    assert folded
    for user in {*folded, *run.users[:8]}:
        [best] = run.recommend(user, 1)
        reasons = run.explain(best.item, user, k=99)
        assert sum(x.score for x in reasons) == pytest.approx(best.score, abs=1e-4)
        if user in folded:
            own = [item for name, item in known if name == user]
            seen = log.item[log.user == user].tolist()  # Also those with low ratings.
            assert run.recommend(history=own, k=1, deny=seen)[0].item == best.item


@pytest.mark.parametrize('shares', [[1, 1], None])
@pytest.mark.parametrize('other', ['Popularity', 'Trending', 'EASE'])
def test_a_blend_explains_the_whole_score_of_a_history(other, shares):
    run = train('Blend', timed_log(), members=['ItemKNN', other], shares=shares)
    run.export('out')
    history = ['i1', 'i2', 'i6']
    for served in (run, ExportedRun.load('out')):
        for line in served.recommend(history=history, k=3):
            reasons = served.explain(line.item, history=history)
            assert sum(x.score for x in reasons) == pytest.approx(line.score, abs=1e-4)


@pytest.mark.parametrize('name', ['MFBPR', 'XSimGCL', 'SASRec', 'EASE', 'Popularity'])
def test_an_item_without_a_training_pair_is_never_listed(name):
    run = train(name, timed_log(), **SMALL)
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


def test_a_request_overrides_whether_seen_items_stay():
    log = timed_log().drop(columns='rating')
    run = train('Popularity', log, keep_seen=True, refit=True)
    own = set(log.item[log.user == 'u0'])
    assert own <= {line.item for line in run.recommend('u0', 99)}
    assert not own & {line.item for line in run.recommend('u0', 99, keep_seen=False)}


@pytest.mark.parametrize('name', ['ItemKNN', 'EASE', 'GraphFilter'])
def test_where_seen_items_stay_the_usual_one_comes_first(name):
    log, options = (
        rows_of('a,x ' * 9 + 'a,y b,y b,z'),
        {'valid_ratio': 0, 'test_ratio': 0},
    )
    run = gcl.train(name, log, keep_seen=True, repeats='sum', progress=False, **options)
    run.export('served')
    assert offered(run, 'a')[0] == offered(ExportedRun.load('served'), 'a')[0] == 'x'
