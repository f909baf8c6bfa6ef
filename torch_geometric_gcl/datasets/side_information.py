"""The published datasets with reviews, knowledge graphs and bundles."""

import gzip
import json
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl.data import read_reviews
from torch_geometric_gcl.data.interactions import (
    add_knowledge,
    bundle_graph,
    interaction_graph,
    set_labels,
)
from torch_geometric_gcl.datasets.published import PublishedDataset, git_blob_id

GITHUB = 'https://raw.githubusercontent.com/CCIIPLab'
MCCLK = f'{GITHUB}/MCCLK/4b0d2843b73adbe816a7a5bb1788b4f4bcd777f4/data'


def read_columns(path: Path, count: int) -> Tensor:
    """Returns a table of node numbers, with a row of the result for each column."""
    try:
        if path.suffix == '.npy':
            table = np.load(path, allow_pickle=False)
        else:
            table = np.loadtxt(path, dtype=np.uint32, ndmin=2, encoding='utf-8-sig')
        if table.shape[1:] != (count,) or len(table) == 0:
            raise ValueError(f'its shape is {table.shape}')
    except (ValueError, EOFError) as error:
        raise ValueError(
            f"'{path}' must hold rows of {count} whole numbers ({error})"
        ) from None
    return torch.from_numpy(table.T.astype(np.int64, order='C'))


class KnowledgeDataset(PublishedDataset):
    def read(self, folder: Path) -> HeteroData:
        rows, triples = (read_columns(folder / name, 3) for name in self.files)
        num_users, num_items = (rows[:2].amax(1) + 1).tolist()
        data = interaction_graph({'train': rows[:2]}, num_users, num_items)
        set_labels(data, 'train', rows[2])
        num_entities = max(int(triples[::2].max()) + 1, num_items)
        add_knowledge(data, triples, torch.arange(num_items), num_entities)
        return data


class Music(KnowledgeDataset):
    r"""Artists on Last.fm (HetRec 2011, for non-commercial use) with a knowledge
    graph by Hongwei Wang et al., as published with `MCCLK
    <https://arxiv.org/abs/2204.08807>`_: 1,872 users, 3,846 items, 21,173 clicks
    and as many fixed negatives, and 15,518 triples. Its layout is that of
    :func:`~torch_geometric_gcl.data.read_knowledge`, and its arguments are those
    of :class:`LastFM`.
    """

    url = f'{MCCLK}/music'
    files: ClassVar = {
        'ratings_final.txt': 'd72f553124016b1d594dc6a155244aa003d717e8',
        'kg_final.txt': 'fd2fb71f36372ee93cf791d09b33394a52865cce',
    }


class Book(KnowledgeDataset):
    r"""Book-Crossing, collected by Ziegler, McNee, Konstan and Lausen (WWW 2005),
    prepared as :class:`Music` is: 17,860 users, 14,967 items, 69,873 clicks and as
    many fixed negatives, and 151,500 triples.
    """

    url = f'{MCCLK}/book'
    files: ClassVar = {
        'ratings_final.npy': 'd61f2bf92faba70bd9522bcc74e73d23870ec742',
        'kg_final.txt': 'e61f8965eb170b4923a654e0b150a18c5424926f',
    }


class Youshu(PublishedDataset):
    r"""Book lists collected by Chen, Liu, He, Gao and Zheng (IJCAI 2019), as
    published with `MIDGN <https://arxiv.org/abs/2202.11425>`_: 8,039 users, 4,771
    bundles, 32,770 items, and 34,416 / 5,189 / 9,746 training / validation / test
    pairs. Its layout is that of :func:`~torch_geometric_gcl.data.read_bundles`,
    and its arguments are those of :class:`LastFM`.
    """

    url = f'{GITHUB}/MIDGN/0a60fd01847b63e90bd318857d62463ebe2e8476/data/Youshu'
    files: ClassVar = {
        'Youshu_data_size.txt': 'd44ec5fbc6f702249778f6d0b3b674654d1a990f',
        'user_bundle_train.txt': '7c95d4900e958cb00f78cb9a5a2b47e0a416bd4d',
        'user_bundle_tune.txt': '9061d22e7bd1d6f5ddf5ce0676b70665bcb50be8',
        'user_bundle_test.txt': '2c48e10b27374f706ff8e5f47cde263b071bf4aa',
        'user_item.txt': '5245e2aaa5c97748b7070dfd114a22b4013a3068',
        'bundle_item.txt': '7df062c633a2d37668bc1149872f8d459e2cff81',
    }

    def read(self, folder: Path) -> HeteroData:
        sizes, *files = (folder / name for name in self.files)
        train, valid, test, *item_pairs = (read_columns(file, 2) for file in files)
        counts = read_columns(sizes, 3)[:, 0].tolist()
        ids = dict(zip(('user', 'bundle', 'item'), counts, strict=True))
        parts = {'train': train, 'valid': valid, 'test': test}
        return bundle_graph(parts, item_pairs[0], item_pairs[1], ids)


class MusicalInstruments(PublishedDataset):
    r"""The 5-core Amazon reviews of musical instruments, collected by McAuley,
    Targett, Shi and van den Hengel (SIGIR 2015): 1,429 users, 900 items and 10,261
    reviews. Its layout is that of :func:`~torch_geometric_gcl.data.read_reviews`,
    and its arguments are those of :class:`LastFM`. Its checksum is that of the users,
    items and ratings, so it holds however the file was packed.
    """

    url = 'https://snap.stanford.edu/data/amazon/productGraph/categoryFiles'
    files: ClassVar = {
        'reviews_Musical_Instruments_5.json.gz': (
            '16c1f6e261e03a9b29b0bc568b281f9d000aa5e5'
        )
    }

    @staticmethod
    def _checksum(file: Path) -> str:
        with gzip.open(file) as lines:
            rows = [json.loads(line) for line in lines]
        ratings = sorted((x['reviewerID'], x['asin'], int(x['overall'])) for x in rows)
        return git_blob_id(json.dumps(ratings).encode())

    def read(self, folder: Path) -> HeteroData:
        return read_reviews(folder / self.raw_file_names[0])
