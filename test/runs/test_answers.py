import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from helpers import assert_near, small_demo, train, write_log

import torch_geometric_gcl as gcl

pytestmark = pytest.mark.usefixtures('short_blends')

WHOLE = {'valid_ratio': 0, 'test_ratio': 0}
IDS = ['007', '7', 'NA', '9007199254740993123', '=1+1', 'a,"b"', 'é\nü']


@pytest.fixture
def seen():
    return write_log('log.csv')


@pytest.fixture
def run(seen):
    train(out='run', embedding_dim=8, **WHOLE)
    Path('log.csv').unlink()
    return gcl.Run.load('run')


def items(lines):
    return [line.item for line in lines]


def test_a_list_is_the_best_of_what_is_allowed(run, seen):
    user, item = (x.double() for x in run.model.vectors())
    score = dict(zip(run.items, item @ user[run.users.index('ann-2')], strict=True))
    allow, deny = run.items[::2], run.items[::3]
    left = set(allow) - set(deny) - seen['ann-2']
    lines = run.recommend('ann-2', 100, allow=allow, deny=deny)
    assert items(lines) == sorted(left, key=score.get, reverse=True)
    assert run.recommend('ann-2', allow=[]) == []


def test_everyone_is_streamed_in_blocks(run, monkeypatch):
    alone = [line[:3] for user in run.users for line in run.recommend(user, 3)]
    monkeypatch.setattr('torch_geometric_gcl.serving.lines.BLOCK', 20)
    assert [line[:3] for line in run.stream(k=3)] == alone


def test_similar_items_are_by_cosine(run):
    vectors = F.normalize(run.model.vectors()[1].double())
    cosine, found = vectors @ vectors[run.items.index('sku-5')], run.similar('sku-5', 4)
    scores = torch.tensor([line.score for line in found])
    assert_near(scores, cosine.topk(5).values[1:])
    assert_near(scores, cosine[[*map(run.items.index, items(found))]])
    assert 'sku-5' not in items(found)


def test_the_fold_in_of_a_known_history_is_that_user(run, seen):
    own, new = run.recommend('ann-4'), run.recommend(history=seen['ann-4'])
    assert items(new) == items(own)
    assert [x.score for x in new] == pytest.approx([x.score for x in own], abs=1e-6)


def test_the_reasons_add_up_to_the_score(run, seen):
    [best] = run.recommend('ann-4', 1)
    reasons = run.explain(best.item, 'ann-4', k=100)
    shares = [reason.score for reason in reasons]
    assert set(items(reasons)) == seen['ann-4']
    assert shares == sorted(shares, reverse=True)
    assert sum(shares) == pytest.approx(best.score, abs=1e-6)


@pytest.mark.parametrize('name', gcl.models.ZOO)
def test_every_model_answers_from_its_folder(name):
    trained = train(name, small_demo(name), epochs=1, out='run')
    run = gcl.Run.load('run')
    user = run.users[1]
    assert run.recommend(user, 3) == trained.recommend(user, 3) != []
    assert run.evaluate() == trained.metrics
    if isinstance(run.model, gcl.models.RatingModel):
        with pytest.raises(ValueError, match='cannot score a bare history'):
            run.recommend(history=run.items[:3])
        return
    new = items(run.recommend(history=run.items[:3], k=4))
    assert len(new) == 4 and not set(new) & set(run.items[:3])
    reasons = items(run.explain(new[0], history=run.items[:3]))
    assert set(reasons) - {'(popularity)'} == set(run.items[:3])


def test_no_history_gives_popular_items_and_says_so(run, seen):
    count = {item: sum(item in own for own in seen.values()) for item in run.items}
    with pytest.warns(UserWarning, match='most popular'):
        lines = run.recommend('new', 5, history=[])
    assert [count[item] for item in items(lines)] == sorted(count.values())[:-6:-1]


def test_an_unknown_item_is_an_error_unless_it_may_be_skipped(run):
    with pytest.raises(ValueError, match="Unknown item 'x' and 1 more"):
        run.recommend(history=['sku-1', 'x', 'y'])
    with pytest.warns(UserWarning, match="'x': skipped"):
        lines = run.recommend(history=['sku-1', 'x'], skip_unknown=True)
    assert lines == run.recommend(history='sku-1')


@pytest.fixture
def odd_run():
    rows = [(user, IDS[(n + 1) % len(IDS)]) for n, user in enumerate(IDS)]
    return train(data=pd.DataFrame(rows, columns=['user', 'item']), **WHOLE)


def test_saved_lists_keep_the_ids(odd_run):
    wanted = [line[:3] for line in odd_run.stream(k=6)]
    assert {line[0] for line in wanted} == {line[2] for line in wanted} == set(IDS)
    odd_run.save_lists('lists.parquet', k=6)
    assert [row[1:4] for row in pd.read_parquet('lists.parquet').itertuples()] == wanted
    for raw, formula in ((True, '=1+1'), (False, "'=1+1")):
        odd_run.save_lists('lists.csv', k=6, raw=raw)
        with open('lists.csv', encoding='utf-8', newline='') as file:
            users = [row['user'] for row in csv.DictReader(file)]
        assert users == [user.replace('=1+1', formula) for user, *_ in wanted]


@pytest.mark.parametrize('form', ['parquet', 'numpy'])
def test_exported_vectors_give_the_scores(odd_run, form):
    odd_run.export('out', form)
    read = pd.read_parquet if form == 'parquet' else np.load
    user, item = (
        dict(zip(table['id'], table['vector'], strict=True))
        for table in map(read, sorted(Path('out').glob('*s.*'), reverse=True))
    )
    assert set(user) == set(item) == set(IDS) and item['7'].dtype == np.float32
    for line in odd_run.stream():
        assert user[line.user] @ item[line.item] == pytest.approx(line.score, abs=1e-6)


@pytest.mark.parametrize(
    'deny',
    [
        {'ann-1': ['sku-20', 'sku-21'], 'ann-2': 'sku-30'},
        [('ann-1', 'sku-20'), ('ann-1', 'sku-21'), ('ann-2', 'sku-30')],
        pd.DataFrame(
            {
                'item': ['sku-20', 'sku-21', 'sku-30'],
                'user': ['ann-1', 'ann-1', 'ann-2'],
            }
        ),
    ],
    ids=['dict', 'pairs', 'frame'],
)
def test_each_user_has_a_deny_list(run, deny, monkeypatch):
    monkeypatch.setattr('torch_geometric_gcl.serving.lines.BLOCK', 80)
    own = {'ann-0': [], 'ann-2': ['sku-30'], 'ann-1': ['sku-20', 'sku-21']}
    wanted = [x[:3] for user in own for x in run.recommend(user, 40, deny=own[user])]
    assert [line[:3] for line in run.recommend([*own], 40, deny=deny)] == wanted
    assert len(wanted) == 3 * 28 - 3
    folded = items(run.recommend('ann-1', 40, history=['sku-0'], deny=deny))
    assert len(folded) == 28 - 3 and not {'sku-20', 'sku-21'} & set(folded)


def test_a_dictionary_is_never_read_as_its_keys(run):
    with pytest.raises(ValueError, match="Unknown user 'sku-20' in 'deny'"):
        run.recommend('ann-1', deny={'sku-20': ['sku-21']})
    with pytest.raises(ValueError, match="Unknown user 'sku-20' in 'allow'"):
        run.recommend('ann-1', allow={'sku-20': ['sku-21']})


def test_an_unknown_user_need_not_fail_a_batch(run):
    batch, own = ['nobody', 'ann-1'], run.recommend('ann-1', 3)
    with pytest.raises(ValueError, match="Unknown user 'nobody'.*--unknown-users"):
        run.recommend(batch)
    for options in ({'unknown_users': 'skip'}, {'skip_unknown': True}):
        with pytest.warns(UserWarning, match="'nobody': skipped"):
            assert run.recommend(batch, 3, **options) == own
    with pytest.warns(UserWarning, match='most popular'):
        popular = run.recommend('nobody', 3, history=[])
    with pytest.warns(UserWarning, match="'nobody': served the most popular"):
        assert run.recommend(batch, 3, unknown_users='popular') == popular + own


@pytest.mark.parametrize('edit', ['load', 'in place'])
def test_no_answer_is_stale(run, seen, edit):
    write_log('log.csv')
    other = train(embedding_dim=8, seed=1, preset='paper', num_layers=3, **WHOLE)

    def answers(run):
        return (
            run.recommend('ann-1'),
            run.similar('sku-1'),
            run.explain('sku-30', 'ann-1'),
        )

    assert answers(run) != answers(other)
    with torch.no_grad():
        if edit == 'load':
            run.model.load_state_dict(other.model.state_dict())
        else:
            run.model.embedding.copy_(other.model.embedding)
    assert answers(run) == answers(other)
