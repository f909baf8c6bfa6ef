"""An id is taken for what it is, and rows have no order that their times do not
give."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import edges_of, file_of, notes, offered, popularity, rows_of, train, whole
from scipy import sparse

pytestmark = pytest.mark.filterwarnings('ignore::UserWarning')

LOG = rows_of('u1,a u2,a u2,b u3,c')


def test_the_entities_of_a_knowledge_graph_are_no_items():
    triples = 'a,written_by,ann / b,written_by,ann / ann,born_in,peru / a,set_in,peru'
    graph = file_of('kg.csv', f'head,relation,tail / {triples}')
    run = whole('MultiViewGCL', LOG, relations=graph, epochs=1)
    assert offered(run, 'u1') == ['b', 'c'] and '1 of its rows reach no item' in notes(
        run
    )


def test_a_square_matrix_joins_users():
    def save(name, pairs, shape):
        matrix = sparse.coo_matrix((np.ones(len(pairs)), np.array(pairs).T), shape)
        Path('soc', name).write_bytes(pickle.dumps(matrix))

    Path('soc').mkdir()
    save('trn_mat.pkl', [(0, 0), (1, 1), (2, 2), (3, 0)], (4, 3))
    save('tst_mat.pkl', [(0, 1)], (4, 3))
    for name in ('trust_mat.pkl', 'other.pkl'):
        save(name, [(0, 3), (3, 0), (1, 2), (2, 1)], (4, 4))
        assert name in notes(popularity('soc'))
        run = popularity('soc', relations=f'soc/{name}')
        assert [key[::2] for key in edges_of(run)] == [('user', 'user')]
        assert len(run.items) == 3


@pytest.mark.parametrize('items', ['abc', '123'])
@pytest.mark.parametrize('text', ['1 2 1 / 2 3 1', 'source,target / 1,2 / 2,3'])
def test_a_table_of_numbers_joins_the_users_that_it_matches(text, items):
    log = pd.DataFrame({'user': [1, 2, 3], 'item': [*items]})
    run = popularity(log, relations=file_of('trust.txt', text))
    assert edges_of(run) == {('user', 'trust', 'user'): {('1', '2'), ('2', '3')}}


@pytest.mark.parametrize(
    ('titles', 'second', 'ends'),
    [
        ('item,brand', lambda n: n % 5, ('item', 'brand')),
        ('user,group', lambda n: n % 7, ('user', 'group')),
        ('user,referrer', lambda n: 39 - n, ('user', 'referrer')),
        ('user,referrer', lambda n: 39 - 2 * (n % 20), ('user', 'user')),
        ('user,friend_id', lambda n: n % 7, ('user', 'user')),
        ('item1,item2', lambda n: n % 7, ('item', 'item')),
    ],
)
def test_titles_settle_whether_numbers_match_by_chance(titles, second, ends):
    log = pd.DataFrame({'user': range(40), 'item': range(40)})
    rows = ' / '.join(f'{n},{second(n)}' for n in range(40))
    run = popularity(log, relations=file_of('more.csv', f'{titles} / {rows}'))
    assert [key[::2] for key in edges_of(run)] == [ends]


def test_numbers_that_fit_both_users_and_items_are_refused():
    with pytest.raises(ValueError, match='could be users or items'):
        popularity(rows_of('1,1 2,2 3,3'), relations=file_of('more.txt', '1 3 / 3 2'))


@pytest.mark.parametrize('word', ['NA', '\\N', 'null'])
def test_a_word_for_nothing_with_many_rows_is_no_user(word):
    rows = ' / '.join(f'{word};{item}' for item in 'abcd')
    log = file_of('log.csv', f'user_id;item_id / {rows} / 7;a / 8;e')
    with pytest.raises(
        ValueError, match="4 row.s. without any 'user'.*--skip-incomplete"
    ):
        popularity(log)
    run = popularity(log, skip_incomplete=True)
    assert sorted(run.users) == ['7', '8'] and 'skipped 4 row(s)' in notes(run)
    later = file_of('new.csv', f'user_id;item_id / {word};a / 9;a')
    assert sorted(popularity(later, warm_start=run.path).users) == ['7', '8', '9']


@pytest.mark.parametrize(
    'cells',
    [
        ['N1 N2 N3', 'N2 N4', 'N1 N4 N5'],
        ['[1, 2, 3]', '[2, 4]', '[1, 4, 5]'],
        ['tea|milk|jam', 'milk|tea', 'jam|tea|egg'],
    ],
)
def test_cells_that_are_lists_are_refused(cells):
    log = pd.DataFrame({'user': [1, 2, 3], 'history': cells})
    with pytest.raises(ValueError, match="'history' are lists"):
        popularity(log, item_col='history')


def test_names_of_several_words_are_no_lists():
    names = ['Green tea 250 g', 'Red mug', 'Big red tea mug', 'Mug, red', 'Red mug']
    assert len(popularity(pd.DataFrame({'user': range(5), 'item': names})).items) == 4


@pytest.mark.parametrize('title', ['referrer', 'contact', 'invited_by'])
@pytest.mark.parametrize('rows', ['bob,ann-77 / cy,bob', 'bob,ann-77'])
def test_no_file_holds_a_forgotten_user_of_a_relation(title, rows):
    log = rows_of('bob,x cy,y')
    old = popularity(log, relations=file_of('links.csv', f'user,{title} / {rows}'))
    run = popularity(log, warm_start=old.path, forget='ann-77')
    assert b'ann-77' in (old.path / 'events.pt').read_bytes()
    assert not any(b'ann-77' in file.read_bytes() for file in run.path.iterdir())


def test_a_group_outlives_the_user_of_its_number():
    log = rows_of('1,x 2,y 3,y')
    old = popularity(log, relations=file_of('in.csv', 'user,group / 1,1 / 2,1 / 3,2'))
    run = popularity(log, warm_start=old.path, forget='1')
    assert edges_of(run) == {('user', 'in', 'group'): {('2', '1'), ('3', '2')}}


@pytest.mark.parametrize('name', ['brand', 'item', 'user'])
def test_a_relation_may_have_the_name_of_a_kind_of_node(name):
    brands = file_of(f'{name}.csv', 'item,brand / a,acme / b,acme')
    run = whole('MultiViewGCL', LOG, relations=[brands], epochs=1)
    assert [*edges_of(run).values()] == [{('a', 'acme'), ('b', 'acme')}]


def test_a_test_file_leaves_each_user_their_last_item_to_validate_on():
    def lines(steps):
        rows = (' '.join(str((u + j) % 15) for j in steps) for u in range(20))
        return ' / '.join(f'{u}:{row}' for u, row in enumerate(rows))

    file_of('seq/train.txt', lines(range(5)))
    file_of('seq/test.txt', lines([5]))
    log = train('SequentialRules', 'seq', row_order=True).log
    held = log.pairs[:, log.part == 1].T.tolist()
    found = {int(log.ids(0)[user]): int(log.ids(1)[item]) for user, item in held}
    assert found == {user: (user + 4) % 15 for user in range(20)}


def test_rows_of_one_time_have_no_order():
    rng = np.random.RandomState(0)
    items = np.sort([rng.choice(100, 8, replace=False) for _ in range(100)])
    user = np.arange(800) // 8
    log = pd.DataFrame({'user': user, 'item': items.ravel(), 'time': user % 30})
    runs = [
        train('SASRec', x, split='leave-one-out') for x in (log, log.sample(frac=1))
    ]
    assert runs[0].metrics == runs[1].metrics
    held = runs[0].log.pairs[1, runs[0].log.part == 2].tolist()
    assert 40 < np.mean([int(runs[0].log.ids(1)[n]) for n in held]) < 60


@pytest.mark.parametrize('step', [1, -1])
def test_a_return_undoes_a_purchase_of_its_own_time(step):
    rows = 'a,x,2024-03-01,1 a,x,2024-03-01,-1 b,y,2024-03-02,1'
    log = rows_of(rows, 'time quantity')[::step]
    assert offered(popularity(log), 'b') == []
    run = whole('BuyAgain', rows_of('c,x,2024-03-01 c,y,2024-03-01', 'time'))
    scores = run.recommend('a', history=log[log.user == 'a'], keep_seen=True)
    assert scores == run.recommend('a', history=[], keep_seen=True)
