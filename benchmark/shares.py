"""Measures the peak memory of each process that trains SoftmaxGCL on its share of the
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
from benchmark.linear import FIXED
from benchmark.memory import resident_peak
from benchmark.results import record
from benchmark.scale import NUM_RANKED, apart, import_all, write_log
from torch_geometric_gcl import cli
from torch_geometric_gcl._utils import disk
from torch_geometric_gcl.training import trainer

NUM_STEPS = 3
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


def train(log: Path, out: Path, settings: dict) -> dict:
    traffic = Traffic()
    with patch.object(trainer, 'train_step', traffic.counting(trainer.train_step)):
        run = gcl.train('SoftmaxGCL', log, out=out, progress=False, **settings)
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


def main(args: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--scales', nargs='+', type=float, default=[10])
    parser.add_argument('--ranks', type=int, default=4)
    parser.add_argument('--times', action='store_true', help='with times and repeats')
    parser.add_argument('--no-lists', action='store_true')
    options = parser.parse_args(args)

    settings = FIXED | {'num_steps': NUM_STEPS, 'scored_users': NUM_RANKED}
    settings |= {'refit': False}
    for scale in options.scales:
        with TemporaryDirectory() as name:
            folder, peaks = Path(name), {}
            apart(write_log, scale, folder / 'log.csv', options.times)
            for size in (1, options.ranks):
                ranks = on_ranks(size, train, folder, settings)
                peaks[size] = [figures['peak'] for figures in ranks]
                figures = ranks[0] | {
                    'others': max(peaks[size][1:], default=None),
                    'share': max(peaks[size]) / peaks[1][0],
                    'lists': None,
                }
                if not options.no_lists:
                    listing = on_ranks(size, recommend, folder)
                    figures['lists'] = max(x['peak'] for x in listing)
                kind = ' with times' * options.times
                record('shares', f'{scale:g}{kind}, on {size}', figures, settings)


if __name__ == '__main__':
    main()
