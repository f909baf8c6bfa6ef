"""Questions about many users or items, and answers that a person would accept."""

import subprocess
import sys
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import by_user, shop, train

from torch_geometric_gcl.serving import ExportedRun

pytestmark = pytest.mark.filterwarnings('ignore:.*no training loop')

KINDS = 'tea', 'gear'
KEEN = {f'u{n}' for n in range(0, 40, 2)}


def teas():
    """Even users buy tea and odd ones gear. The keen ones buy 30 times as often."""
    rng, rows = np.random.default_rng(0), []
    for n in range(300):
        count = 150 if f'u{n}' in KEEN else 5
        for item, hour in rng.integers([12, 2400], size=(count, 2)):
            rows.append((f'u{n}', f'{KINDS[n % 2]}{item}', hour))
    log = pd.DataFrame(rows, columns=['user', 'item', 'time'])
    log['time'] = pd.Timestamp('2024-01-01') + pd.to_timedelta(log['time'], 'h')
    return log.sort_values('time')


@pytest.fixture(scope='module')
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp('teas')


@pytest.fixture(scope='module')
def run(folder):
    members = ['Trending', 'BuyAgain', 'EASE']
    run = train('Blend', teas(), members=members, keep_seen=True, out=folder / 'run')
    run.export(folder / 'served', 'numpy')
    return run


def test_an_audience_holds_those_who_buy_most(run):
    assert len({line.user for line in run.audience('tea1', 20)} & KEEN) >= 18


def test_the_items_that_raise_a_score_explain_it(run):
    [line] = run.recommend(history=['tea1', 'tea2'], k=1)
    shares = dict(run.explain(line.item, history=['tea1', 'tea2']))
    assert shares.keys() == {'tea1', 'tea2', '(popularity)'}
    assert min(shares['tea1'], shares['tea2']) > 0
    assert sum(shares.values()) == pytest.approx(line.score, abs=1e-4)


def test_each_user_may_have_their_own_allowed_items(run):
    pairs = pd.DataFrame({'user': ['u0', 'u1'], 'item': ['gear1', 'tea1']})
    for allow in (pairs, {'u0': ['gear1'], 'u1': ['tea1']}):
        found = by_user(run.recommend(['u0', 'u1'], allow=allow))
        assert found == {'u0': ['gear1'], 'u1': ['tea1']}


def test_each_history_of_a_frame_gets_its_own_list(run):
    frame = pd.DataFrame({'user': ['a', 'b'], 'item': ['tea1', 'gear1']})
    alone = [*run.recommend('a', 3, history=['tea1'])]
    alone += run.recommend('b', 3, history=['gear1'])
    for history in (frame, {'a': ['tea1'], 'b': ['gear1']}):
        assert by_user(run.recommend(k=3, history=history)) == by_user(alone)
    assert [x.item.rstrip('0123456789') for x in alone if x.rank == 1] == [*KINDS]


def test_a_history_is_read_by_the_rules_of_the_log():
    run = train('EASE', teas().assign(rating=5), min_rating=4)
    items = ['tea1', 'tea2', 'tea3', 'gear1']
    frame = pd.DataFrame({'item': items, 'rating': [1, 1, 1, 5]})
    assert {x.item[:4] for x in run.recommend(k=5, history=frame)} == {'gear'}


@pytest.mark.parametrize('question', ['similar', 'audience'])
def test_many_items_get_the_answers_of_each(run, question):
    ask = getattr(run, question)
    lines = ask(None, 3)
    assert {line[0] for line in lines} == {*run.items}
    for item in ('tea1', 'gear7'):
        own = [line for line in lines if line[0] == item]
        assert [line.rank for line in own] == [1, 2, 3]
        wanted = [line.score for line in ask(item, 3)]
        assert [line.score for line in own] == pytest.approx(wanted, abs=1e-5)
    assert {line[0] for line in ask(['tea1', 'gear7'], 3)} == {'tea1', 'gear7'}


def test_a_list_that_its_caps_cannot_fill_is_short():
    items = pd.DataFrame({'item': [f'i{n}' for n in range(80)]})
    items['shelf'] = [f's{n % 4}' for n in range(80)]
    run = train('Trending', shop(), items=items)
    found = by_user(run.recommend(['u1', 'u2'], 10, at_most={'shelf': 2}))
    for own in found.values():
        assert sorted(int(item[1:]) % 4 for item in own) == [0, 0, 1, 1, 2, 2, 3, 3]


@pytest.mark.parametrize(
    'command',
    [
        'recommend --user u1',
        'recommend --histories histories.csv',
        'score --pairs histories.csv',
        'similar --all',
        'audience --item tea1 --item gear1',
        'explain --item tea1 --user u0',
    ],
)
def test_every_answering_command_takes_an_export(run, folder, cli, command):
    pairs = pd.DataFrame({'user': ['u0', 'u1'], 'item': ['tea1', 'gear1']})
    pairs.to_csv('histories.csv', index=False)
    name, options = command.split(maxsplit=1)
    of_run, of_export = (
        cli(f'{name} {folder / x} {options}') for x in ('run', 'served')
    )
    assert of_run == of_export
    assert len(of_run.splitlines()) > 2


@pytest.mark.parametrize(
    'times',
    [('21.03.2024 12:00', '14.02.2024 00:00'), ('45372.5', '45336')],
)
def test_a_file_of_histories_is_read_as_a_log_is(run, folder, cli, times):
    Path('saved.csv').write_text(
        f'Customer;SKU;Date\na;tea1;{times[0]}\na;gear1;{times[1]}\n'
    )
    history = [('tea1', '2024-03-21 12:00'), ('gear1', '2024-02-14')]
    found = pd.read_csv(
        StringIO(cli(f'recommend {folder / "run"} --histories saved.csv'))
    )
    wanted = pd.DataFrame(run.recommend('a', history=history))
    pd.testing.assert_frame_equal(found, wanted, check_dtype=False, atol=1e-5)


def test_a_single_answer_needs_no_torch(run, folder):
    script = f"""import sys
sys.modules['torch'] = None
from torch_geometric_gcl.cli import main
main(['recommend', {str(folder / 'run')!r}, '--user', 'u1', '-k', '1'])"""
    done = subprocess.run(
        [sys.executable, '-c', script], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    [line] = ExportedRun.load(folder / 'served').recommend('u1', 1)
    assert done.stdout.splitlines()[1].startswith(f'u1,1,{line.item},')
