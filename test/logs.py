"""Writing a log, and reading it back."""

import gzip
from pathlib import Path

from torch_geometric_gcl.data import read_interactions, split_edges

BIG = [9007199254740993, 9007199254740992, 1234567890123456789]


def pairs(data, name='edge_index'):
    users, items = data.raw_ids['user'], data.raw_ids['item']
    return [(users[u], items[i]) for u, i in data['interacts'][name].T.tolist()]


def learned(data, **options):
    """The graph that a model of all rows gets."""
    return split_edges(data, valid_ratio=0, test_ratio=0, **options).train


def read(text, name='log.csv', **options):
    content = text.encode() if isinstance(text, str) else text
    Path(name).write_bytes(gzip.compress(content) if name.endswith('gz') else content)
    return read_interactions(name, **options)
