"""The parts of InfoNCE with reweighted negatives or further positives, in memory
linear in the number of rows. `InfoNCELoss` has the formulas."""

import math
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data.relations import first_occurrence, pair_keys
from torch_geometric_gcl.nn.sort_cache import sorted_matrix


def positive_rows(query: Tensor, positive: Tensor | None) -> Tensor:
    return (
        torch.arange(len(query), device=query.device) if positive is None else positive
    )


def log_odds(
    query: Tensor,
    key: Tensor,
    temperature: float,
    class_prior: float,
    hardness: float,
    *,
    positive: Tensor | None,
    key_mask: Tensor | None,
    normalize: bool,
    key_group: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Returns the logarithm of each anchor's sum over its negatives, less its
    positive's logit; and whether it has any negative."""
    odds_at = partial(
        ops.info_nce,
        *(query, key),
        positive=positive,
        key_mask=key_mask,
        key_group=key_group,
        normalize=normalize,
        exclude_positive=True,
        reduction='none',
    )
    odds = odds_at(temperature / (1 + hardness))
    positive = positive_rows(query, positive)
    count = odds.new_ones(len(key)) if key_mask is None else key_mask.to(odds.dtype)
    total = count.sum()
    if key_group is not None:
        group = key_group.unique(return_inverse=True)[1]
        count = torch.zeros_like(count).index_add_(0, group, count)[group]
    count = total - count[positive]
    log_count = count.clamp(min=1).log()
    if hardness:
        odds = odds - odds_at(temperature / hardness) + log_count
    if class_prior:
        cosine = (F.normalize(query) * F.normalize(key[positive])).sum(1)
        floor = log_count - (1 + cosine) / temperature
        log_false = math.log(class_prior) + log_count - odds  # As a share of the sum.
        is_left = log_false < 0
        left = log_false.where(is_left, -1).expm1().neg().log()
        odds = (
            (odds + left - math.log1p(-class_prior))
            .maximum(floor)
            .where(is_left, floor)
        )
    return odds, count > 0


def is_pairs(positives: Tensor, size: int, device: torch.device) -> bool:
    """Checks the further positives of `size` rows, and returns whether they are pairs
    and not labels."""
    found = isinstance(positives, Tensor) and positives.dim() == 2
    check.tensor(
        'positives', positives, 'index', (2, None) if found else (size,), device
    )
    if found:
        check.in_range('positives', positives, size)
    return found


def mean_positive(key: Tensor, positives: Tensor, mask: Tensor | None) -> Tensor:
    """Returns for each row the mean of its own key and of its positives' keys. Only the
    rows in `mask` are positives of others."""
    size, row = len(key), torch.arange(len(key), device=key.device)
    mask = torch.ones_like(row, dtype=torch.bool) if mask is None else mask
    if is_pairs(positives, size, key.device):
        index = torch.cat([row.expand(2, -1), positives.long().flip(0)], dim=1)
        counts = first_occurrence(pair_keys(index)) & (
            mask[index[1]] | (index[0] == index[1])
        )
        pairs = sorted_matrix([positives], index, (size, size), 'positives')
        pairs = pairs.with_weight(counts.float())
        return ops.spmm(pairs, key) / ops.spmm(pairs, key.new_ones(size, 1))
    label = positives.where(mask & (positives >= 0), -1 - row)
    label = label.unique(return_inverse=True)[1]
    total = torch.zeros_like(key).index_add(0, label, key)
    return total[label] / label.bincount()[label].unsqueeze(1)
