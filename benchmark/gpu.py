"""Checks every op and model on a GPU, then times them beside their peers."""

import argparse
import sys
from collections.abc import Iterator
from itertools import chain

import torch

from benchmark import plain
from benchmark.checks import check_models, check_ops
from benchmark.field import Field
from benchmark.graphs import power_law
from benchmark.op_races import info_nce_race, product_contestants, ranking
from benchmark.timing import Race, describe_machine, print_races
from torch_geometric_gcl import models


def races(field: Field) -> Iterator[Race]:
    ours, peers = product_contestants(field)
    for peer, required in (('torch CSR', 1.2), ('LGConv', 4)):  # The first: cuSPARSE.
        yield Race(
            'CSR product, forward + backward', ours, {peer: peers[peer]}, required
        )
    yield info_nce_race(field, field.size[1], 2)
    yield next(ranking(field))._replace(required=None)
    peers = {'plain': field.plain_step(plain.xsimgcl)}
    yield Race('XSimGCL step', field.our_step(models.XSimGCL), peers, 5)
    if field.device.type == 'cuda':
        replayed = field.our_step(models.XSimGCL, replay=True)
        yield Race('XSimGCL step as a CUDA graph', replayed, peers, 5)


def main(args: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--device', type=torch.device, default='cuda')
    parser.add_argument(
        '--scales', type=float, nargs='+', default=[1, 10], help="of Yelp2018's shape"
    )
    parser.add_argument('--rounds', type=int, default=5)
    parser.add_argument('--burst', type=float, default=0.1, help='seconds per turn')
    options = parser.parse_args(args)
    device = options.device
    if device.type == 'cuda' and not torch.cuda.is_available():
        parser.error('there is no GPU; try --device cpu --scales 0.01')

    print(describe_machine(device))
    small, failed = Field(power_law(min(*options.scales, 0.1), device), 256), []
    for name, error, tolerance in chain(check_ops(small), check_models(small)):
        print(f'{name}: error {error:.1e}, allowed {tolerance:.0e}', file=sys.stderr)
        if not error <= tolerance:
            failed.append(name)
    if failed:
        sys.exit(f'Wrong results, so nothing was timed: {"; ".join(failed)}')
    print('Every op and model agrees with the reference.')

    scaled = (
        race._replace(name=f'{scale:g} x Yelp2018: {race.name}')
        for scale in options.scales
        for race in races(Field(power_law(scale, device)))
    )
    print_races(scaled, device, options.rounds, options.burst)


if __name__ == '__main__':
    main()
