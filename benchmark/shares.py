"""Measures the peak memory of each process that trains a model on its share of the
users, from a file to a run folder, and then lists for all users. It needs Linux."""

import argparse
import ctypes
import os
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
import torch.distributed as dist

import torch_geometric_gcl as gcl
from benchmark.linear import FIXED, WIDTH
from benchmark.memory import resident_peak
from benchmark.results import record
from benchmark.scale import NUM_RANKED, apart, import_all, write_log
from torch_geometric_gcl import cli
from torch_geometric_gcl._utils import disk
from torch_geometric_gcl.training import trainer

NUM_STEPS = 3
MODELS = {'SoftmaxGCL': FIXED, 'HistoryGCL': WIDTH}
BRIEF = {'num_steps': NUM_STEPS, 'scored_users': NUM_RANKED, 'refit': False}
ON_FAULT = 1  # The flag of `mlock2` that locks only the pages which are in memory.


class Traffic:
    """Counts the bytes that this rank sends in its training steps. A sum over the
    ranks counts as in a ring."""

    def __init__(self) -> None:
        self.sent = 0.0

    def counting(self, step: Callable) -> Callable:
        def counted(*args):
            with (
                patch.object(dist, 'all_reduce', self._summing(dist.all_reduce)),
                patch.object(
                    dist, 'all_to_all_single', self._sending(dist.all_to_all_single)
                ),
            ):
                return step(*args)

        return counted

    def _summing(self, all_reduce: Callable) -> Callable:
        def counted(x, **options) -> None:
            self.sent += 2 * (1 - 1 / dist.get_world_size()) * x.nbytes
            all_reduce(x, **options)

        return counted

    def _sending(self, all_to_all: Callable) -> Callable:
        def counted(out, x, received, sent, **options) -> None:
            self.sent += x[:1].nbytes * (sum(sent) - sent[dist.get_rank()])
            all_to_all(out, x, received, sent, **options)

        return counted


def hold_libraries() -> None:
    """Keeps the imported libraries in memory. A system that takes back idle pages
    would otherwise make a long run look smaller."""
    libc = ctypes.CDLL(None)
    for line in Path('/proc/self/maps').read_text().splitlines():
        if '.so' in line:
            start, stop = (int(x, 16) for x in line.split()[0].split('-'))
            libc.mlock2(ctypes.c_void_p(start), ctypes.c_size_t(stop - start), ON_FAULT)


def on_rank(rank: int, size: int, work: Callable, folder: Path, *args) -> None:
    """Does some work as one of the ranks, and leaves its figures in the folder."""
    torch.set_num_threads(1)
    import_all()
    hold_libraries()
    store = (folder / f'store-{work.__name__}-{size}').as_uri()
    dist.init_process_group('gloo', store, rank=rank, world_size=size)
    os.environ['WORLD_SIZE'] = str(size)
    imports = resident_peak()
    figures = work(folder / 'log.csv', folder / f'run-{size}', *args)
    figures['peak'] = (resident_peak() - imports) / 1e9
    disk.save_json(figures, folder / f'figures-{rank}.json')
    dist.destroy_process_group()


def train(log: Path, out: Path, model: str) -> dict:
    traffic = Traffic()
    with patch.object(trainer, 'train_step', traffic.counting(trainer.train_step)):
        run = gcl.train(model, log, out=out, progress=False, **MODELS[model] | BRIEF)
    num_fits = 1 + (run.settings['split'] == 'time')
    return {
        'recall': run.metrics['test']['recall@20'],
        'sent': traffic.sent / (num_fits * NUM_STEPS) / 1e6,
    }


def recommend(log: Path, out: Path) -> dict:
    try:
        cli.main(['recommend', str(out), '--all', '--out', f'{out}.parquet'])
    except SystemExit as end:
        if end.code:
            raise
    return {}


def on_ranks(size: int, work: Callable, folder: Path, *args) -> list[dict]:
    torch.multiprocessing.spawn(on_rank, (size, work, folder, *args), size)
    return [disk.load_json(folder / f'figures-{rank}.json') for rank in range(size)]


def measure(folder: Path, name: str, model: str, size: int, lists: bool) -> None:
    """Records a row for one process, and one for several."""
    alone = None
    for count in (1, size):
        first, *others = on_ranks(count, train, folder, model)
        peaks = [figures['peak'] for figures in others]
        alone = alone or first['peak']
        listing = on_ranks(count, recommend, folder) if lists else []
        figures = first | {
            'others': max(peaks, default=None),
            'share': max([first['peak'], *peaks]) / alone,
            'lists': max((x['peak'] for x in listing), default=None),
        }
        record('shares', f'{name}, on {count}', figures, MODELS[model] | BRIEF)


def main(args: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--model', choices=MODELS, default='SoftmaxGCL')
    parser.add_argument('--scale', type=float, default=10)
    parser.add_argument('--ranks', type=int, default=4)
    parser.add_argument('--times', action='store_true', help='with times and repeats')
    parser.add_argument('--no-lists', action='store_true')
    options = parser.parse_args(args)

    has_times = options.times or options.model == 'HistoryGCL'
    name = f'{options.model} at {options.scale:g}' + ' with times' * has_times
    with TemporaryDirectory() as folder:
        apart(write_log, options.scale, Path(folder, 'log.csv'), has_times)
        measure(Path(folder), name, options.model, options.ranks, not options.no_lists)


if __name__ == '__main__':
    main()
