"""Scores the lists for a visitor who is here now: the next click, and the rest of a
basket. A run learns the first nine tenths of a log with default settings. Its export
then answers the later visits beside some counts, and both take in the rows that have
passed, ten times in all. The counts get the settings that suit those visits best."""

import argparse
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

import torch_geometric_gcl as gcl
from benchmark import logs
from benchmark.counts import Counts, best
from benchmark.results import record
from benchmark.scale import apart, import_all, use_threads
from torch_geometric_gcl.serving import ExportedRun

#: For each log: what is asked, and whether a list may hold its user's earlier items.
LOGS = {
    'globo-full': ('click', False),
    'retailrocket': ('click', True),
    'online-retail': ('basket', True),
    'complete-journey': ('basket', True),
}
MODELS = {'Auto': {}, 'Auto without SoftmaxGCL': {'without': 'SoftmaxGCL'}}
DIGINETICA = {
    'SequentialRules': ('SequentialRules', {}),
    'HistoryGCL': ('HistoryGCL', {}),
    'Auto without HistoryGCL': ('Auto', {'without': 'HistoryGCL'}),
    'Auto': ('Auto', {}),
}
K, TOP, STEPS, CASES, GIVEN = 20, 10, 10, 400, (1, 3, 5)
HALF_LIVES = 0.02, 0.1, 0.5, 2.5, np.inf  # As shares of the time of the later rows.
OWN_SHARES = 0.1, 0.25, 0.5, 1.0


class Case(NamedTuple):
    kind: str
    user: int
    given: np.ndarray
    wanted: np.ndarray


def read(file: Path) -> pd.DataFrame:
    """Returns the rows that are no returns, oldest first. Each has its `seconds`, and
    its `visit`, which without sessions ends with a silence of half an hour."""
    rows = pd.read_csv(file).rename(columns={'basket': 'session'})
    rows = rows.query('quantity > 0') if 'quantity' in rows else rows
    rows = rows.filter(['user', 'item', 'time', 'session'])
    if not pd.api.types.is_numeric_dtype(rows['time']):
        rows['time'] = pd.to_datetime(rows['time']).dt.as_unit('s').astype('int64')
    rows = rows.sort_values('time', kind='stable', ignore_index=True)
    rows['seconds'] = rows['time'] / (1000 if rows['time'].max() > 1e11 else 1)
    for name in ('user', 'item'):
        rows[name] = rows[name].factorize()[0]
    is_first = ~(rows.groupby('user')['seconds'].diff() <= 1800)
    visit = rows.get('session', is_first.groupby(rows['user']).cumsum())
    return rows.assign(visit=rows.groupby(['user', visit]).ngroup())


def as_logged(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.drop(columns=['seconds', 'visit'])


def clicks(visits: pd.DataFrame, rng: np.random.Generator) -> Iterator[Case]:
    """Each item that is new to its visit is wanted after the ones before it."""
    visits = visits.drop_duplicates(['visit', 'item'])
    items, place = visits.groupby('visit')['item'], visits.groupby('visit').cumcount()
    for row in rng.permutation(place.index[place > 0])[:CASES]:
        own = items.get_group(visits.at[row, 'visit']).to_numpy()
        cut = place[row]
        yield Case('', visits.at[row, 'user'], own[:cut], own[cut : cut + 1])


def baskets(visits: pd.DataFrame, rng: np.random.Generator) -> Iterator[Case]:
    """Some items of a basket are given, and all its others are wanted."""
    by_visit = visits.drop_duplicates(['visit', 'item']).groupby('visit')
    for visit in rng.permutation([*by_visit.groups])[:CASES]:
        rows = by_visit.get_group(visit)
        items = rng.permutation(rows['item'])
        for count in (x for x in GIVEN if x < len(items)):
            user = rows['user'].iloc[0]
            yield Case(f', {count} given', user, items[:count], items[count:])


def steps(rows: pd.DataFrame, question: str) -> Iterator[tuple[int, int, list[Case]]]:
    """Yields the first row of each step, its end, and cases of the visits that start
    in it."""
    rng, start = np.random.default_rng(0), rows.index.to_series()
    start = start.groupby(rows['visit']).transform('min')
    places = np.linspace(0.9 * len(rows), len(rows) - 1, STEPS + 1).astype(int)
    cuts = rows['time'].searchsorted(rows['time'][places])
    for first, end in pairwise(cuts):
        visits = rows[start.between(first, end - 1)]
        yield first, end, [*(clicks if question == 'click' else baskets)(visits, rng)]


def scores(case: Case, listed: list[int]) -> list[float]:
    is_hit = np.isin(listed, case.wanted)
    first = 1 / (1 + is_hit.argmax()) if is_hit.any() else 0
    return [is_hit.sum() / len(case.wanted), first, is_hit[:TOP].sum() / TOP]


def summary(found: list[list[float]]) -> dict[str, float]:
    recall, mrr, precision = np.mean(found, axis=0)
    return {'recall': recall, 'mrr': mrr, 'precision': precision, 'cases': len(found)}


def our_rows(file: Path, question: str, settings: dict) -> dict[str, dict]:
    torch.set_num_threads(1)
    warnings.simplefilter('ignore')
    import_all()
    rows = read(file)
    walk, found, times = [*steps(rows, question)], defaultdict(list), []
    with TemporaryDirectory() as out:
        past, start = as_logged(rows[: walk[0][0]]), time.process_time()
        run = gcl.train('Auto', past, out=out, progress=False, **settings)
        seconds = time.process_time() - start
        run.export(Path(out, 'served'), 'numpy')
        served = ExportedRun.load(Path(out, 'served'))
    for first, end, cases in walk:
        for case in cases:
            given, start = case.given.tolist(), time.process_time()
            history = given if question == 'click' else {*given}
            lines = served.recommend(case.user, K, history=history, skip_unknown=True)
            times.append(1000 * (time.process_time() - start))
            found[case.kind].append(scores(case, [int(x.item) for x in lines]))
        served.update(as_logged(rows[first:end]))
    timing = {'seconds': seconds, 'ms': np.median(times)}
    return {kind: summary(own) | timing for kind, own in found.items()}


def peers_of(counts: Counts, question: str) -> Iterator[tuple[str, float, partial]]:
    """Yields the name of each, its further setting, and what it scores by."""
    if question == 'click':
        yield 'Transitions', 0, partial(counts.transitions)
        yield 'Co-occurrence', 0, partial(counts.cooccurrence)
        return
    for share in OWN_SHARES:
        score = partial(counts.cosine_and_own, share=share)
        yield 'Cosine and own purchases', share, score


def their_rows(file: Path, question: str, keep_seen: bool) -> dict[str, dict]:
    rows, found = read(file), defaultdict(lambda: defaultdict(list))
    walk, shape = [*steps(rows, question)], rows[['user', 'item']].max().to_numpy() + 1
    span = rows['seconds'].quantile(0.999) - rows['seconds'][walk[0][0]]
    rows_of, items = rows.groupby('user').indices, rows['item'].to_numpy()
    for half_life in HALF_LIVES:
        for first, _, cases in walk:
            counts = Counts(rows[:first], shape, half_life * span)
            for name, share, score in peers_of(counts, question):
                for case in cases:
                    own = rows_of[case.user]
                    had = items[own[own < (0 if keep_seen else first)]]
                    listed = best(score(case.user, case.given), [*had, *case.given], K)
                    tried = found[name + case.kind][half_life, share]
                    tried.append(scores(case, listed))
    main = 'recall' if question == 'click' else 'precision'
    return {
        name: max(map(summary, tried.values()), key=lambda x: x[main])
        for name, tried in found.items()
    }


def on_diginetica(folder: Path, model: str, settings: dict) -> dict:
    torch.set_num_threads(1)
    import_all()
    with TemporaryDirectory() as out:
        start = time.process_time()
        run = gcl.train(model, 'diginetica', raw_dir=folder, out=out, **settings)
        seconds = time.process_time() - start
    figures = {name: run.metrics['test'][f'{name}@{K}'] for name in ('recall', 'mrr')}
    return figures | {'valid': run.metrics['valid'][f'recall@{K}'], 'seconds': seconds}


def main(args: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    logs.add_data_dir(parser)
    names = ['diginetica', *LOGS]
    parser.add_argument('--data', nargs='+', choices=names, default=names)
    rows = [*dict.fromkeys(['counts', *MODELS, *DIGINETICA])]
    parser.add_argument('--only', nargs='+', choices=rows, default=rows)
    options = parser.parse_args(args)

    use_threads(1)
    for data in options.data:
        if data == 'diginetica':
            for name in filter(options.only.__contains__, DIGINETICA):
                figures = apart(
                    on_diginetica,
                    logs.folder_of(data, options.data_dir),
                    *DIGINETICA[name],
                )
                record('sessions', name, figures, {'seed': 0})
            continue
        file, (question, keep_seen) = logs.file_of(data, options.data_dir), LOGS[data]
        if 'counts' in options.only:
            for name, figures in apart(their_rows, file, question, keep_seen).items():
                record(f'{question} {data}', name, figures)
        for name in filter(options.only.__contains__, MODELS):
            settings = MODELS[name] | {'keep_seen': keep_seen}
            for kind, figures in apart(our_rows, file, question, settings).items():
                record(f'{question} {data}', name + kind, figures, settings)


if __name__ == '__main__':
    main()
