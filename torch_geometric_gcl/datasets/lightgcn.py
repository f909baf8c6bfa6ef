"""The splits published with LightGCN."""

import codecs
import hashlib
from pathlib import Path
from typing import ClassVar

import numpy as np
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.interactions import as_pairs, interaction_graph
from torch_geometric_gcl.datasets.published import PublishedDataset

URL = (
    'https://raw.githubusercontent.com/kuandeng/LightGCN/'
    'b067ec05f16a24e0e1efe63cd82385f0c469af20/Data'
)


def read_lists(path: Path) -> Tensor:
    """Reads lines of `user item item ...`, whose ids are the node numbers."""
    content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    if other := content.translate(None, b'0123456789 \t\r\n'):
        cause = f'it has {other[:20]!r}'
    else:  # A -1 goes before each line.
        content = b'-1 ' + b' -1 '.join(content.splitlines())
        cells = np.fromstring(content, np.int64, sep=' ')
        is_user = (np.roll(cells, 1) < 0) & (cells >= 0)
        is_item = ~is_user & (cells >= 0)
        if is_item.any() and cells.max() < 2**32:
            users = cells[is_user][is_user.cumsum()[is_item] - 1]
            return as_pairs(users, cells[is_item])
        cause = 'it has no pair, or too large a number'
    raise InputError(
        f"'{path}' must hold lines of whole numbers, 'user item item ...' ({cause})"
    )


class ListDataset(PublishedDataset):
    def read(self, folder: Path) -> HeteroData:
        parts = {part: read_lists(folder / f'{part}.txt') for part in ('train', 'test')}
        return interaction_graph(parts, *(parts['train'].amax(1) + 1).tolist())


class Yelp2018(ListDataset):
    r"""Reviews of businesses from the Yelp Dataset Challenge 2018, as split for
    `LightGCN <https://arxiv.org/abs/2002.02126>`_: 31,668 users, 38,048 items,
    1,237,259 training and 324,147 test pairs. Yelp's dataset terms apply.

    Args:
        root (str, optional): Where to keep the download. (default: under
            :obj:`$TORCH_GCL_HOME` or :obj:`~/.cache/torch_geometric_gcl`)
        raw_dir (str, optional): A folder with :obj:`train.txt` and
            :obj:`test.txt`, to read instead of downloading.
        transform (callable, optional): Applied to the graph on every access.
    """

    url = f'{URL}/yelp2018'
    files: ClassVar = {
        'train.txt': None,
        'test.txt': (
            '9cd9b37926cd1447a06625ffa7914527573fb097c10cb0bbdb1d1b8ded3742fe'
        ),
    }

    def check_content(self, file: Path) -> None:
        """The training file is known by the id that git has for it."""
        content = file.read_bytes()
        found = hashlib.sha1(b'blob %d\0' % len(content) + content).hexdigest()
        if found != 'cda12361055ba448ae4bd1070f6000c16dea8f22':
            raise InputError('it has the wrong checksum')


class Gowalla(ListDataset):
    r"""Check-ins collected by Cho, Myers and Leskovec (KDD 2011), as split for
    `NGCF <https://arxiv.org/abs/1905.08108>`_: 29,858 users, 40,981 items,
    810,128 training and 217,242 test pairs. Takes the arguments of
    :class:`Yelp2018`.
    """

    url = f'{URL}/gowalla'
    files: ClassVar = {
        'train.txt': (
            '7244696fdeb23911319cf7b689f2e15a3c4c92549c873a5677b44e3f13cc3e62'
        ),
        'test.txt': (
            '099a2a73924e4b754dc6efd730d764f492321b53c38eb93298850c83acf57be3'
        ),
    }
