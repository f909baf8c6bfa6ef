"""An export is replaced as a whole or not at all, and so is a finished run."""

import errno
import fcntl
import os
import shutil
import signal
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import exit_code, popularity, rows_of, steady_log, train

import torch_geometric_gcl as gcl
from torch_geometric_gcl.serving import ExportedRun
from torch_geometric_gcl.storage import together

pytestmark = [
    pytest.mark.filterwarnings('ignore:.*(no training loop|only its vectors)'),
    pytest.mark.usefixtures('short_blends'),
]
WRITES = 'fsync', 'replace', 'unlink', 'link', 'mkdir', 'rmdir'


@pytest.fixture(scope='module')
def runs(tmp_path_factory):
    folder, log = tmp_path_factory.mktemp('runs'), steady_log()
    names = 'LightGCN', 'MFBPR', 'EASE', 'SASRec'
    return {x: train(x, log, epochs=1, out=folder / x) for x in names}


def content(folder):
    """Returns what each file holds. Unlike an archive's bytes, that has no date."""
    return {
        file.name: [x.tobytes() for x in np.load(file).values()]
        if file.suffix == '.npz'
        else file.read_bytes()
        for file in Path(folder).iterdir()
        if file.suffix != '.partial' and file.name != '.lock'
    }


def fail_at(number, patch, fail):
    """Lets that call fail, among all that change the disk."""
    calls = count(1)

    def failing(real):
        def call(*args, **options):
            if next(calls) == number:
                fail()
            return real(*args, **options)

        return call

    for name in WRITES:
        patch.setattr(os, name, failing(getattr(os, name)))
    return calls


def fill_the_disk():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def kill():
    signal.raise_signal(signal.SIGKILL)


@pytest.mark.parametrize(
    ('fault', 'swaps'), [(kill, True), (fill_the_disk, True), (fill_the_disk, False)]
)
@pytest.mark.parametrize('name', ['MFBPR', 'EASE'])
def test_a_fault_at_each_write_leaves_one_whole_export(
    runs, monkeypatch, name, fault, swaps
):
    if not swaps:
        monkeypatch.setattr(together, '_exchange', lambda *_: False)
    for folder, run in (('old', runs['LightGCN']), ('new', runs[name])):
        run.export(folder, 'numpy')
        Path(folder, 'notes.txt').write_text('mine')
    seen = set()

    def export(number):
        with monkeypatch.context() as patch, suppress(OSError):
            calls = fail_at(number, patch, fault)
            runs[name].export('at/served', 'numpy')
        return next(calls) <= number

    for number in count(1):
        shutil.copytree('old', 'at/served')
        is_done = exit_code(export, number) == 0 if fault is kill else export(number)
        seen.add([content('old'), content('new')].index(content('at/served')))
        runs[name].export('at/served', 'numpy')
        assert os.listdir('at') == ['served']
        assert {*os.listdir('at/served')} == content('new').keys()
        shutil.rmtree('at')
        if is_done:
            break
    assert seen == {0, 1} and number > 10


def test_a_reader_gets_one_model_at_any_moment(runs, monkeypatch):
    runs['LightGCN'].export('served')
    seen = []

    def then_read(real, *args, **options):
        real(*args, **options)
        seen.append((repr(ExportedRun.load('served')), len(content('served'))))

    for name in WRITES:
        monkeypatch.setattr(os, name, partial(then_read, getattr(os, name)))
    runs['EASE'].export('served')
    assert {*seen} == {
        ('ExportedRun(model=LightGCN)', 3),
        ('ExportedRun(model=EASE)', 1),
    }


def test_a_folder_holds_one_model_beside_the_owners_files(runs):
    runs['LightGCN'].export('served', 'numpy')
    runs['MFBPR'].export('served')
    assert content('served').keys() == {'bundle.npz', 'users.parquet', 'items.parquet'}
    pd.DataFrame({'title': ['Mug']}).to_parquet('served/items.parquet')
    runs['EASE'].export('served')
    assert {*os.listdir('served')} == {'bundle.npz', 'items.parquet'}


def test_a_bundle_is_not_removed_without_force(runs):
    runs['EASE'].export('served')
    with pytest.raises(FileExistsError, match='without the archive.*--force'):
        runs['SASRec'].export('served')
    assert os.listdir('served') == ['bundle.npz']
    runs['SASRec'].export('served', force=True)
    assert {*os.listdir('served')} == {'users.parquet', 'items.parquet'}


@pytest.mark.parametrize('is_linked', [False, True])
def test_permissions_and_links_stay(runs, is_linked):
    runs['EASE'].export('real')
    runs['EASE'].save_lists('real/lists.parquet')
    Path('served').symlink_to('real')
    Path('lists.parquet').symlink_to('real/lists.parquet')
    if is_linked:
        Path('real/bundle.npz').rename('elsewhere.npz')
        Path('real/bundle.npz').symlink_to('../elsewhere.npz')
    for path, mode in (
        ('real', 0o750),
        ('real/bundle.npz', 0o600),
        ('lists.parquet', 0o640),
    ):
        Path(path).chmod(mode)
    before = Path('real').stat()
    runs['MFBPR'].export('served')
    runs['MFBPR'].save_lists('lists.parquet')
    after = Path('real').stat()
    assert (after.st_ino, after.st_mode) == (before.st_ino, before.st_mode)
    modes = {x.name: x.stat().st_mode & 0o777 for x in Path('served').iterdir()}
    assert modes.pop('lists.parquet') == 0o640 and [*modes.values()] == [0o600] * 3
    assert Path('served').is_symlink() and Path('lists.parquet').is_symlink()
    assert Path('real/bundle.npz').is_symlink() == is_linked
    assert 'MFBPR' in repr(ExportedRun.load('served'))


def test_a_column_may_have_any_title():
    items = {'item': ['a', 'b'], 'array': ['x', 'x']}
    popularity(rows_of('u1,a u1,b u2,a'), items=items).export('served')
    assert ExportedRun.load('served').item_info('a') == {'array': 'x'}


@pytest.mark.parametrize(
    ('model', 'options'),
    [('Auto', {'monitor': 'ndcg@10', 'without': 'SoftmaxGCL'}), ('MFBPR', {})],
)
def test_a_finished_run_serves_as_before_whichever_write_of_its_resume_fails(
    monkeypatch, model, options
):
    def resume():
        return train(
            model, steady_log(), epochs=1, refit=True, out='run', resume=True, **options
        )

    def fail(*args):
        if next(calls) == number:
            fill_the_disk()
        replace(*args)

    run, replace = resume(), os.replace
    for number in count(1):  # noqa: B007
        calls = count(1)
        with monkeypatch.context() as patch, suppress(OSError):
            patch.setattr(os, 'replace', fail)
            resume()
            break
        again = gcl.Run.load('run')
        assert (again.recommend('u0'), again.metrics) == (
            run.recommend('u0'),
            run.metrics,
        )
    assert number > 4


@pytest.mark.parametrize('code', [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_is_named(monkeypatch, code):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, 'flock', flock)
    with pytest.raises(OSError, match='file system has no locks'):
        popularity(steady_log())
    assert not Path('runs').exists()
