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
        'trnMat.pkl': (
            '74834e3bd07f34df9a2cab523256b0bba0990ad7cae3b3cb247397ec8b28077b'
        ),
        'valMat.pkl': (
            'dc772c1ca8fc797534351e2044bc623f261ed29dbc9ac1bb5c9cf2279ff3102c'
        ),
        'tstMat.pkl': (
            '1106ce4246a8b058e4f87bbcb5ccb7c7a7f5b3f580d84ac3f54b77c29a4023bf'
        ),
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
        'trnMat.pkl': (
            '299c23b93952c3e4553c17d004a69651fda9419cfcbbce70df9c3f539de4ff43'
        ),
        'valMat.pkl': (
            'c27cb28baba07184fa0331412ec7ec64e462b435b29483a94285f525fab74eb9'
        ),
        'tstMat.pkl': (
            '289b445aab82a5059dfd9585f7dec289fd5963a56891e58ea372da5b5edd8d8a'
        ),
    }
