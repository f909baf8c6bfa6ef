"""Pairing each node with those whose vectors are most like its own, once."""

import hashlib

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils import devices
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.further import Input
from torch_geometric_gcl.ops.nearest import nearest_rows

KEPT = 4  # A fit builds several models on one graph, so the latest results are kept.

_latest: dict[str, Tensor] = {}


def nearest_pairs(data: HeteroData, source: Input, k: int) -> tuple[str, Tensor]:
    """Returns the pairs of one attribute, and the name under which a graph may hold
    them already. That is a hash of the vectors, so other ones never match."""
    x = data[source[0]][source[1]].detach().float()
    if not x.isfinite().all():
        raise InputError(f"'{source[1]}' of '{source[0]}' must be finite")
    digest = hashlib.sha256(x.cpu().contiguous().numpy().data).hexdigest()
    name = f'{k} of {list(x.shape)} {digest}'
    pairs = getattr(data, 'nearest_pairs', {}).get(name, _latest.get(name))
    if pairs is None:
        pairs = _latest[name] = _search(x.to(devices.of_run()), k).int().cpu()
        for old in [*_latest][:-KEPT]:
            del _latest[old]
    return name, pairs.to(x.device).long()


def _search(x: Tensor, k: int) -> Tensor:
    """Goes by the cosine around the mean. A row of zeros is a missing vector."""
    rows = x.any(1).nonzero().view(-1)
    k = min(k, len(rows))
    if k == 0:
        return rows.expand(2, 0)
    near = nearest_rows(x[rows] - x[rows].mean(0), k, with_itself=True)[1]
    return torch.stack([rows.repeat_interleave(k), rows[near.flatten()]])
