"""A folder has one writer, knows its own files, and destroys nobody else's."""

import multiprocessing
import os
import shutil
import signal
from pathlib import Path

import pandas as pd
import pytest
from helpers import train, write_log

import torch_geometric_gcl as gcl
from torch_geometric_gcl.storage.lock import locked

pytestmark = pytest.mark.usefixtures('short_blends')

TRAIN = 'train XSimGCL --data log.csv --epochs 2'
FORK = multiprocessing.get_context('fork')


@pytest.fixture(autouse=True)
def log(isolated):
    write_log('log.csv')


@pytest.mark.parametrize(
    'line',
    [
        TRAIN,
        f'{TRAIN} --resume',
        'tune XSimGCL --data log.csv --epochs 1 --trials 1',
        'compare Popularity --data log.csv --seeds 1',
    ],
)
def test_a_second_writer_is_refused(cli, line):
    with locked(Path('run')):
        assert 'Another command is writing' in cli(f'{line} --out run', status=1)
    cli(f'{line} --out run')


def test_the_lock_lasts_as_long_as_the_training_and_a_kill_frees_it(cli):
    def meet(record):
        assert 'Another command' in cli(f'{TRAIN} --out run --resume', status=1)
        signal.raise_signal(signal.SIGKILL)

    child = FORK.Process(target=lambda: train(out='run', callbacks=[meet]))
    child.start()
    child.join()
    assert child.exitcode == -signal.SIGKILL
    assert len(train(out='run', resume=True).history.epochs) == 2


def test_trainings_that_start_together_get_their_own_folders():
    gate = FORK.Barrier(3)

    def work(seed):
        gate.wait()
        train(seed=seed)

    children = [FORK.Process(target=work, args=[seed]) for seed in range(3)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    seeds = [gcl.Run.load(path).settings['seed'] for path in Path('runs').iterdir()]
    assert sorted(seeds) == [0, 1, 2]


def zero_a_part(file):
    content = bytearray(file.read_bytes())
    middle, count = len(content) // 2, min(4096, len(content) // 4)
    content[middle : middle + count] = bytes(count)
    file.write_bytes(content)


def change_a_digit(file):
    content = file.read_bytes()
    file.write_bytes(b'7'.join(content.rsplit(b'0', 1)))


def take_another(file):
    shutil.copy(Path('other', *file.parts[1:]), file)


@pytest.mark.parametrize('harm', [zero_a_part, change_a_digit, take_another, os.remove])
def test_harm_to_any_file_is_named(harm):
    for seed, out in enumerate(('whole', 'other')):
        train(out=out, seed=seed, refit=True)
    for file in sorted(Path('whole').rglob('*.[jpn]*')):
        if harm is os.remove and file.name == 'metrics.json':  # It is then unfinished.
            continue
        copy = Path('run', *file.parts[1:])
        shutil.rmtree('run', ignore_errors=True)
        shutil.copytree('whole', 'run')
        harm(copy)
        if copy.exists() and copy.read_bytes() == file.read_bytes():
            continue  # The refit's scores are empty in both runs.
        with pytest.raises((ValueError, FileNotFoundError), match=file.name):
            (run := gcl.Run.load('run')).evaluate(), run.log
        with pytest.raises((ValueError, FileNotFoundError), match=file.name):
            train(out='run', resume=True, refit=None)


def test_the_refit_of_another_run_is_refused():
    for seed, out in enumerate(('run', 'other')):
        train(out=out, seed=seed, refit=True)
    shutil.rmtree('run/refit')
    shutil.move('other/refit', 'run')
    with pytest.raises(ValueError, match='another run'):
        gcl.Run.load('run')
    assert len(gcl.Run.load(shutil.move('run/refit', 'alone')).recommend('ann-1')) == 10


def test_a_damaged_checkpoint_of_format_1():
    source = next(
        (Path(__file__).parents[1] / 'released/format-1/from-a-file').rglob(
            'checkpoint.pt'
        )
    ).parent
    zero_a_part(shutil.copytree(source, Path('run')) / 'checkpoint.pt')
    with pytest.raises(ValueError, match='checkpoint.pt. is damaged'):
        gcl.Run.load('run')


@pytest.mark.parametrize(
    ('line', 'file'),
    [
        ('recommend run --all --out mine.csv', 'mine.csv'),
        ('recommend run --all --out mine.parquet', 'mine.parquet'),
        ('report run --out mine.pt', 'mine.pt'),
        ('export run --out .', 'items.parquet'),
        ('export run --out .', 'bundle.npz'),
        ('export run --out . --format numpy', 'users.npz'),
        *(
            (f'compare Popularity --data log.csv --noise 0.1 --plot {file}', file)
            for file in ('a.png', 'a.svg', 'a.pdf')
        ),
    ],
)
def test_only_earlier_output_is_overwritten(cli, line, file):
    train(out='run')
    mine = pd.DataFrame({'id': ['a'], 'vector': [[1.0]]})
    mine.to_parquet(file) if file.endswith('parquet') else mine.to_csv(file)
    before = {x: x.read_bytes() for x in Path().iterdir() if x.is_file()}
    error = cli(line, status=1)
    assert file in error and '--force' in error
    assert before == {x: x.read_bytes() for x in Path().iterdir() if x.is_file()}
    cli(f'{line} --force')
    assert Path(file).read_bytes() != before[Path(file)]
    cli(line)


def test_a_folder_that_looks_like_a_column_changes_no_list():
    run, file = train(), Path('user=zed/k=[1]/lists.parquet')
    file.parent.mkdir(parents=True)
    for _ in range(2):
        run.save_lists(file, k=1)
    with file.open('rb') as lists:
        assert pd.read_parquet(lists).user.tolist() == run.users


def test_a_journal_that_was_cut_short():
    options = {'out': 'study', 'progress': False, 'epochs': 1, 'embedding_dim': 8}
    first = gcl.tune('XSimGCL', 'log.csv', trials=3, **options)
    os.truncate('study/study.log', Path('study/study.log').stat().st_size - 9)
    with pytest.warns(UserWarning, match='cut short'):
        assert gcl.tune('XSimGCL', 'log.csv', trials=2, resume=True, **options)[
            3:5
        ] == (
            first.start,
            2,
        )
    assert gcl.tune('XSimGCL', 'log.csv', trials=3, resume=True, **options)[4] == 3


@pytest.mark.parametrize(
    'line', ['compare XSimGCL --seeds 1', 'train XSimGCL --resume']
)
def test_fewer_epochs_than_were_run_are_refused(cli, line):
    line += ' --data log.csv --out run --epochs'
    cli(f'{line} 3')
    assert 'epochs=3 and has run 3 epochs' in cli(f'{line} 1', status=1)
    cli(f'{line} 4')


@pytest.mark.parametrize(
    'line',
    [TRAIN, f'{TRAIN} --resume', 'tune XSimGCL --data log.csv --epochs 1 --trials 1'],
)
def test_a_failure_in_the_first_epoch_leaves_the_folder_free(cli, line):
    error = cli(f'{line} --out a/run --set learning_rate=1e30', status=1)
    assert 'not finite in epoch 1' in error and not Path('a').exists()
    cli(f'{line} --out a/run')


def test_files_of_the_same_names_are_not_taken_for_a_failed_run(cli):
    Path('mine').mkdir()
    Path('mine/data.pt').write_text('mine')
    cli(f'{TRAIN} --out mine', status=1)
    cli(f'{TRAIN} --out mine --resume', status=1)
    assert Path('mine/data.pt').read_text() == 'mine'
