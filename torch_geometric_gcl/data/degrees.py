"""Degrees, and dividing edge weights by them."""

import torch
from torch import Tensor

from torch_geometric_gcl._utils.counting import counts, sums


def degree(index: Tensor, weight: Tensor | None, size: int) -> Tensor:
    """Returns the sum of each node's weights."""
    if weight is None:
        return counts(index, size).float()
    return sums(index, weight, size)


def inverse_sqrt(degree: Tensor) -> Tensor:
    """Returns `degree ** -0.5`, with value and gradient 0 at degree 0 or less."""
    isolated = degree <= 0
    return degree.masked_fill(isolated, 1).rsqrt().masked_fill(isolated, 0)


def normalized_weight(
    index: Tensor, weight: Tensor, size: tuple[int, int], bipartite: bool
) -> Tensor:
    """Returns `weight / sqrt(degree of target * degree of source)` for the entries
    `index = (target, source)`. Within one node set, both are in-degrees, as in PyG's
    `gcn_norm`."""
    wide = weight.to(torch.promote_types(weight.dtype, torch.float32))
    target = source = inverse_sqrt(sums(index[0], wide, size[0]))
    if bipartite:
        source = inverse_sqrt(sums(index[1], wide, size[1]))
    return target.index_select(0, index[0]) * wide * source.index_select(0, index[1])


def normalized_pairs(
    pairs: Tensor, size: tuple[int, int], weight: Tensor | None = None
) -> Tensor:
    """Returns the weights of a relation, or ones, divided by the roots of its
    degrees."""
    weight = torch.ones_like(pairs[0]) if weight is None else weight
    return normalized_weight(pairs, weight, size, bipartite=True)


def degree_power(degree: Tensor, exponent: float) -> Tensor:
    """Returns `degree ** exponent`, and 0 for an isolated node."""
    return degree.pow(exponent).where(degree > 0, 0)
