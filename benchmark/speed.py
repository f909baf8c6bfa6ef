"""Times the ops and training steps on the CPU, beside their peers."""

import argparse
from functools import cache

import torch

from benchmark import (
    baseline_races,
    layer_races,
    log_races,
    logs,
    op_races,
    sequence_races,
    step_races,
)
from benchmark.field import Field
from benchmark.graphs import power_law
from benchmark.results import machine, record
from benchmark.timing import run_race
from torch_geometric_gcl.datasets import DATASETS

# The datasets, with their batch sizes.
YELP2018, LASTFM, BEAUTY = ('yelp2018', 2048), ('lastfm', 4096), ('beauty', 256)
RACES = {
    'xsimgcl': (step_races.xsimgcl, YELP2018),
    'softmax_gcl': (step_races.softmax_gcl, YELP2018),
    'simgcl': (step_races.simgcl, YELP2018),
    'lightgcn': (step_races.lightgcn, YELP2018),
    'sgl': (step_races.sgl, YELP2018),
    'ncl': (step_races.ncl, YELP2018),
    'adagcl': (step_races.adagcl, LASTFM),
    'ngcf': (baseline_races.ngcf, YELP2018),
    'hccf': (baseline_races.hccf, YELP2018),
    'bigcf': (baseline_races.bigcf, YELP2018),
    'mult_vae': (baseline_races.mult_vae, YELP2018),
    'kgcl': (baseline_races.kgcl, YELP2018),
    'iclrec': (sequence_races.iclrec, BEAUTY),
    'product': (op_races.product, YELP2018),
    'info_nce': (op_races.info_nce, YELP2018),
    'groups': (op_races.groups, YELP2018),
    'ranking': (op_races.ranking, YELP2018),
    'search': (op_races.search, YELP2018),
    'layers': (layer_races.layers, YELP2018),
    'edge_dropout': (op_races.edge_dropout, YELP2018),
    'reading': (log_races.reading, YELP2018),
    'similar': (log_races.similar_items, YELP2018),
    'item_knn': (log_races.item_knn, YELP2018),
    'one_user': (log_races.one_user, YELP2018),
}


def main(args: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--only', nargs='+', choices=RACES, default=list(RACES))
    logs.add_data_dir(parser)
    parser.add_argument('--generated', type=float, help='a generated graph, this scale')
    parser.add_argument('--rounds', type=int, default=7)
    parser.add_argument('--burst', type=float, default=0.4, help='seconds per turn')
    options = parser.parse_args(args)

    @cache
    def field(dataset: str, batch_size: int) -> Field:
        if options.generated:
            return Field(power_law(options.generated), 256)
        raw_dir = logs.folder_of(dataset, options.data_dir)
        return Field(DATASETS[dataset](raw_dir=raw_dir)[0], batch_size)

    torch.manual_seed(0)
    cpu = torch.device('cpu')
    print(machine())
    chosen = (RACES[name] for name in options.only)
    settings = {'seed': 0, 'rounds': options.rounds, 'generated': options.generated}
    for race in (race for make, data in chosen for race in make(field(*data))):
        figures = run_race(race, cpu, options.rounds, options.burst)
        record('speed', race.name, figures, settings)


if __name__ == '__main__':
    main()
