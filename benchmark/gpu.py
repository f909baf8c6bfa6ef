"""Trains the headline model on a GPU, checks every op and model there, and times them
beside their peers. Each part has a process of its own, so one illegal access loses no
other. It goes on after a failure, and saves each result as it comes."""

import argparse
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch_geometric.data import HeteroData

import torch_geometric_gcl as gcl
from benchmark import plain, results
from benchmark.checks import full_size_checks, model_checks
from benchmark.field import Field
from benchmark.graphs import power_law
from benchmark.op_races import groups, info_nce_race, product_contestants, ranking
from benchmark.results import machine, record
from benchmark.scale import apart
from benchmark.step_races import softmax_gcl
from benchmark.timing import Race, run_race
from torch_geometric_gcl import models
from torch_geometric_gcl.data.interactions import interaction_graph
from torch_geometric_gcl.ops.backends.guarded import cause_of
from torch_geometric_gcl.ops.checks import Check, check_ops
from torch_geometric_gcl.serving import ExportedRun
from torch_geometric_gcl.settings.layers import preset

#: Each part, and the share of the time by which it must have ended.
PARTS = {'headline': 0.2, 'ops': 0.4, 'races': 0.55, 'runs': 0.7, 'models': 0.9}

HEADLINE = {'preset': 'paper'} | preset('SoftmaxGCL', 'yelp2018')
FALLING_BACK = 'The Triton kernel|.*slower reference back end: Triton'
WIDTH = 128  # That of SoftmaxGCL.

Job = tuple[str, Callable[[], dict]]


def _product(peer: str, field: Field) -> Race:
    ours, peers = product_contestants(field)
    return Race(f'CSR product against {peer}', ours, {peer: peers[peer]})


def _step(field: Field, **options) -> Race:
    peers = {'plain': field.plain_step(plain.xsimgcl)}
    ours = field.our_step(models.XSimGCL, embedding_dim=field.width, **options)
    return Race('XSimGCL step', ours, peers)


RACES = {
    'SoftmaxGCL step in float32': lambda field: next(softmax_gcl(field)),
    'log-sum-exp in groups': lambda field: next(groups(field)),
    'product against cuSPARSE': partial(_product, 'torch CSR'),
    'product against scatter': partial(_product, 'LGConv'),
    'InfoNCE': lambda field: info_nce_race(field, field.size[1]),
    'top 20 against cuBLAS': lambda field: next(ranking(field)),
    'XSimGCL step': _step,
    'XSimGCL step in bfloat16': partial(_step, dtype=torch.bfloat16),
    'XSimGCL step as a CUDA graph': partial(_step, replay=True),
}


def _checked(check: Check) -> dict:
    figures = {'error': check.error, 'allowed': check.allowed}
    return {'result': check.verdict} | (figures if not check.fault else {})


def _yelp2018(folder: Path) -> HeteroData:
    """Reads the two files without DuckDB, which a GPU's machine may lack."""
    parts = {}
    for part in ('train', 'test'):
        lines = map(str.split, (folder / f'{part}.txt').read_text().splitlines())
        pairs = [(int(user), int(item)) for user, *items in lines for item in items]
        parts[part] = torch.tensor(pairs).T.contiguous()
    size = torch.cat([*parts.values()], dim=1).amax(1) + 1
    return interaction_graph(parts, *size.tolist())


def _whole_run(model: str, options: argparse.Namespace, **settings) -> dict:
    if options.data_dir:
        data = _yelp2018(Path(options.data_dir, 'yelp2018'))
    else:
        data = power_law(options.scales[0], local_ratio=0.8)
    settings |= {'device': options.device, 'progress': False}
    settings |= {} if model == 'Auto' else {'valid_ratio': 0}
    start = time.perf_counter()
    with TemporaryDirectory() as out:
        run = gcl.train(model, data, out=out, refit=False, **settings)
        seconds = time.perf_counter() - start
        run.export(Path(out, 'export'), 'numpy')
        user = run.users[0]
        exported = ExportedRun.load(Path(out, 'export')).recommend(user, 5)
        scores = ([x.score for x in y] for y in (exported, run.recommend(user, 5)))
        torch.testing.assert_close(*scores, rtol=1e-3, atol=1e-3)
    return {
        'recall': run.metrics['test']['recall@20'],
        'training': sum(epoch['seconds'] for epoch in run.history.epochs),
        'seconds': seconds,
    }


def jobs(part: str, options: argparse.Namespace) -> Iterator[Job]:
    device = options.device
    field = cache(lambda scale: Field(power_law(scale, device), width=WIDTH))
    source = 'Yelp2018' if options.data_dir else 'a generated graph'

    def race(make: Callable[[Field], Race], scale: float) -> dict:
        return run_race(make(field(scale)), device, options.rounds, options.burst)

    for state in ('compiling', 'compiled') if part == 'headline' else ():
        run = partial(_whole_run, 'SoftmaxGCL', options, **HEADLINE)
        yield f'SoftmaxGCL on {source}, {state}', run
    if part == 'headline':
        step = partial(softmax_gcl, dtype=torch.bfloat16)
        yield (
            'SoftmaxGCL step',
            partial(race, lambda x: next(step(x)), options.scales[0]),
        )
    if part == 'ops':
        for name, check in chain(
            full_size_checks(field(options.scales[0])), check_ops(device)
        ):
            yield name, lambda check=check: _checked(check())
    if part == 'models':
        for name, check in model_checks(
            Field(power_law(min(*options.scales, 0.02), device), 256)
        ):
            yield name, lambda check=check: _checked(check())
    for scale in options.scales if part == 'races' else ():
        for name, make in RACES.items():
            if device.type == 'cuda' or 'CUDA' not in name:
                yield f'{name}, {scale:g} x Yelp2018', partial(race, make, scale)
    for model in ('Auto', 'XSimGCL', 'GraphFilter') if part == 'runs' else ():
        yield f'{model} on {source}', partial(_whole_run, model, options)


def run_part(
    part: str, options: argparse.Namespace, deadline: float, failed: list[str]
) -> tuple[int, list[str]]:
    """Returns the number of jobs that it has begun, and all that have failed so far."""
    results.MEASURED, done = options.out / 'results.json', 0
    for name, job in jobs(part, options):
        figures = {'result': 'skipped, since the time is up'}
        if time.time() < deadline:
            done += 1
            try:
                with warnings.catch_warnings():  # A kernel may not give way here.
                    warnings.filterwarnings('error', FALLING_BACK)
                    figures = job()
            except Exception as error:
                figures = {'result': cause_of(error)}
            if figures.get('result', 'ok') != 'ok':
                failed = [*failed, name]
            elif failed and part in ('races', 'runs'):
                figures['doubt'] = f'{failed[0]} has failed'
        record(f'gpu {part}', name, figures, {'seed': 0}, options.device)
    return done, failed


def main(args: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--device', type=torch.device, default='cuda')
    parser.add_argument('--only', nargs='+', choices=PARTS, default=list(PARTS))
    parser.add_argument(
        '--minutes', type=float, default=8, help='later work is skipped'
    )
    parser.add_argument(
        '--scales', type=float, nargs='+', default=[1, 10], help="of Yelp2018's shape"
    )
    parser.add_argument('--data-dir', help='a folder with yelp2018, for the whole runs')
    parser.add_argument('--out', type=Path, default='runs', help='for results.json')
    parser.add_argument('--rounds', type=int, default=5)
    parser.add_argument('--burst', type=float, default=0.1, help='seconds per turn')
    options = parser.parse_args(args)
    device, start, failed, done = options.device, time.time(), [], 0
    if device.type == 'cuda' and not torch.cuda.is_available():
        parser.error('there is no GPU; try --device cpu --scales 0.01')

    print(machine(device))
    parts = [part for part in PARTS if part in options.only]
    for part in parts:
        share = PARTS[part] if part != parts[-1] else max(PARTS.values())
        deadline = start + 60 * options.minutes * share
        try:
            count, failed = apart(run_part, part, options, deadline, failed)
        except Exception as error:  # Its process may have died.
            count, failed = 0, [*failed, f'{part} ({cause_of(error)})']
        done += count
    if failed:
        sys.exit(f'Failed: {"; ".join(failed)}')
    if not done:
        sys.exit('Nothing was measured: raise --minutes')


if __name__ == '__main__':
    main()
