"""The sessions and baskets of a log."""

import pandas as pd
import pytest
from helpers import file_of

from torch_geometric_gcl.data import read_interactions

ROWS = 'ann,x,1,a\nann,y,2,a\nann,z,3,b\nbob,x,4,c\n'


def groups(data):
    return pd.factorize(data['interacts'].session.numpy())[0].tolist()


@pytest.mark.parametrize('title', ['session', 'Session ID', 'basket_id', 'InvoiceNo'])
def test_they_are_found_by_their_title(title):
    data = read_interactions(file_of('log.csv', f'user,item,time,{title}\n{ROWS}'))
    assert groups(data) == [0, 0, 1, 2]
    assert f'session={title!r}' in data.notes[0]


def test_any_other_title_can_be_named():
    file = file_of('log.csv', f'user,item,time,trip\n{ROWS}')
    assert 'session' not in read_interactions(file)['interacts']
    assert groups(read_interactions(file, session_col='trip')) == [0, 0, 1, 2]
    with pytest.raises(ValueError, match='tour'):
        read_interactions(file, session_col='tour')


def test_a_log_may_have_sessions_and_no_users():
    data = read_interactions(file_of('log.csv', 'session,item,time\na,x,1\nb,y,2\n'))
    assert data.is_anonymous and data.raw_ids['user'] == ['a', 'b']


def test_an_unknown_visitor_with_a_session_is_no_incomplete_row():
    text = f'user,item,time,session\n{ROWS},x,5,d\n,y,6,d\n,y,7,ann\n'
    data = read_interactions(file_of('log.csv', text))
    assert data.raw_ids['user'] == ['ann', 'bob', 'session:d', 'session:ann']
    assert data['interacts'].num_edges == 7


def test_users_under_an_unusual_title_are_not_passed_over():
    rows = [(f'k{n // 6}', f's{n // 2}', f'i{n % 7}') for n in range(120)]
    log = pd.DataFrame(rows, columns=['kunde', 'session', 'item'])
    with pytest.raises(ValueError, match="'kunde' looks like one"):
        read_interactions(log)
    assert len(read_interactions(log, user_col='kunde').raw_ids['user']) == 20
    assert len(read_interactions(log, session_col='session').raw_ids['user']) == 60
