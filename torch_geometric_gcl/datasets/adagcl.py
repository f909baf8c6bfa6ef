"""The splits published with AdaGCL, as pickled SciPy matrices."""

from pathlib import Path
from typing import ClassVar

from torch_geometric.data import HeteroData

from torch_geometric_gcl.data.interactions import as_pairs, interaction_graph
from torch_geometric_gcl.data.io.pickles import read_matrix
from torch_geometric_gcl.datasets.published import PublishedDataset

URL = (
    'https://raw.githubusercontent.com/HKUDS/AdaGCL/'
    'bfb4cdfcf15f7f01d97fdc369a7ae5f81b9f095e/Datasets'
)
PARTS = {'train': 'trnMat.pkl', 'valid': 'valMat.pkl', 'test': 'tstMat.pkl'}


class MatrixDataset(PublishedDataset):
    def read(self, folder: Path) -> HeteroData:
        read = {part: read_matrix(folder / name) for part, name in PARTS.items()}
        parts = {part: as_pairs(x.row, x.col) for part, x in read.items()}
        return interaction_graph(parts, *map(int, read['train'].shape))


class LastFM(MatrixDataset):
    r"""Artists listened to on Last.fm, released for HetRec 2011 by Cantador,
    Brusilovsky and Kuflik for non-commercial use, as split for `AdaGCL
    <https://arxiv.org/abs/2305.10837>`_: 1,892 users, 17,632 items, and
    64,983 / 18,566 / 9,285 training / validation / test pairs.

    Args:
        root (str, optional): Where to keep the download. (default: under
            :obj:`$TORCH_GCL_HOME` or :obj:`~/.cache/torch_geometric_gcl`)
        raw_dir (str, optional): A folder with :obj:`trnMat.pkl`,
            :obj:`valMat.pkl` and :obj:`tstMat.pkl`, to read instead of
            downloading.
        transform (callable, optional): Applied to the graph on every access.
    """

    url = f'{URL}/lastFM'
    files: ClassVar = {
        'trnMat.pkl': '7f4812626e138664d57f0b74cda2e3aca8cd8cd3',
        'valMat.pkl': 'c7848a7aa49d92162ba157fb71b1d6fa7f7dc2e5',
        'tstMat.pkl': '7d34f41b8878bc12a74fd86b8d3e7206336ab0b6',
    }


class Yelp(MatrixDataset):
    r"""A sparse part of the Yelp Open Dataset, as split for `AdaGCL
    <https://arxiv.org/abs/2305.10837>`_: 42,712 users, 26,822 items, and
    182,357 / 13,025 / 65,128 training / validation / test pairs. It is not
    :class:`Yelp2018`. Yelp's dataset terms apply. Takes the arguments of
    :class:`LastFM`.
    """

    url = f'{URL}/sparse_yelp'
    files: ClassVar = {
        'trnMat.pkl': '4aff8e8d5d91b257e10e0efdc6324c40a7df7eb5',
        'valMat.pkl': 'a5f7aeee23227795be2d87a7f07caf517ef03bfc',
        'tstMat.pkl': '769de48d780ce5956ce543124911d8756e5e03e1',
    }
