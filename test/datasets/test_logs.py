import hashlib
import os
from pathlib import Path

import pandas as pd
import pytest
from helpers import popularity, real_data

from torch_geometric_gcl.datasets import LOGS, log_file

BEAUTY = {
    'Beauty_item_org_rank.txt': b'1 7 8 9\n2 8 9 7\n',
    'Beauty_time_org_rank.txt': b'1 10 30 50\n2 20 30 40\n',
}


@pytest.fixture
def raw(monkeypatch):
    """A folder with the source of a tiny `beauty-time`."""
    (folder := Path('raw')).mkdir()
    for name, content in BEAUTY.items():
        (folder / name).write_bytes(content)
    files = {name: hashlib.sha256(x).hexdigest() for name, x in BEAUTY.items()}
    monkeypatch.setitem(LOGS, 'beauty-time', LOGS['beauty-time']._replace(files=files))
    return folder


def test_a_log_is_prepared_once_and_sorted_by_time(raw):
    file = log_file('beauty-time', raw)
    assert pd.read_csv(file).to_numpy().tolist() == [
        *([1, 7, 10], [2, 8, 20], [1, 8, 30]),
        *([2, 9, 30], [2, 7, 40], [1, 9, 50]),
    ]
    assert sorted(os.listdir(raw)) == sorted(BEAUTY)
    assert log_file('beauty-time') == file


def test_a_run_takes_a_log_by_its_name(raw):
    run = popularity('Beauty-Time', raw_dir=raw, valid_ratio=0, test_ratio=0)
    assert run.users == ['1', '2']


def test_a_wrong_or_missing_file_prepares_nothing(raw):
    (raw / 'Beauty_time_org_rank.txt').write_text('1 1 2 3\n2 1 2 3\n')
    with pytest.raises(ValueError, match='time_org_rank.txt.* not the published'):
        log_file('beauty-time', raw)
    with pytest.raises(FileNotFoundError, match='neither log.csv.gz nor onlineretail'):
        log_file('online-retail', raw)
    assert not Path('home/beauty-time/log.csv.gz').exists()


@pytest.mark.slow
@pytest.mark.parametrize('name', ['online-retail', 'beauty-time', 'complete-journey'])
def test_a_prepared_log_equals_that_of_the_benchmarks(name):
    folder = real_data(name)
    file = log_file(name, None if name == 'complete-journey' else folder / 'raw')
    for made in file.parent.glob('*.csv.gz'):
        ours, theirs = pd.read_csv(made), pd.read_csv(folder / made.name)
        pd.testing.assert_frame_equal(ours, theirs)


@pytest.mark.slow
@pytest.mark.parametrize('name', ['globo-news', 'globo-full'])
def test_some_hours_of_globo_are_in_its_log_in_their_order(name, monkeypatch):
    folder, source = real_data('globo-full') / 'raw', LOGS[name]
    assert len(source.files) == 385
    files = {x: digest for x, digest in source.files.items() if (folder / x).exists()}
    monkeypatch.setitem(LOGS, name, source._replace(files=files))
    ours = pd.read_csv(log_file(name, folder))
    theirs = pd.read_csv(real_data(name) / 'log.csv.gz').merge(ours)
    assert len(ours) > 500
    pd.testing.assert_frame_equal(ours, theirs)
