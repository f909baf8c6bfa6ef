"""Dropping rows of a log before it is split."""

import copy
from itertools import compress

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data.interactions import ATTRIBUTES, DROPPED
from torch_geometric_gcl.data.relations import (
    checked_pairs,
    checked_ratings,
    first_occurrence,
    node_ids,
    pair_keys,
    reverses,
    target_edge_type,
)
from torch_geometric_gcl.data.sequences import one_of_each, time_order
from torch_geometric_gcl.data.subset import edge_subset, node_subset
from torch_geometric_gcl.data.weights import REPEATS, checked_weights


def filter_edges(
    data: HeteroData,
    *,
    edge_type: EdgeType | str | None = None,
    min_rating: float | None = None,
    repeats: str = 'first',
    k_core: int = 0,
    keep_seen: bool = False,
) -> HeteroData:
    r"""Drops low ratings and edges of weight 0, then repeated pairs, then rare users
    and items, and adds the counts to :obj:`data.notes`. Reverse relations follow. A run
    never recommends to a user an item that was dropped for its rating or weight.

    Args:
        data (HeteroData): The graph. It is left intact.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        min_rating (float, optional): The lowest :obj:`rating` to keep, also in
            held-out files that have one. A row rated NaN stays. (default: all)
        repeats (str, optional): Whether a repeated pair keeps its :obj:`"first"`
            or its :obj:`"last"` edge, by time or else by the stored order, or is an
            :obj:`"error"`. For :obj:`"sum"` all edges stay, and :func:`split_edges`
            adds up those that precede its cut. (default: :obj:`"first"`)
        k_core (int, optional): Removes users and items with fewer edges, and their
            held-out pairs, until none is left to remove. Nodes that never had an
            edge stay. (default: :obj:`0`)
        keep_seen (bool, optional): Whether all edges of a repeated pair stay, for the
            split of the same name. (default: :obj:`False`)
    """
    key = target_edge_type(data, edge_type)
    check.choice('repeats', repeats, REPEATS)
    _, *size = checked_pairs(data, key, distinct=False)
    pairs, notes = data[key].edge_index.long(), [*getattr(data, 'notes', ())]
    timed, data = 'time' in data[key], copy.copy(data)
    store = data[key]
    held = {name: store.pop(name) for name in list(store) if 'edge_label' in name}
    edge = time_order(data, key) if timed else torch.arange(pairs.size(1)).to(pairs)

    if min_rating is not None:
        rating = checked_ratings(data, key, gaps=True)
        low = rating < check.finite('min_rating', min_rating)
        edge, held[DROPPED] = edge[~low[edge]], pairs[:, low]
        notes.append(f'Dropped {int(low.sum()):,} rows rated below {min_rating:g}')
        if unrated := int(rating.isnan().sum()):
            notes.append(f'Kept {unrated:,} rows without a rating')
        for name in [name for name in held if name.endswith('_rating')]:
            _select(
                held, name.replace('rating', 'index'), ~(held[name] < min_rating), notes
            )
    elif isinstance(rating := store.get('rating'), Tensor) and (rating <= 0).any():
        notes.append(
            f'{int((rating <= 0).sum()):,} row(s) rated 0 or less count as likes: to '
            'drop them, pass --min-rating'
        )

    if (weight := checked_weights(data, key)) is not None:
        if len(void := edge[weight[edge] == 0]):
            earlier = held.get(DROPPED, pairs[:, :0])
            held[DROPPED] = torch.cat([earlier, pairs[:, void]], 1)
            edge = edge[weight[edge] > 0]
            notes.append(f'Dropped {len(void):,} rows of weight 0')
        for name in [name for name in held if name.endswith('_weight')]:
            _select(held, name.replace('weight', 'index'), held[name] > 0, notes)
    if DROPPED in held:  # Another row may have kept the pair.
        is_kept = torch.isin(pair_keys(held[DROPPED]), pair_keys(pairs[:, edge]))
        held[DROPPED] = held[DROPPED][:, ~is_kept]

    rows = edge = edge.flip(0) if repeats == 'last' else edge
    once = edge[first_occurrence(pair_keys(pairs[:, edge]))]
    keeps_rows = check.flag('keep_seen', keep_seen) or repeats == 'sum'
    if count := len(edge) - len(once):
        if repeats == 'error':
            raise ValueError(
                f"{count:,} row(s) repeat a pair, and 'repeats' is 'error'"
            )
        notes.append(
            f'Kept {count:,} rows that repeat a pair'
            if keeps_rows
            else f'Dropped {count:,} repeated pairs, keeping the {repeats} of each'
        )

    edge = _core(pairs, once, check.count('k_core', k_core, 0))
    if len(edge) == 0 < pairs.size(1):
        raise ValueError("No pair is left: lower 'min_rating' or 'k_core'")
    kept = pair_keys(pairs[:, edge])
    rows = rows[torch.isin(pair_keys(pairs[:, rows]), kept)] if keeps_rows else edge
    if len(rows) < pairs.size(1):
        masks = {key: rows.bincount(minlength=pairs.size(1)) > 0}
        for back in reverses(data, key):
            keys = pair_keys(data[back].edge_index.flip(0))
            single = one_of_each(data[back], keys, last=repeats == 'last')
            masks[back] = single & torch.isin(keys, kept)
        data = edge_subset(data, masks)
    if k_core:
        stays = [
            (side.bincount(minlength=n) == 0).index_fill(0, side[edge], True)
            for side, n in zip(pairs, size, strict=True)
        ]
        notes.append(
            f'Dropped {len(once) - len(edge):,} pairs, {int((~stays[0]).sum()):,} '
            f'users and {int((~stays[1]).sum()):,} items outside the {k_core}-core'
        )
        data = _remove_nodes(data, key, stays, held, notes)
    data[key].update(held)
    data.notes, data.target_edge_type = notes, key
    return data


def _core(pairs: Tensor, edge: Tensor, k: int) -> Tensor:
    while k and len(edge):
        user, item = pairs[:, edge]
        enough = (user.bincount()[user] >= k) & (item.bincount()[item] >= k)
        if enough.all():
            break
        edge = edge[enough]
    return edge


def _select(
    held: dict[str, Tensor], index: str, mask: Tensor, notes: list[str]
) -> None:
    """Keeps some of a set of held-out pairs, with their labels."""
    for name in held:
        if name.startswith(index.removesuffix('_index')):
            held[name] = held[name][..., mask]
    for part, name in ATTRIBUTES.items():
        if name == index and not mask.all():
            notes.append(f'Dropped {int((~mask).sum()):,} {part} rows likewise')


def _remove_nodes(
    data: HeteroData,
    key: EdgeType,
    stays: list[Tensor],
    held: dict[str, Tensor],
    notes: list[str],
) -> HeteroData:
    for name in [name for name in held if name.endswith('_index')]:
        for side, mask in enumerate(stays):
            gone = (~mask).nonzero().view(-1)
            _select(held, name, ~torch.isin(held[name][side], gone), notes)
            pairs = held[name] = held[name].clone()
            pairs[side] -= torch.searchsorted(gone, pairs[side])
    data.raw_ids = dict(getattr(data, 'raw_ids', {}))
    for name, mask in zip(key[::2], stays, strict=True):
        data[name].num_nodes = len(mask)
        data.raw_ids[name] = [*compress(node_ids(data, name), mask.tolist())]
    return node_subset(data, dict(zip(key[::2], stays, strict=True)))
