"""A training that is cut off must load, and resume to the weights of a whole one."""

import os
import resource
import signal
from itertools import count
from pathlib import Path

import pytest
import torch
from helpers import exit_code, train, write_log

import torch_geometric_gcl as gcl


@pytest.fixture
def whole():
    write_log('log.csv')
    return train(out='whole')


def assert_resumes(out, whole):
    if Path(out, 'checkpoint.pt').exists():
        assert len(gcl.Run.load(out).recommend('ann-1')) == 10
    run = train(out=out, resume=True)
    assert run.model.embedding.equal(whole.model.embedding)
    assert run.metrics == whole.metrics
    assert sorted(os.listdir(out)) == sorted(os.listdir(whole.path))


@pytest.mark.parametrize('stop', [signal.SIGKILL, signal.SIGINT], ids=str)
@pytest.mark.parametrize('moment', ['fsync', 'replace'])
def test_a_signal_at_each_write(whole, stop, moment):
    """With a file half written, and just after it has got its name."""

    def work(out, fatal):
        calls, real = count(1), getattr(os, moment)

        def interrupted(*args):
            real(*args)
            if next(calls) == fatal:
                if moment == 'fsync':
                    os.ftruncate(*args, 20)
                signal.raise_signal(stop)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        setattr(os, moment, interrupted)
        train(out=out)

    # The manifest, the log, the graphs, two epochs, the lists, the bundle and two
    # scores each have a checksum.
    for fatal in range(1, 20):
        assert exit_code(lambda n=fatal: work(f'run-{n}', n)) != 0
        assert_resumes(f'run-{fatal}', whole)


@pytest.mark.parametrize(
    ('room', 'cause'),
    [
        (100, "Cannot read 'log.csv'"),
        (5000, "Cannot write 'run/events.pt'"),
        (30000, "Cannot write 'run/checkpoint.pt'"),
    ],
)
def test_a_full_disk(whole, cli, room, cause):
    if 'checkpoint' in cause:
        train(out='run', epochs=1)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        line = 'train XSimGCL --data log.csv --epochs 2 --out run --resume'
        error = cli(line, status=1).splitlines()[-1]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert error.startswith(f'error: {cause}') and 'too large' in error
    assert_resumes('run', whole)


class Trap:
    def __reduce__(self):
        return os.mkdir, ('sprung',)


@pytest.mark.parametrize('name', ['data.pt', 'checkpoint.pt'])
def test_loading_runs_no_code(whole, name):
    torch.save({'model': Trap()}, whole.path / name)
    with pytest.raises(ValueError, match='damaged, or not ours'):
        gcl.Run.load(whole.path)
    assert not Path('sprung').exists()
