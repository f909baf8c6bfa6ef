"""Counts and sums by index, in the way that suits each device."""

import torch
from torch import Tensor


def counts(index: Tensor, size: int) -> Tensor:
    """Counts each index below `size`. On a GPU, `bincount` would wait for the
    largest."""
    if index.is_cpu:
        return index.bincount(minlength=size)
    ones = index.new_ones(1, dtype=torch.int64).expand(len(index))
    return ones.new_zeros(size).index_add_(0, index, ones)


def sums(index: Tensor, weight: Tensor, size: int) -> Tensor:
    """Adds up the weights of each index, always in the same order. On a GPU,
    `index_add` takes them as its threads come."""
    if index.is_cpu:
        return weight.new_zeros(size).index_add(0, index, weight)
    return weight.new_zeros(size).index_put((index,), weight, accumulate=True)
