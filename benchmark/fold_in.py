"""Scores users twice: trained on, and known only by their history. Each fold is
another tenth of them, and a training of its own."""

import argparse
from statistics import fmean
from tempfile import TemporaryDirectory

import torch

import torch_geometric_gcl as gcl
from benchmark.results import record


def recalls(run: gcl.Run, targets: dict[int, list], histories: dict) -> list[float]:
    def of(user: int, wanted: list[int]) -> float:
        name = run.users[user]
        lines = run.recommend(name, 20, history=histories.get(name))
        hits = {line.item for line in lines} & {run.items[item] for item in wanted}
        return len(hits) / len(wanted)

    return [of(*entry) for entry in targets.items()]


def main(args: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--model', default='XSimGCL')
    parser.add_argument('--data', default='lastfm')
    parser.add_argument('--raw-dir', help="the dataset's files (default: download)")
    parser.add_argument('--epochs', type=int, default=16, help='as validation chose')
    parser.add_argument('--folds', type=int, default=3, choices=range(1, 11))
    options = parser.parse_args(args)

    given = {'raw_dir': options.raw_dir} if options.raw_dir else {}
    data = gcl.datasets.DATASETS[options.data](**given)[0]
    train, _, test, _ = gcl.data.split_edges(data, valid_ratio=0)
    key, generator = train.target_edge_type, torch.Generator().manual_seed(0)
    pairs, held = train[key].edge_index, test[key].edge_label_index
    users = pairs[0][torch.isin(pairs[0], held[0])].unique()
    users = users[torch.randperm(len(users), generator=generator)]

    def fit(graph) -> gcl.Run:
        with TemporaryDirectory() as out:
            split = gcl.data.Split(graph)
            settings = {'preset': 'paper', 'epochs': options.epochs}
            return gcl.train(options.model, split, out=out, **settings)

    run, trained, folded = fit(train), [], []
    for fold in users.split(len(users) // 10)[: options.folds]:
        targets = {user: held[1, held[0] == user].tolist() for user in fold.tolist()}
        histories = {
            run.users[user]: [run.items[item] for item in pairs[1, pairs[0] == user]]
            for user in targets
        }
        without = train.edge_subgraph({key: ~torch.isin(pairs[0], fold)})
        trained += recalls(run, targets, {})
        folded += recalls(fit(without), targets, histories)
    figures = {
        'users': len(trained),
        'trained': fmean(trained),
        'folded': fmean(folded),
    }
    settings = {'epochs': options.epochs, 'folds': options.folds, 'seed': 0}
    record('new users', f'{options.model} on {options.data}', figures, settings)


if __name__ == '__main__':
    main()
