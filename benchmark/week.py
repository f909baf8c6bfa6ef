"""What a practitioner's week relies on: item tables, refitting, warm starts and
serving without torch."""

import argparse
import json
import random
import subprocess
import sys
import time
import warnings
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory

import numpy as np
import torch

import torch_geometric_gcl as gcl
from benchmark import logs
from benchmark.results import record
from torch_geometric_gcl.data.interactions import EDGE_TYPE, interaction_graph
from torch_geometric_gcl.serving import ExportedRun

RECALL, NUM_STARTS = 'recall@20', 3
START = """
import re, sys, time
start = time.perf_counter()
from torch_geometric_gcl{} as cls
run = cls.load(sys.argv[1])
run.recommend(run.users[0], 20)
peak = re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1]
print(time.perf_counter() - start, int(peak) * 1024 / 1e6)
"""


def dataset(name: str, options: argparse.Namespace):
    own = {'raw_dir': options.data_dir / name} if options.data_dir else {}
    return gcl.datasets.DATASETS[name](**own)[0]


def timed(model: str, data, **settings) -> tuple[gcl.Run, float]:
    start = time.process_time()
    run = gcl.train(model, data, progress=model == 'Auto', **settings)
    return run, time.process_time() - start


def attributes(options: argparse.Namespace, folder: Path) -> None:
    """Auto with the items' attributes, with those of other items, and without."""
    data = dataset(options.data or 'beauty', options)
    true = json.loads(options.items.read_text())
    shuffled = random.Random(0).sample([*true.values()], len(true))
    tables = {'true': true, 'shuffled': dict(zip(true, shuffled, strict=True))}
    for name in options.tables:
        run, seconds = timed('Auto', data, items=tables.get(name), out=folder / name)
        figures = {part: run.metrics[part][RECALL] for part in ('valid', 'test')}
        label = f'{options.data or "beauty"}, {name}'
        record('attributes', label, figures | {'seconds': seconds}, {'seed': 0})


def refit(options: argparse.Namespace, folder: Path) -> None:
    """The first 90% of a log in time train; the rest is the later log."""
    data = dataset(options.data or 'musical_instruments', options)
    store = data[EDGE_TYPE]
    is_early = store.time < store.time.double().quantile(0.9)

    def part(mask: torch.Tensor):
        ids = data.raw_ids['user'], data.raw_ids['item']
        graph = interaction_graph({'train': store.edge_index[:, mask]}, *ids)
        graph[EDGE_TYPE].time = store.time[mask]
        return graph

    for model in options.models or ('XSimGCL', 'GraphFilter', 'Auto'):
        scores = []
        for seed in range(3 if model == 'XSimGCL' else 1):
            out = folder / f'{model}-{seed}'
            run = timed(model, part(is_early), seed=seed, out=out)[0]
            before, after = (
                x.evaluate(part(~is_early)) for x in (run.before_refit, run)
            )
            later = (x['later'][RECALL] for x in (before, after, after['baseline']))
            scores.append([run.metrics['test'][RECALL], *later])
        means = map(fmean, zip(*scores, strict=True))
        names = 'reported', 'without', 'refit', 'popularity'
        figures = dict(zip(names, means, strict=True))
        record('refit', model, figures, {'seeds': [*range(len(scores))]})


def warm_start(options: argparse.Namespace, folder: Path) -> None:
    """A random 5% of the training pairs are the new rows."""
    data = dataset(options.data or 'yelp2018', options)
    store, ids = data[EDGE_TYPE], (data.raw_ids['user'], data.raw_ids['item'])
    draw = torch.rand(store.num_edges, generator=torch.Generator().manual_seed(0))

    def part(mask: torch.Tensor):
        parts = {'train': store.edge_index[:, mask], 'test': store.edge_label_index}
        return interaction_graph(parts, *ids)

    for model in options.models or ('XSimGCL',):
        old = folder / f'{model}-old'
        for name, mask, settings in (
            ('old', draw >= 0.05, {'valid_ratio': 0}),
            ('fresh', draw >= 0, {'valid_ratio': 0}),
            ('warm', draw < 0.05, {'warm_start': old}),
        ):
            out = folder / f'{model}-{name}'
            run, seconds = timed(model, part(mask), out=out, **settings)
            figures = {'test': run.metrics['test'][RECALL], 'seconds': seconds}
            record('warm start', f'{model}, {name}', figures, {'seed': 0})


def serving(options: argparse.Namespace, folder: Path) -> None:
    """From a new process to the first list, and then one list beside a bare product."""
    data = dataset(options.data or 'yelp2018', options)
    for model in options.models or ('XSimGCL', 'GraphFilter'):
        settings = {'preset': 'fast', 'decay_epochs': 1} if model == 'XSimGCL' else {}
        out = folder / model
        run = timed(model, data, out=out, valid_ratio=0, test_ratio=0, **settings)[0]
        run.export(out / 'vectors')
        light = ExportedRun.load(out / 'vectors')
        work = {
            'Run': lambda n, run=run: run.recommend(run.users[n], 20),
            'ExportedRun': lambda n, run=light: run.recommend(run.users[n], 20),
        }
        if run.model.has_vectors:
            user, item = (x.numpy() for x in run.model.vectors())
            work['product and top-k'] = lambda n, u=user, i=item: _bare(i @ u[n], 20)
        lists = {name: [] for name in work}
        for n in range(min(200, len(run.users))):
            for name, ask in work.items():
                start = time.perf_counter()
                ask(n)
                lists[name].append(1000 * (time.perf_counter() - start))
        starts = {
            'Run': _start(' import Run', out),
            'ExportedRun': _start('.serving import ExportedRun', out / 'vectors'),
        }
        for name, times in lists.items():
            figures = starts.get(name, {}) | {'ms': median(times)}
            record('serving', f'{model}, {name}', figures)


def _bare(scores: np.ndarray, k: int) -> np.ndarray:
    best = np.argpartition(scores, -k)[-k:]
    return best[np.argsort(-scores[best])]


def _start(imports: str, path: Path) -> dict[str, float]:
    command = [sys.executable, '-c', START.format(imports), path]
    runs = [
        map(float, subprocess.check_output(command).split()) for _ in range(NUM_STARTS)
    ]
    seconds, megabytes = map(median, zip(*runs, strict=True))
    return {'start': seconds, 'peak': megabytes}


PARTS = {part.__name__: part for part in (attributes, refit, warm_start, serving)}


def main(args: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('part', choices=PARTS)
    parser.add_argument('--data', choices=gcl.datasets.DATASETS)
    logs.add_data_dir(parser)
    parser.add_argument('--models', nargs='+')
    parser.add_argument('--items', type=Path, help="JSON of each item's attributes")
    tables = ['none', 'true', 'shuffled']
    parser.add_argument('--tables', nargs='+', choices=tables, default=tables)
    options = parser.parse_args(args)
    if options.part == 'attributes' and options.items is None:
        parser.error('attributes needs --items')
    with TemporaryDirectory() as folder, warnings.catch_warnings(action='ignore'):
        PARTS[options.part](options, Path(folder))


if __name__ == '__main__':
    main()
