"""Trains XSimGCL for a few steps on generated graphs of several sizes, from a file
to a run folder, and records time and memory. Each row has its own process."""

import argparse
import os
import resource
import statistics
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

import torch_geometric_gcl as gcl
from benchmark.graphs import power_law
from benchmark.results import record
from torch_geometric_gcl.data.interactions import EDGE_TYPE

PAPER = {'preset': 'paper', 'embedding_dim': 64, 'num_layers': 3, 'batch_size': 2048}
MODES = {
    'fast': {'preset': 'fast'},
    'whole': PAPER,
    'reordered': PAPER | {'reorder': True},
    'large': PAPER | {'batch_size': 16384},
    'sampled': PAPER | {'num_neighbors': [10, 5, 2]},
}
NUM_STEPS = 6  # The first builds the matrix.
NUM_RANKED = 3000  # Users.
YEAR = 1_672_531_200, 1_704_067_200  # That of 2023, in Unix time.


class Stopwatch:
    """The first few batches of an epoch, and the time of each turn of the loop."""

    def __init__(self, batches) -> None:
        self.batches, self.seconds = batches, []

    def __len__(self) -> int:
        return min(NUM_STEPS, len(self.batches))

    def __iter__(self) -> Iterator:
        batches = iter(self.batches)
        for _ in range(len(self)):
            start = time.perf_counter()
            yield next(batches)
            self.ended = time.perf_counter()
            self.seconds.append(self.ended - start)


class FewUsers:
    """Makes a task score only a sample of its users."""

    def _held_out(self, data) -> torch.Tensor:
        pairs = super()._held_out(data)
        return pairs[:, pairs[0] % max(self.num_users // NUM_RANKED, 1) == 0]


class Brief(FewUsers, gcl.tasks.RankingTask):
    def batches(self, *args) -> Stopwatch:
        self.watch = Stopwatch(super().batches(*args))
        return self.watch

    @staticmethod
    def read(*args):
        data = gcl.tasks.RankingTask.read(*args)
        Brief.read_at = time.perf_counter()
        return data


class XSimGCL(gcl.models.XSimGCL):
    task = Brief


def import_all() -> None:
    """Imports are not timed."""
    for module in (
        'torch_geometric.metrics',
        'torch._dynamo',
        'torch_geometric_gcl.runs',
    ):
        import_module(module)
    with suppress(ImportError):  # ALS names its extra, if it is asked for.
        import_module('implicit')


def write_log(scale: float, file: Path, has_times: bool = False) -> None:
    """With times, the rows are spread over a year, and a tenth of them come twice."""
    pairs = power_law(scale, local_ratio=0.8)[EDGE_TYPE].edge_index
    generator = torch.Generator().manual_seed(0)
    order = torch.randperm(pairs.size(1), generator=generator)
    if has_times:
        order = torch.cat([order, order[::10]])
    columns = dict(zip(('user', 'item'), pairs[:, order].numpy(), strict=True))
    if has_times:
        columns['time'] = torch.randint(*YEAR, order.shape, generator=generator).numpy()
    with import_module('duckdb').connect() as db:
        db.execute('SET enable_progress_bar = false')
        db.register('pairs', columns)
        db.table('pairs').write_csv(str(file))


def measure(file: Path, mode: str, out: Path) -> dict:
    warnings.filterwarnings('ignore', 'The model loses')
    start = time.perf_counter()
    options = {'epochs': 1, 'progress': False, 'refit': False}
    run = gcl.train(XSimGCL, file, out=out, **options | MODES[mode])
    model, watch = run.model, run.task.watch
    step = statistics.median(watch.seconds[1:] or watch.seconds)
    return {
        'nodes': model.num_users + model.num_items,
        'read': Brief.read_at - start,
        'build': watch.ended - sum(watch.seconds[1:]) - step - Brief.read_at,
        'step': 1e3 * step,
        'epoch': len(watch.batches) * step / 60,
        'peak': resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
    }


def use_threads(count: int) -> None:
    """Sets them for each child, and for the rows' note of the machine."""
    os.environ.update(OMP_NUM_THREADS=str(count), OPENBLAS_NUM_THREADS=str(count))
    torch.set_num_threads(count)


def apart(function, *args):
    with ProcessPoolExecutor(1, get_context('spawn')) as pool:
        return pool.submit(function, *args).result()


def main(args: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--scales', nargs='+', type=float, default=[1, 10, 40])
    parser.add_argument('--modes', nargs='+', choices=MODES, default=list(MODES))
    options = parser.parse_args(args)

    for scale in options.scales:
        with TemporaryDirectory() as folder:
            apart(write_log, scale, file := Path(folder, 'log.csv'))
            for mode in options.modes:
                with TemporaryDirectory() as out:
                    row = apart(measure, file, mode, out)
                record('scale', f'{scale:g}, {mode}', row, MODES[mode] | {'seed': 0})


if __name__ == '__main__':
    main()
