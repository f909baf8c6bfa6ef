"""Measures resident memory, on Linux: of a run and an InfoNCE, of layers, of the
graph filter, or of reading a log."""

import argparse
import re
import resource
import subprocess
import sys
from multiprocessing import Pool
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmark import layer_races, log_races, plain
from benchmark.graphs import YELP2018, power_law
from benchmark.results import record
from torch_geometric_gcl import ops
from torch_geometric_gcl.models import GraphFilter


def resident_peak() -> int:
    status = Path('/proc/self/status').read_text()
    return 1024 * int(re.search(r'VmHWM:\s*(\d+)', status)[1])


def extra_megabytes(work) -> float:
    Path('/proc/self/clear_refs').write_text('5')  # The peak starts again from now.
    before = resident_peak()
    work()
    return (resident_peak() - before) / 1e6


def info_nce_megabytes(loss, num_keys: int) -> float:
    """How far forward and backward raise the peak, the gradients included."""
    query, key = (torch.randn(n, 64, requires_grad=True) for n in (2048, num_keys))
    loss(torch.randn(256, 64, requires_grad=True), key[:256].detach(), 0.2).backward()
    return extra_megabytes(lambda: loss(query, key, 0.2).backward())


def layer_megabytes(name: str, fuse: bool) -> float:
    """Of a first call, so the fused path's sorted matrices count too."""
    layer_races.contestant(name, fuse, 1000)()
    return extra_megabytes(layer_races.contestant(name, fuse, 10**6))


def filter_megabytes(scale: float) -> float:
    """Of fitting GraphFilter on a generated graph, and of 128 users' lists."""
    data = power_law(scale)
    return extra_megabytes(lambda: GraphFilter(data).recommend(torch.arange(128), 20))


def child_megabytes(*arguments: str) -> float:
    subprocess.run([sys.executable, *arguments], check=True, stdout=2)
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6


def run_megabytes(*options: str) -> float:
    with TemporaryDirectory() as folder:
        command = '-m', 'torch_geometric_gcl', 'train', 'XSimGCL', '--out', folder
        return child_megabytes(*command, *options)


def reading_megabytes(num_rows: int) -> float:
    with TemporaryDirectory() as folder:
        file = log_races.write_log(Path(folder), num_rows)
        read = f'data.read_interactions({str(file)!r})'
        return child_megabytes('-c', f'from torch_geometric_gcl import data; {read}')


def main(args: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--data', default='yelp2018')
    parser.add_argument('--raw-dir', help="the dataset's files (default: download)")
    parser.add_argument('--epochs', default='15')
    parser.add_argument('--layers', action='store_true', help='measure these instead')
    parser.add_argument('--reading', type=int, help='a log of so many rows instead')
    parser.add_argument(
        '--filter', nargs='+', type=float, help='scales for GraphFilter, instead'
    )
    options = parser.parse_args(args)

    if options.reading:
        peak = reading_megabytes(options.reading)
        record('memory', f'Reading {options.reading:,} rows', {'peak': peak})
        return
    if options.filter:
        for scale in options.filter:
            with Pool(1) as pool:
                extra = pool.apply(filter_megabytes, [scale])
            name = f'GraphFilter and 128 lists, at scale {scale:g}'
            record('memory', name, {'extra': extra})
        return
    if options.layers:
        for name in layer_races.LAYERS:
            with Pool(1, maxtasksperchild=1) as pool:  # A fresh heap for each.
                fused, plain_path = (
                    pool.apply(layer_megabytes, (name, fuse)) for fuse in (True, False)
                )
            figures = {'extra': fused, 'peer': plain_path}
            record('memory', f'{name} on a million edges', figures)
        return

    given = ['--raw-dir', options.raw_dir] if options.raw_dir else []
    # First: a child's peak starts from its parent's.
    run = run_megabytes(
        '--data', options.data, '--valid-ratio', '0', '--epochs', options.epochs, *given
    )
    name = f'A whole XSimGCL run on {options.data}'
    record('memory', name, {'peak': run}, {'epochs': options.epochs, 'seed': 0})
    ours, dense = (
        info_nce_megabytes(f, YELP2018[1]) for f in (ops.info_nce, plain.info_nce)
    )
    record('memory', f'InfoNCE 2,048 x {YELP2018[1]:,}', {'extra': ours, 'peer': dense})


if __name__ == '__main__':
    main()
