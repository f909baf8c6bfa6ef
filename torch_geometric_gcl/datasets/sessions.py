"""The anonymous sessions on which the papers predict the next click."""

from itertools import chain, pairwise
from pathlib import Path
from typing import ClassVar

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl.data.interactions import EDGE_TYPE, interaction_graph
from torch_geometric_gcl.data.io.pickles import read_lists
from torch_geometric_gcl.datasets.published import PublishedDataset

Sessions = list[list[int]]


class Diginetica(PublishedDataset):
    r"""The sessions of a shop, which DIGINETICA gave to the CIKM Cup 2016, as split for
    `SR-GNN <https://arxiv.org/abs/1811.00855>`_: 186,670 sessions on 43,097 items to
    train on, and the last week to test on. Each of the test's 60,858 clicks is
    predicted from those before it in its session, whose items stay candidates.

    A session stands for a user, and the :obj:`time` of an edge is its place in the
    files. Takes the arguments of :class:`Yelp2018`.
    """

    url = (
        'https://raw.githubusercontent.com/CCIIPLab/GCE-GNN/'
        '212575302e42d64b8cf0b9ffe1b71b0db398d5be/datasets/diginetica'
    )
    files: ClassVar = {
        'all_train_seq.txt': (
            '55694865221c682aaa9df6cd5a4ddccff5de902334df5605c5767ee464e11365'
        ),
        'test.txt': 'b2b81f9cb22feb2174feeb3e678b9de5e41ff1653bf23cdaf9046e5404f002ff',
    }

    def read(self, folder: Path) -> HeteroData:
        train = read_lists(folder / 'all_train_seq.txt')
        test = _whole_sessions(*read_lists(folder / 'test.txt'))
        pairs, count = _pairs([*train, *test]), sum(map(len, train))
        ids, pairs[1] = pairs[1].unique(return_inverse=True)
        parts = {'train': pairs[:, :count], 'test': pairs[:, count:]}
        data = interaction_graph(
            parts, len(train) + len(test), [*map(str, ids.tolist())]
        )
        store, time = data[EDGE_TYPE], torch.arange(pairs.size(1))
        store.time, store.edge_label_time = time[:count], time[count:]
        data.is_anonymous, data.has_dates = True, False
        return data


def _whole_sessions(prefixes: Sessions, targets: list[int]) -> Sessions:
    """The file has all prefixes of one session after another, the longest first."""
    cases = zip(pairwise([[0], *prefixes]), targets, strict=True)
    return [[*own, target] for (before, own), target in cases if len(before) == 1]


def _pairs(sessions: Sessions) -> Tensor:
    session = torch.repeat_interleave(torch.tensor([*map(len, sessions)]))
    return torch.stack([session, torch.tensor([*chain.from_iterable(sessions)])])
