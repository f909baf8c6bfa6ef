"""Reading a log, and answering from a run, beside their peers."""

import warnings
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import torch

import torch_geometric_gcl as gcl
from benchmark.field import Field
from benchmark.graphs import YELP2018
from benchmark.timing import Race


def write_log(folder: Path, num_rows: int) -> Path:
    """Shuffled rows with text ids: 20 for each user, and 50 for each item, skewed."""

    def draw(salt: int, rows_each: int) -> str:
        share = f'pow(hash(range, {salt}) / pow(2, 64), 1.7)'
        return f'({share} * {num_rows // rows_each})::INTEGER'

    rows = f"""SELECT 'user-' || {draw(0, 20)} AS user, 'sku-' || {draw(1, 50)} AS item
               FROM range({num_rows})"""
    duckdb.sql(rows).write_csv(str(file := folder / 'log.csv'))
    return file


def reading(field: Field) -> Iterator[Race]:
    """Ten million rows for Yelp2018."""
    import pandas as pd

    def peer() -> list:
        table = pd.read_csv(file)
        return [pd.factorize(table[name]) for name in table]

    count = round(field.pairs.size(1) * 10**7 / YELP2018[2])
    with TemporaryDirectory() as folder:
        file = write_log(Path(folder), count)
        yield Race(
            f'A graph from {count:,} rows of CSV',
            lambda: gcl.data.read_interactions(file),
            {'read_csv + factorize': peer},
        )


def one_user(field: Field) -> Iterator[Race]:
    with TemporaryDirectory() as folder:
        whole = {'valid_ratio': 0, 'test_ratio': 0, 'batch_size': 2**18}
        options = {'epochs': 1, 'embedding_dim': 64, 'progress': False}
        gcl.train('XSimGCL', field.data, out=folder, **whole, **options)
        run = gcl.Run.load(folder)
    user, item = (x.clone() for x in run.model.vectors())
    warm = field.pairs[0].unique()[:1000].tolist()
    names, rows = cycle([run.users[n] for n in warm]), cycle(user[warm])
    yield Race(
        f"One user's top 20 of {len(item):,}, with ids",
        lambda: run.recommend(next(names), 20),
        {'mv + topk': lambda: torch.mv(item, next(rows)).topk(20)},
    )


def similar_items(field: Field) -> Iterator[Race]:
    import faiss

    model = gcl.models.MFBPR(field.data, embedding_dim=64).serve()
    items = model.vectors()[1].numpy()
    everything = np.arange(len(items))

    def peer() -> tuple:
        unit = items.copy()
        faiss.normalize_L2(unit)
        index = faiss.IndexFlatIP(unit.shape[1])
        index.add(unit)
        return index.search(unit, 21)

    yield Race(
        f'The 20 most similar items of all {len(items):,}',
        lambda: model.scorer().similar(everything, 20, None),
        {'FAISS, exact': peer},
    )


def item_knn(field: Field) -> Iterator[Race]:
    from implicit.nearest_neighbours import CosineRecommender
    from scipy.sparse import csr_matrix

    def peer() -> None:
        matrix = csr_matrix((np.ones(field.pairs.size(1)), field.pairs.numpy()))
        model = CosineRecommender(K=100, num_threads=torch.get_num_threads())
        with warnings.catch_warnings(action='ignore'):
            model.fit(matrix, show_progress=False)

    yield Race(
        'Fitting ItemKNN',
        lambda: gcl.models.ItemKNN(field.data, num_similar=100).solve(),
        {'implicit': peer},
    )
