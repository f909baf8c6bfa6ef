"""Trains to the end on generated graphs, from a file to the scores: SoftmaxGCL at
several sizes, and at one size beside ALS. Each row has a process with one thread."""

import argparse
import time
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import torch_geometric_gcl as gcl
from benchmark import als
from benchmark.graphs import power_law
from benchmark.memory import resident_peak
from benchmark.results import record
from benchmark.scale import FewUsers, apart, import_all, use_threads, write_log
from torch_geometric_gcl.models import SoftmaxGCL

WIDTH = {'embedding_dim': 64}
FIXED = WIDTH | {'temperature': 0.2, 'first_layer': 1, 'group_size': 1024}
GRID = {'temperature': (0.15, 0.3, 0.6), 'num_steps': (2, 4, 12)}


def to_the_end(cls: type, file: Path, settings: dict) -> dict:
    """Training lasts from the built model to the end of its last step."""
    marks = []

    class Timed(cls):
        task = type('Few', (FewUsers, cls.task), {})

        def __init__(self, data, **options) -> None:
            super().__init__(data, **options)
            marks[:] = [time.process_time()]

        def calibrate(self, validate) -> None:
            marks.append(time.process_time())
            super().calibrate(validate)

    import_all()
    with TemporaryDirectory() as out:
        start = time.process_time()
        run = gcl.train(Timed, file, out=out, refit=False, progress=False, **settings)
    ours, theirs = (x['test']['recall@20'] for x in (run.metrics, run.baseline))
    return {
        'recall': ours,
        'popularity': theirs,
        'training': marks[1] - marks[0] if marks[1:] else None,
        'seconds': time.process_time() - start,
        'peak': resident_peak() / 1e9,
    }


def tuned(scale: float) -> dict[type, dict]:
    """Returns the settings that validation chooses for each model."""
    data = power_law(scale, local_ratio=0.8)
    [theirs] = als.tuned(data, [WIDTH['embedding_dim']], 5000)
    del theirs['valid']

    def value(settings: dict) -> float:
        with TemporaryDirectory() as out:
            options = {'out': out, 'refit': False, 'progress': False}
            run = gcl.train(SoftmaxGCL, data, **options, **settings)
        return run.metrics['valid']['recall@20']

    grid = (dict(zip(GRID, x, strict=True)) for x in product(*GRID.values()))
    return {als.ALS: theirs, SoftmaxGCL: max((FIXED | x for x in grid), key=value)}


def main(args: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--scales', nargs='*', type=float, default=[1, 10, 40])
    parser.add_argument('--beside-als', type=float, default=10, help='a scale, or 0')
    options = parser.parse_args(args)

    use_threads(1)
    for scale in sorted({*options.scales, options.beside_als} - {0}):
        rows = [('linear', f'{scale:g}', SoftmaxGCL, FIXED)] * (scale in options.scales)
        if scale == options.beside_als:
            for cls, settings in apart(tuned, scale / 10).items():
                name = f'{cls.__name__} at scale {scale:g}'
                rows.append(('to the end', name, cls, settings))
        with TemporaryDirectory() as folder:
            apart(write_log, scale, file := Path(folder, 'log.csv'))
            for table, name, cls, settings in rows:
                record(table, name, apart(to_the_end, cls, file, settings), settings)


if __name__ == '__main__':
    main()
