"""Times the commands on one log, with no flag: `train Auto`, its export, and answers
from that. It also measures the share of the time that the C++ kernels take."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmark import logs
from benchmark.memory import resident_peak
from benchmark.results import record
from benchmark.scale import apart, import_all, use_threads
from torch_geometric_gcl import cli
from torch_geometric_gcl._utils import native
from torch_geometric_gcl.serving import ExportedRun

REPEATS = 5


class TimedCore:
    """Stands in for the C++ core, and adds up the time of its calls."""

    def __init__(self) -> None:
        self.seconds, self._core = 0.0, native.core()

    def __getattr__(self, name: str):
        kernel = getattr(self._core, name)

        def timed(*args):
            kernel.restype, start = timed.restype, time.perf_counter()
            result = kernel(*args)
            self.seconds += time.perf_counter() - start
            return result

        return timed


def within(*command: str) -> dict:
    """Runs a command in this process, after the imports."""
    import_all()
    core, start = TimedCore(), time.perf_counter()
    with patch.object(native, 'core', lambda: core), redirect_stdout(sys.stderr):
        try:
            cli.main(command)
        except SystemExit as stop:
            if stop.code:
                raise
    seconds = time.perf_counter() - start
    return {
        'seconds': seconds,
        'kernels': core.seconds / seconds,
        'peak': resident_peak() / 1e9,
    }


def as_process(*command: str) -> dict:
    """Takes the median time of a whole process."""
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        line = [sys.executable, '-m', 'torch_geometric_gcl', *command]
        subprocess.run(line, check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return {'seconds': median(times)}


def commands(log: Path, folder: Path) -> Iterator[tuple[str, dict]]:
    run, export = str(folder / 'run'), str(folder / 'served')
    yield 'train Auto', apart(within, 'train', 'Auto', '--data', str(log), '--out', run)
    apart(within, 'export', run, '--out', export, '--format', 'numpy')
    served = ExportedRun.load(export)
    user = served.users[0]
    item = served.recommend(user, 1)[0].item
    for command, ids in (('recommend', served.users), ('similar', served.items)):
        out = str(folder / f'{command}.parquet')
        figures = apart(within, command, export, '--all', '-k', '20', '--out', out)
        yield f'{command} --all ({len(ids):,} lists)', figures
    yield 'audience --item', apart(within, 'audience', export, '--item', item)
    yield 'recommend --user, with imports', as_process('recommend', run, '--user', user)
    yield '--help, with imports', as_process('--help')


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    line = [sys.executable, '-c', 'while True: pass']
    processes = [subprocess.Popen(line) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def by_threads(log: Path, folder: Path) -> Iterator[tuple[str, dict]]:
    for busy, title in ((0, 'idle'), (2, 'beside two busy processes')):
        figures = {}
        for threads, name in ((1, 'one'), (2, 'two')):
            use_threads(threads)
            out = str(folder / f'{busy}{name}')
            command = 'train', 'Auto', '--data', str(log), '--out', out
            with busy_processes(busy):
                figures[name] = apart(within, *command)['seconds']
        yield title, figures | {'ratio': figures['one'] / figures['two']}


def main(args: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('log', help="a public log's name, or a file")
    logs.add_data_dir(parser)
    parser.add_argument(
        '--threads', action='store_true', help='only train, on one thread and on two'
    )
    options = parser.parse_args(args)
    file = Path(options.log)
    file = file if file.is_file() else logs.file_of(options.log, options.data_dir)
    data = file.resolve().parent.name

    use_threads(1)
    os.environ.setdefault('GOMP_SPINCOUNT', cli.SPINS)  # A child imports torch first.
    with TemporaryDirectory() as folder:
        if options.threads:
            for name, figures in by_threads(file, Path(folder)):
                record('threads', f'{data}/{name}', figures)
        else:
            for name, figures in commands(file, Path(folder)):
                record(f'commands {data}', name, figures)


if __name__ == '__main__':
    main()
