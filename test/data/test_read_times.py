from datetime import UTC, datetime

import pytest
from logs import BIG, read

from torch_geometric_gcl.data import split_edges


def with_times(*times, **options):
    rows = [f'a;{n};{time}\n' for n, time in enumerate(times)]
    return read(''.join(['user;item;time\n', *rows]), **options)


@pytest.mark.parametrize(
    'spelling',
    [
        *(
            '%Y-%m-%d %H:%M',
            '%Y-%m-%dT%H:%M:%SZ',
            '%Y/%m/%d %H:%M:%S',
            '%d.%m.%Y %H:%M',
        ),
        *('%d/%m/%Y %H:%M', '%m/%d/%Y %I:%M %p', '%d %b %Y %H:%M', '%B %d, %Y %H:%M'),
    ],
)
def test_spellings_of_dates(spelling):
    times = [datetime(2024, *x, tzinfo=UTC) for x in ((2, 1, 15, 4), (1, 13, 0, 30))]
    data = with_times(*(time.strftime(spelling) for time in times))
    assert data['interacts'].time.tolist() == [time.timestamp() for time in times]


def test_times_keep_their_zones_and_digits():
    zoned = with_times('1970-01-01T03:00:00+02:00', '1970-01-01 02:00:00')
    assert zoned['interacts'].time.tolist() == [3600, 7200]
    assert with_times(*BIG)['interacts'].time.tolist() == BIG
    assert with_times(1, '2,5')['interacts'].time.tolist() == [1, 2.5]


@pytest.mark.parametrize(
    ('times', 'cause'),
    [
        (
            ['01/01/2024', '01/02/2024'],
            "two ways.*row 2, with '01/02/2024'.*--time-format",
        ),
        (['13/01/2024', '01/13/2024'], 'not all spelled in one way'),
        (['2024-01-01', 'soon'], "no number or date.*row 2, with 'soon'"),
        (['1', ''], 'without a time'),
    ],
)
def test_an_unclear_time_is_an_error_once_it_is_needed(times, cause):
    data = with_times(*times)
    assert any('Ignored the time' in note for note in data.notes)
    with pytest.raises(ValueError, match=cause):
        split_edges(data, split='time')
    with pytest.raises(ValueError, match=cause):
        with_times(*times, time_col='time')


def test_a_format_settles_a_date():
    data = with_times('01/02/1970', time_format='%m/%d/%Y')
    assert data['interacts'].time.tolist() == [86400]


def seconds(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ('text', 'options', 'utc'),
    [
        ('2024-01-01 01:00 PM', {}, (2024, 1, 1, 13)),
        ('2024-01-01 12:05:00 am', {}, (2024, 1, 1, 0, 5)),
        ('2024-01-01 10:00:00 Asia/Tokyo', {}, (2024, 1, 1, 1)),
        ('13 Jul 2024 10:00 America/New_York', {}, (2024, 7, 13, 14)),
        ('2024-07-01 10:00:00 PDT', {}, (2024, 7, 1, 17)),
        ('2024-07-01 10:00:00 UTC', {}, (2024, 7, 1, 10)),
        ('2024-07-01T10:00-03:30', {}, (2024, 7, 1, 13, 30)),
        ('Mon, 01 Jul 2024 10:00:00 +0200', {}, (2024, 7, 1, 8)),
        ('2024-07-01 10:00:00,5', {}, (2024, 7, 1, 10, 0, 0, 500_000)),
        ('2024-07-01 10:00:00 BST', {'time_zone': 'Europe/London'}, (2024, 7, 1, 9)),
        ('2024-07-01 10:00:00', {'time_zone': 'Europe/London'}, (2024, 7, 1, 9)),
        ('2024-07-01T10:00:00Z', {'time_zone': 'Asia/Tokyo'}, (2024, 7, 1, 10)),
        ('1012024', {'time_format': '%d%m%Y'}, (2024, 1, 1)),
        ('1704067200000', {'time_format': 'unix'}, (2024, 1, 1)),
    ],
)
def test_clocks_and_zones(text, options, utc):
    assert with_times(text, **options)['interacts'].time.tolist() == [seconds(*utc)]


@pytest.mark.parametrize(
    ('times', 'cause', 'advice', 'right'),
    [
        (
            ['31122023', '01012024'],
            "end in the year.*'%d%m%Y'",
            {'time_format': '%d%m%Y'},
            [seconds(2023, 12, 31), seconds(2024, 1, 1)],
        ),
        (
            ['12312023', '1012024'],
            'end in the year.*--time-format number',
            {'time_format': 'number'},
            [12312023, 1012024],
        ),
        (
            ['311223', '010124'],
            'end in the year',
            {'time_format': 'number'},
            [311223, 10124],
        ),
        (
            ['1704067200', '1604067200000', '1504067200000000'],
            '2 row.*finer unit.*row 2.*--time-format unix',
            {'time_format': 'unix'},
            [1704067200, 1604067200, 1504067200],
        ),
        (
            ['2024-01-01 10:00:00 GMT', '2024-07-01 10:00:00 BST'],
            'one of several.*row 2.*--time-zone',
            {'time_zone': 'Europe/London'},
            [seconds(2024, 1, 1, 10), seconds(2024, 7, 1, 9)],
        ),
        (
            ['5', ''],
            'without a time.*--skip-incomplete',
            {'skip_incomplete': True},
            [5],
        ),
    ],
)
def test_the_advice_on_unclear_times_works(times, cause, advice, right):
    with pytest.raises(ValueError, match=cause):
        split_edges(with_times(*times), split='time')
    data = with_times(*times, time_col='time', **advice)
    assert data['interacts'].time.tolist() == right


def test_a_format_does_not_settle_an_unclear_zone():
    with pytest.raises(ValueError, match='one of several'):
        with_times('2024 10:00 BST', time_col='time', time_format='%Y %H:%M %Z')
    with pytest.raises(ValueError, match="'time_zone'.*'BST'"):
        with_times(1, time_zone='BST')


@pytest.mark.parametrize(
    ('times', 'said'),
    [
        (['20240102', '20231231'], 'from 2023-12-31 00:00:00 UTC to 2024-01-02'),
        (
            ['1704067200000', '1706659200000'],
            'from 2024-01-01 00:00:00 UTC to 2024-01-31',
        ),
        (['0', '7'], 'from the time 0 to the time 7'),
        (
            ['2024-01-02', '2023-12-31'],
            'from 2023-12-31 00:00:00 UTC to 2024-01-02',
        ),
    ],
)
def test_the_kind_and_range_of_the_times_are_said(times, said):
    assert said in with_times(*times).notes[0]


@pytest.mark.parametrize('text', ['2024-01-01 10:00 Mars/Base', '99:99', 'infinity'])
def test_an_unused_time_cannot_fail(text):
    data = with_times(text)
    assert data['interacts'].num_edges == 1 and text in data.unread['time']


def test_row_order_stands_in_for_time():
    text = '1 30 10 20\n2 20 30 10 40\n'
    with pytest.raises(ValueError, match='--row-order'):
        split_edges(read(text, 'log.txt'), split='time')
    data = read(text, 'log.txt', row_order=True)
    test = split_edges(data, split='leave-one-out').test['interacts'].edge_label_index
    assert [data.raw_ids['item'][n] for n in test[1]] == ['20', '40']
    with pytest.raises(ValueError, match='row_order'):
        read(text, 'log.txt', row_order=True, time_col='time')
