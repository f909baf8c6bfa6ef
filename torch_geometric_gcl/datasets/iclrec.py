"""The sequences published with ICLRec."""

from pathlib import Path
from typing import ClassVar

import torch
from torch_geometric.data import HeteroData

from torch_geometric_gcl.data.interactions import EDGE_TYPE, interaction_graph
from torch_geometric_gcl.datasets.lightgcn import read_lists
from torch_geometric_gcl.datasets.published import PublishedDataset


class SequenceDataset(PublishedDataset):
    url = (
        'https://raw.githubusercontent.com/salesforce/ICLRec/'
        '2890e6c3ff6a22c6699fc19cb863b66786c1cde4/data'
    )

    def read(self, folder: Path) -> HeteroData:
        sides = [
            side.unique(return_inverse=True)
            for side in read_lists(folder / self.raw_file_names[0])
        ]
        pairs = torch.stack([index for _, index in sides])
        users, items = (list(map(str, ids.tolist())) for ids, _ in sides)
        data = interaction_graph({'train': pairs}, users, items)
        data[EDGE_TYPE].time = torch.arange(pairs.size(1))
        return data


class Beauty(SequenceDataset):
    r"""The 5-core Amazon reviews of beauty products, collected by McAuley, Targett,
    Shi and van den Hengel (SIGIR 2015), as prepared for `ICLRec
    <https://arxiv.org/abs/2202.02519>`_: 22,363 users, 12,101 items and 198,502
    pairs. The :obj:`time` of an edge is its place in the file, so it orders only
    the items of one user. Takes the arguments of :class:`Yelp2018`.
    """

    files: ClassVar = {
        'Beauty.txt': (
            '226cce9c3105299ca0db9615d7d3fb32b3175e90da43100ae352599f0f0107b8'
        )
    }


class Sports(SequenceDataset):
    r"""As :class:`Beauty`, for sports and outdoor products: 35,598 users, 18,357
    items and 296,337 pairs."""

    files: ClassVar = {
        'Sports_and_Outdoors.txt': (
            '2a095e0648872beb9982408958290f5d655db5be2911c3756b5446de9f0b8de2'
        )
    }
