"""Draws test Recall@20 against CPU seconds, from the files to the scores. Each point
has a process of its own, with one thread, and is saved as it ends. All are fitted on
all training pairs, with settings that validation has chosen; only Auto's time includes
that choice."""

import argparse
import json
import sys
import time
import warnings
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

import torch_geometric_gcl as gcl
from benchmark import als, logs
from benchmark.memory import resident_peak
from benchmark.results import machine, record
from benchmark.scale import apart, import_all, use_threads

GF_CF = {
    'coefficients': [0, 1],
    'degree_exponent': 0.0,
    'low_rank_weight': 0.3,
    'low_rank_coefficients': [1],
    'low_rank_exponent': 0.5,
}
BRIEF = {
    'num_steps': 4,
    'learning_rate': 0.1,
    'group_size': 512,
    'popularity_weight': 0.6,
}
POINTS = {  # By series and label, the arguments of `train`.
    'ItemKNN': ('ItemKNN', {}),
    'EASE': ('EASE', {'max_items': 50_000}),
    'GraphFilter/GF-CF': ('GraphFilter', GF_CF | {'rank': 256}),
    'GraphFilter': ('GraphFilter', {}),
    'XSimGCL/fast, 1 epoch': ('XSimGCL', {'preset': 'fast', 'decay_epochs': 1}),
    'XSimGCL/fast': ('XSimGCL', {'preset': 'fast'}),
    'XSimGCL/fast, bfloat16': ('XSimGCL', {'preset': 'fast', 'precision': 'bfloat16'}),
    'XSimGCL/paper': ('XSimGCL', {'preset': 'paper'}),
    'SoftmaxGCL/brief': ('SoftmaxGCL', BRIEF),
    'SoftmaxGCL/fast': ('SoftmaxGCL', {'preset': 'fast'}),
    'SoftmaxGCL': ('SoftmaxGCL', {}),
    'Auto': ('Auto', {}),
}
COLOURS = {
    'ALS': '#6b7280',
    'ItemKNN': '#a16207',
    'EASE': '#7c3aed',
    'GraphFilter': '#059669',
    'XSimGCL': '#2563eb',
    'SoftmaxGCL': '#ea580c',
    'Auto': '#dc2626',
}


def measure(model, dataset: str, raw_dir: Path | None, settings: dict) -> dict:
    torch.set_num_threads(1)
    warnings.simplefilter('ignore')
    import_all()
    data = gcl.datasets.DATASETS[dataset](**{'raw_dir': raw_dir} if raw_dir else {})[0]
    names = data.edge_stores[0].keys()
    # Where the validation pairs would be cut from the training pairs, none are.
    if (
        model != 'Auto'
        and 'edge_label_index' in names
        and 'valid_edge_label_index' not in names
    ):
        settings = settings | {'valid_ratio': 0}
    del data
    with TemporaryDirectory() as out:
        start = time.process_time()
        run = gcl.train(
            model,
            dataset,
            raw_dir=raw_dir,
            out=out,
            progress=model == 'Auto',
            **settings,
        )
        seconds = time.process_time() - start
    return {
        'seconds': seconds,
        'recall': run.metrics['test']['recall@20'],
        'ndcg': run.metrics['test']['ndcg@20'],
        'megabytes': resident_peak() / 1e6,
        'settings': run.settings,
    }


def tune_als(dataset: str, raw_dir: Path | None, widths: list[int]) -> list[dict]:
    torch.set_num_threads(1)
    data = gcl.datasets.DATASETS[dataset](**{'raw_dir': raw_dir} if raw_dir else {})[0]
    return als.tuned(data, widths)


def kept(folder: Path, name: str, *work):
    """What another machine or back end has measured is measured again."""
    file = folder / f'{name.replace("/", " ")}.json'
    saved = json.loads(file.read_text()) if file.exists() else {}
    if 'result' not in saved or saved['machine'] != machine():
        saved = {'machine': machine(), 'result': apart(*work)}
        file.write_text(json.dumps(saved))
    return saved['result']


def draw(results: dict[str, dict], title: str, path: Path) -> None:
    figure = import_module('matplotlib.figure').Figure((8, 4.2), layout='constrained')
    axes = figure.add_subplot(xscale='log', title=title)
    axes.set(
        xlabel='CPU seconds, from the files to the scores', ylabel='test Recall@20'
    )
    for series, colour in COLOURS.items():
        own = {k: v for k, v in results.items() if k.partition('/')[0] == series}
        points = sorted(
            (v['seconds'], v['recall'], k.partition('/')[2]) for k, v in own.items()
        )
        if points:
            x, y, labels = zip(*points, strict=True)
            axes.plot(x, y, 'o-', color=colour, linewidth=0.8, label=series)
            for n, label in enumerate(labels):
                is_crowded = n + 1 < len(x) and x[n + 1] < 1.3 * x[n]
                axes.annotate(
                    label,
                    (x[n], y[n]),
                    (-15, 6) if is_crowded else (5, -9),
                    textcoords='offset points',
                    color=colour,
                    size=8,
                )
    ticker = import_module('matplotlib.ticker')
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter('{x:,g}')
    axes.xaxis.set_minor_formatter('')
    axes.spines[['top', 'right']].set_visible(False)
    axes.grid(color='#e5e7eb')
    axes.margins(0.08)
    figure.legend(frameon=False, loc='outside right center')
    figure.savefig(path, dpi=130)


def main(args: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--data', default='yelp2018', choices=gcl.datasets.DATASETS)
    logs.add_data_dir(parser)
    parser.add_argument(
        '--only', nargs='+', choices=['ALS', *POINTS], default=['ALS', *POINTS]
    )
    parser.add_argument(
        '--widths', nargs='+', type=int, default=als.WIDTHS, help="ALS's"
    )
    parser.add_argument('--out', type=Path, default='runs/frontier')
    options = parser.parse_args(args)

    use_threads(1)
    source = options.data, logs.folder_of(options.data, options.data_dir)
    (folder := options.out / options.data).mkdir(parents=True, exist_ok=True)
    points = {name: POINTS[name] for name in options.only if name != 'ALS'}
    if 'ALS' in options.only:
        for settings in kept(folder, 'tuning', tune_als, *source, options.widths):
            print('ALS:', settings, file=sys.stderr)
            del settings['valid']
            points[f'ALS/{settings["embedding_dim"]}'] = 'ALS', settings
    results = {}
    for name, (model, settings) in points.items():
        results[name] = figures = kept(folder, name, measure, model, *source, settings)
        record(f'frontier {options.data}', name, figures, figures.pop('settings'))
    draw(results, options.data, folder / 'frontier.png')


if __name__ == '__main__':
    main()
