"""Times the ops and training steps on the CPU, beside their peers."""

import argparse

import torch

from benchmark.graphs import power_law
from benchmark.races import RACES, Field
from benchmark.timing import describe_machine, print_races
from torch_geometric_gcl.datasets import Yelp2018


def main(args: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--only', nargs='+', choices=RACES, default=list(RACES))
    parser.add_argument('--raw-dir', help="Yelp2018's files (default: download)")
    parser.add_argument('--generated', type=float, help='a generated graph, this scale')
    parser.add_argument('--rounds', type=int, default=7)
    parser.add_argument('--burst', type=float, default=0.4, help='seconds per turn')
    options = parser.parse_args(args)

    torch.manual_seed(0)
    if options.generated:
        field = Field(power_law(options.generated))
    else:
        field = Field(Yelp2018(raw_dir=options.raw_dir)[0])
    print(describe_machine(field.device))
    races = (race for name in options.only for race in RACES[name](field))
    print_races(races, field.device, options.rounds, options.burst)


if __name__ == '__main__':
    main()
