"""The hash by which a resumed run knows its data again."""

import hashlib
from collections.abc import Iterator

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils.parking import in_passes
from torch_geometric_gcl.data import EventLog, Split
from torch_geometric_gcl.data.events import OTHERS

#: These only describe the data, so they are no part of its hash.
UNHASHED = {'notes', 'unread', 'has_dates', 'test_only_ids', 'protocol', 'log_schema'}


def fingerprint(data: EventLog | HeteroData | Split) -> str:
    """Returns a hash of what the data holds, wherever its file is."""
    if isinstance(data, EventLog):
        unhashed = {OTHERS, 'session'} if data.is_read else {OTHERS}
        rows = {name: x for name, x in data.columns.items() if name not in unhashed}
        data = Split(data.context, HeteroData({data.edge_type: rows}))
    digest = hashlib.sha256()
    for stores in (data if isinstance(data, Split) else Split(data)).to_dict().values():
        for store in stores.values():
            for name in sorted(store.keys() - UNHASHED):
                digest.update(name.encode())
                for block in _as_bytes(store[name]):
                    digest.update(block)
    return digest.hexdigest()


def _as_bytes(value: object) -> Iterator[bytes | memoryview]:
    if not isinstance(value, Tensor):
        yield repr(value).encode()
        return
    for (block,) in in_passes(value.contiguous().view(-1)):
        yield block.view(torch.uint8).numpy().data
