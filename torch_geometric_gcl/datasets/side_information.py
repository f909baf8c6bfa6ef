"""The published datasets with reviews, knowledge graphs and bundles."""

import gzip
import hashlib
import json
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data import read_reviews
from torch_geometric_gcl.data.interactions import (
    add_knowledge,
    bundle_graph,
    interaction_graph,
    set_labels,
)
from torch_geometric_gcl.datasets.published import PublishedDataset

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
            raise InputError(f'its shape is {table.shape}')
    except (ValueError, EOFError) as error:
        raise InputError(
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
        'ratings_final.txt': (
            'a1589f7ff2f36ea25c946900e38c941eb6d8fae27422b32c73dc571d731e1c70'
        ),
        'kg_final.txt': (
            'ff58147005e774652ebf435e9a8c3f0c3e2ffe9a54087eab00fd9c5413040bc8'
        ),
    }


class Book(KnowledgeDataset):
    r"""Book-Crossing, collected by Ziegler, McNee, Konstan and Lausen (WWW 2005),
    prepared as :class:`Music` is: 17,860 users, 14,967 items, 69,873 clicks and as
    many fixed negatives, and 151,500 triples.
    """

    url = f'{MCCLK}/book'
    files: ClassVar = {
        'ratings_final.npy': (
            'd223b814c1a2c313eb030767d8b828ffad6f6341111b1911e485e008885071ba'
        ),
        'kg_final.txt': (
            '60a4a2c2e6f101fbbd5763c72be3ed4f565498e7f6c8660eb19fe598dc7158b2'
        ),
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
        'Youshu_data_size.txt': (
            '4f370f871ed707e9505430b8ca12462f2faee526b98f7539fde7e4d4c71ccb8f'
        ),
        'user_bundle_train.txt': (
            '7d7c4849e10f55225ea9ca4e875122012a3afadd6ec93202653723e82630d6b5'
        ),
        'user_bundle_tune.txt': (
            '89b7b5eb746a6b564afadc28443ce618b6cbf0684b4d828fa647548db0760e91'
        ),
        'user_bundle_test.txt': (
            '0422bdd824871cb67738efe8d7d7a7898a3f0e9111565b217495c122f073aadf'
        ),
        'user_item.txt': (
            'fd785c3293cd639e4b9dbb9b87ac3778106c5605824ed29d5f61105ed04303fb'
        ),
        'bundle_item.txt': (
            'e7945f0579c117bb1051d35558a101337b36431be1c14f029e5d00b5670ab657'
        ),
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
    files: ClassVar = {'reviews_Musical_Instruments_5.json.gz': None}
    content = 'f7fbb22ba1673dfbadd04d5af8c541b891a9df6b1ef6ca3eea8ba368d22418a8'

    def check_content(self, file: Path) -> None:
        with gzip.open(file) as lines:
            rows = [json.loads(line) for line in lines]
        ratings = sorted((x['reviewerID'], x['asin'], int(x['overall'])) for x in rows)
        if hashlib.sha256(json.dumps(ratings).encode()).hexdigest() != self.content:
            raise InputError('its ratings have the wrong checksum')

    def read(self, folder: Path) -> HeteroData:
        return read_reviews(folder / self.raw_file_names[0])
