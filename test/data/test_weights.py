import pandas as pd
import pytest
import torch
from helpers import KEY, graph
from logs import learned

from torch_geometric_gcl.data import read_interactions, split_edges
from torch_geometric_gcl.data.interactions import DROPPED, EDGE_TYPE

WHOLE = {'valid_ratio': 0, 'test_ratio': 0}
LOG = pd.DataFrame(
    [
        ('ann', 'a', 2, 'view', '2024-01-01'),
        ('ann', 'a', 1, 'purchase', '2024-01-03'),
        ('ann', 'b', 4, 'view', '2024-01-03'),
        ('bob', 'b', 3, 'cart', '2024-01-05'),
        ('ann', 'a', 7, 'view', '2024-01-05'),
    ],
    columns=['user', 'item', 'n', 'kind', 'time'],
)


def weights(data):
    user, item = data[EDGE_TYPE].edge_index
    weight = data[EDGE_TYPE].edge_weight[(2 * user + item).argsort()]
    return pytest.approx((weight / weight[0]).tolist())


@pytest.mark.parametrize(
    'given', ['view=1, cart=3,purchase=5', {'view': 1, 'cart': 3, 'purchase': 5}]
)
def test_counts_and_events_multiply(given):
    data = read_interactions(LOG, weight_col='n', event_col='kind')
    train = learned(data, event_weights=given, repeats='sum')
    assert weights(train) == [1, 4 / (2 + 5 + 7), 9 / (2 + 5 + 7)]


@pytest.mark.parametrize(
    ('options', 'wanted'),
    [
        ({}, [2, 4, 3]),
        ({'repeats': 'last'}, [7, 4, 3]),
        ({'repeats': 'sum'}, [10, 4, 3]),
        ({'half_life': '2d'}, [2 / 4, 4 / 2, 3]),
        ({'half_life': '48h', 'repeats': 'sum'}, [2 / 4 + 1 / 2 + 7, 4 / 2, 3]),
    ],
    ids=str,
)
def test_a_pair_gets_one_weight(options, wanted):
    split = split_edges(read_interactions(LOG, weight_col='n'), **options, **WHOLE)
    for data in (split.train, split.known):
        assert weights(data) == [x / wanted[0] for x in wanted]
        assert data[EDGE_TYPE].edge_weight.mean() == pytest.approx(1)


def test_no_row_after_the_cut_adds_to_a_training_weight():
    data = read_interactions(LOG, weight_col='n')
    split = split_edges(
        data, split='time', valid_ratio=0, test_ratio=0.3, repeats='sum'
    )
    assert weights(split.train) == [1, 4 / 3]
    assert weights(split.known) == [1, 0.4, 0.3]
    assert 'test rows are those from 2024-01-05 00:00:00 UTC' in split.train.notes[-1]


def test_a_row_of_weight_0_is_neither_learned_nor_listed():
    given = {'view': 0, 'cart': 1, 'purchase': 1}
    data = read_interactions(LOG, event_col='kind')
    data = split_edges(data, event_weights=given, **WHOLE).known
    assert data[EDGE_TYPE].edge_index.tolist() == [[0, 1], [0, 1]]
    assert data[EDGE_TYPE][DROPPED].tolist() == [[0], [1]]


@pytest.mark.parametrize('bad', [-1, float('inf'), float('nan')])
def test_a_bad_weight_is_refused_by_row(bad):
    with pytest.raises(ValueError, match='the first is row 3'):
        read_interactions(LOG.assign(n=[1, 1, bad, 1, 1], qty=1), weight_col='n')
    data = graph([[0, 0], [0, 1]], 1, 2)
    data[KEY].edge_weight = torch.tensor([1.0, bad])
    with pytest.raises(ValueError, match='the first is edge 1'):
        split_edges(data, **WHOLE)


def test_bad_options_are_named():
    with pytest.raises(ValueError, match="as 'view=1,purchase=1,cart=1'"):
        learned(read_interactions(LOG, event_col='kind'))
    with pytest.raises(ValueError, match="lacks the log's event.s. 'cart'"):
        learned(
            read_interactions(LOG, event_col='kind'), event_weights='view=1,purchase=2'
        )
    with pytest.raises(ValueError, match="needs one of the units.*as '30d'"):
        split_edges(read_interactions(LOG), half_life=30, **WHOLE)
    with pytest.raises(ValueError, match="give the log a 'time' column"):
        split_edges(read_interactions(LOG.drop(columns='time')), half_life=30)


def test_a_time_split_never_cuts_within_one_time():
    log = pd.DataFrame(
        {'user': range(10), 'item': 0, 'time': [1] * 3 + [2] * 4 + [3] * 3}
    )
    split = split_edges(read_interactions(log), split='time')
    parts = [data[EDGE_TYPE].edge_label_index[0].tolist() for data in split[1:3]]
    assert parts == [[3, 4, 5, 6], [7, 8, 9]]
    with pytest.raises(ValueError, match='all have one time'):
        split_edges(read_interactions(log.assign(time='2024-01-01')), split='time')
