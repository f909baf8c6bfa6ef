"""A user's files and terminal stay safe, and a fault is called what it is."""

from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import file_of, popularity, rows_of, train, whole, write_log
from matplotlib.figure import Figure

import torch_geometric_gcl as gcl
from torch_geometric_gcl.cli import main

pytestmark = pytest.mark.filterwarnings('ignore::UserWarning')

LOG = rows_of('u1,a u2,a u2,b u3,c')
ESCAPE = '\x1b[31m'


@pytest.mark.parametrize('suffix', ['npz', 'parquet'])
def test_an_export_leaves_a_user_s_own_vectors(suffix):
    Path('project').mkdir()
    files = [Path(f'project/{side}.{suffix}') for side in ('users', 'items')]
    for file in files:
        if suffix == 'npz':
            np.savez(file, id=['a'], vector=np.ones((1, 2)))
        else:
            duckdb.sql("SELECT 'a' AS id, [1.0] AS vector").write_parquet(str(file))
    run = whole('EASE', LOG)
    run.export('project')
    run.export('project')
    assert all(file.exists() for file in files)
    with pytest.raises(FileExistsError):
        whole('MFBPR', LOG, epochs=1).export('project', suffix.replace('npz', 'numpy'))


def test_one_long_id_does_not_swell_an_export():
    users = ['x' * 1000, *(f'u{n}' for n in range(5000))]
    log = pd.DataFrame({'user': users, 'item': np.arange(5001) % 9})
    whole('MFBPR', log, epochs=1, embedding_dim=8).export('out', 'numpy')
    assert Path('out/users.npz').stat().st_size < 500_000
    assert sorted(np.load('out/users.npz')['id']) == sorted(users)


def test_the_name_of_a_file_does_not_act_on_the_terminal(capsys):
    write_log(f'log{ESCAPE}.csv')
    links = file_of(f'links{ESCAPE}.csv', 'user,friend / ann-1,ann-2')
    with pytest.raises(SystemExit):
        main(['train', 'EASE', '--data', f'log{ESCAPE}.csv', '--relation', links])
    printed = ''.join(capsys.readouterr())
    assert ESCAPE not in printed and r'links\x1b[31m' in printed


def test_labels_stay_text_in_tables_and_plots(monkeypatch):
    write_log('log.csv')
    models = {'_mine': 'EASE', f'a{ESCAPE}': 'Popularity'}
    result = gcl.compare(models, 'log.csv', seeds=1, noise_ratios=[0.2], progress=False)
    for form in ('markdown', 'csv', 'latex'):
        assert '\x1b' not in result.table(form) and 'x1b' in result.table(form)
    legends = []
    monkeypatch.setattr(
        Figure, 'savefig', lambda x, *_, **__: legends.extend(x.legends)
    )
    result.plot('plot.png')
    assert '_mine' in [text.get_text() for text in legends[0].get_texts()]


def test_a_lack_of_memory_is_no_damage(monkeypatch):
    def load(*_, **__):
        raise RuntimeError("DefaultCPUAllocator: can't allocate memory")

    path = popularity(LOG).path
    monkeypatch.setattr(torch, 'load', load)
    with pytest.raises(MemoryError, match='too little memory'):
        gcl.Run.load(path)


def test_the_reader_takes_torch_s_threads_and_spills_beside_its_copy(monkeypatch):
    connections, connect = [], duckdb.connect

    def recorded(*args, **options):
        db = connect(*args, **options)
        names = "current_setting('threads'), current_setting('temp_directory')"
        connections.append(db.sql(f'SELECT {names}').fetchall()[0])
        return db

    monkeypatch.setattr(duckdb, 'connect', recorded)
    popularity(LOG).save_lists('lists.parquet')
    assert [threads for threads, _ in connections] == [1, 1]
    assert all(Path(folder).is_absolute() for _, folder in connections)


@pytest.mark.parametrize('error', [TypeError, IndexError, ValueError])
def test_a_fault_of_ours_shows_its_traceback(error, monkeypatch):
    def fail(*_):
        raise error('a fault')

    write_log('log.csv')
    monkeypatch.setattr(gcl.data.Fold, 'view', fail)
    with pytest.raises(error, match='a fault'):
        main(['train', 'EASE', '--data', 'log.csv'])


def test_bad_input_has_errors_of_its_own():
    with pytest.raises(gcl.InputError, match='test_ratio'):
        train('EASE', LOG, test_ratio=2.0)
    with pytest.raises(gcl.InputTypeError, match='must be a path'):
        train('EASE', 7)
