"""No one row, and no one user, decides for everyone."""

import time

import numpy as np
import pandas as pd
import pytest
from helpers import by_user, learned, notes, offered, popularity, rows_of, shop, whole
from hypothesis import given, settings
from hypothesis import strategies as st

import torch_geometric_gcl as gcl

pytestmark = pytest.mark.filterwarnings('ignore::UserWarning')

LOG = shop(num_users=300, num_items=120)
END, USERS = LOG.time.max(), sorted({*LOG.user})


def bot(items, start, seconds):
    times = start + pd.to_timedelta(np.linspace(0, seconds, len(items)).round(), 's')
    return pd.DataFrame({'user': 'bot', 'item': items, 'time': times})


def lists(model, log, **options):
    run = gcl.train(model, log, progress=False, **options)
    return run, by_user(run.recommend(USERS))


def overlap(first, second):
    return np.mean([len({*first[user]} & {*second[user]}) / 10 for user in USERS])


def held_out_users(run):
    return {run.log.ids(0)[n] for n in run.log.pairs[0, run.log.part == 2].tolist()}


@st.composite
def strangers(draw):
    """One further row with any values, or one further user with any rows."""
    rng = np.random.RandomState(draw(st.integers(0, 999)))
    count = draw(st.sampled_from([1, 1, 10, 100, 1000, 5000]))
    kinds = draw(st.sampled_from([1, 5, 120, 1000]))
    prefix = draw(st.sampled_from(['i', 'new']))
    start = END + pd.Timedelta(days=draw(st.sampled_from([-9000, -50, -5, 0, 40, 700])))
    rows = bot(
        [f'{prefix}{n}' for n in rng.randint(kinds, size=count)],
        start,
        draw(st.sampled_from([0, 3600, 4e6])),
    )
    if count == 1:
        rows['user'] = draw(st.sampled_from(['u1', 'bot']))
    rating, weight = (draw(st.sampled_from(x)) for x in ([5, -1, 0, 100], [1, 0, 1e9]))
    return rows.assign(rating=rating, n=weight)


RATED = LOG.assign(
    rating=np.resize([5, 4, 5, 1, 3, 5, 4], len(LOG)), n=1 + LOG.index % 3
)


@pytest.mark.parametrize(
    ('model', 'least', 'count'),
    [('Popularity', 0.9, 30), ('Trending', 0.8, 30), ('Auto', 0.75, 5)],
)
def test_one_row_or_user_leaves_the_lists_of_the_others(model, least, count):
    before = lists(model, RATED, weight_col='n')[1]

    @settings(max_examples=count)
    @given(strangers())
    def check(rows):
        after = lists(model, pd.concat([RATED, rows]), weight_col='n')[1]
        assert overlap(before, after) >= least

    check()


@pytest.mark.parametrize('options', [{}, {'keep_seen': True}, {'horizon': '7d'}])
def test_a_crawler_fills_no_cut(options):
    crawl = bot([f'p{n}' for n in range(900)], END + pd.Timedelta('1s'), 900)
    before, after = (
        lists('Trending', x, **options) for x in (LOG, pd.concat([LOG, crawl]))
    )
    assert held_out_users(after[0]) - {'bot'} == held_out_users(before[0])
    assert overlap(before[1], after[1]) > 0.95 and "such as 'bot'" in notes(after[0])


@pytest.mark.parametrize('model', ['Trending', 'SequentialRules', 'Auto'])
def test_what_is_popular_counts_people(model):
    spam = bot(['spam', 'i3'] * 425, END - pd.Timedelta('1h'), 3600)
    after = lists(model, pd.concat([LOG, spam]))[1]
    assert sum('spam' in items for items in after.values()) <= 3


@pytest.mark.parametrize('stray', ['View', 'odd'])
def test_a_stray_kind_of_event_weighs_no_more_than_a_view(stray):
    rng = np.random.RandomState(0)
    rows = [f'u{rng.randint(60)},i{rng.randint(40)},view' for _ in range(400)]
    rows += [f'u{rng.randint(60)},i{rng.randint(40)},purchase' for _ in range(100)]
    log = rows_of(' '.join([*rows, 'y,other,view', f'z,rare,{stray}']), 'event')
    weights = learned(popularity(log, target_event='purchase'))
    assert weights['z,rare'] <= weights['y,other']
    assert (weights['z,rare'] == weights['y,other']) == (stray == 'View')


def test_a_removal_from_the_cart_is_no_like():
    rows = 'a,y,cart,1 a,y,remove_from_cart,2 a,z,cart,3 b,y,purchase,4 b,z,purchase,4'
    options = {'target_event': 'purchase', 'age_half_life': None}
    run = whole('BuyAgain', rows_of(rows, 'event time'), **options)
    scores = {line.item: line.score for line in run.recommend('a')}
    assert 0 < scores['y'] <= scores['z'] and 'remove_from_cart=0,' in notes(run)


def test_a_kind_counts_by_how_often_it_leads_to_the_target():
    rows = [f'u{n},x,view,1' for n in range(200)] + [
        f'u{n},y,share,1' for n in range(30)
    ]
    rows += [f'u{n},x,cart,2' for n in range(60)] + [f'u{n},x,buy,3' for n in range(40)]
    run = popularity(rows_of(' '.join(rows), 'event time'), target_event='buy')
    view, cart = (40 / 220) ** 0.5, ((40 - 60 * 0.2) / 80) ** 0.5
    right = {'view': view, 'share': 0.1, 'cart': cart, 'buy': 1}
    assert run.fit.schema().rules.event_weights == pytest.approx(right)


@pytest.mark.parametrize('stray', [-1, -99, 0, 100])
def test_one_rating_does_not_move_the_scale(stray):
    rows = [f'g{n},good,5' for n in range(100)] + [f'b{n},bad,1' for n in range(150)]
    log = rows_of(' '.join([*rows, 'me,other,4', f'z,other,{stray}']), 'rating')
    assert offered(popularity(log), 'me') == ['good']


@pytest.mark.parametrize(
    ('counts', 'likes'), [([70, 21, 6, 2, 1], 100), ([45, 10, 10, 10, 25], 45)]
)
def test_counts_fall_steadily_and_ratings_do_not(counts, likes):
    ratings = np.repeat([1, 2, 3, 4, 5], counts)
    log = pd.DataFrame({'user': range(100), 'item': 'x', 'rating': ratings})
    assert len(learned(popularity(log))) == likes


def with_stray(log):
    return pd.concat(
        [log, bot(['stray'], END + pd.Timedelta('730D'), 0).assign(user='u1')]
    )


def test_a_mistyped_year_ages_no_row():
    before, after = (popularity(x, half_life='7d') for x in (LOG, with_stray(LOG)))
    assert offered(after, 'u2')[:3] == offered(before, 'u2')[:3]


def test_a_mistyped_year_makes_no_later_row_early():
    cut = LOG.time.quantile(0.9)
    run, later = popularity(with_stray(LOG[LOG.time < cut])), LOG[LOG.time >= cut]
    assert run.evaluate(later)['counts']['earlier_rows'] == 0
    assert popularity(later, warm_start=run.path).metrics['test']
    assert popularity(later, warm_start=run.path, split='time').metrics['valid']


def test_a_folder_keeps_its_answers_as_the_days_pass(monkeypatch):
    orders = bot(['preorder'] * 80, END + pd.Timedelta('60D'), 0).assign(
        user=USERS[:80]
    )
    monkeypatch.setattr(time, 'time', END.timestamp)
    run = whole('Trending', pd.concat([LOG, orders]), age_half_life='7d')
    before = run.recommend('u99')
    monkeypatch.setattr(time, 'time', (END + pd.Timedelta('70D')).timestamp)
    assert gcl.Run.load(run.path).recommend('u99') == before


def test_one_number_that_is_no_date_is_named():
    log = LOG.assign(time=LOG.time.dt.strftime('%Y%m%d'))
    log.loc[6, 'time'] = '99999999'
    with pytest.raises(ValueError, match='row 7 has 99999999'):
        popularity(log)
