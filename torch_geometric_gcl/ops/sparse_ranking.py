"""The best entries of each row of a product of two sparse matrices."""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor

from torch_geometric_gcl._utils.devices import widest_float
from torch_geometric_gcl.ops.csr import CSR, entries_of, select_rows
from torch_geometric_gcl.ops.product import spmm
from torch_geometric_gcl.ops.ranking import check_length

WORK = 2**20  # Multiplications in a block of rows, which bound its memory.


def top_k_of_product(
    left: CSR,
    right: CSR,
    rows: Tensor,
    k: int,
    exclude: CSR,
    candidates: Tensor | None,
    count: Tensor,
    rescale: Callable[[Tensor, Tensor, Tensor], Tensor] | None = None,
) -> tuple[Tensor, Tensor]:
    """Ranks as `ops.top_k` does, by the scores `left[rows] @ right`, where no entry is
    negative. Its time follows the entries of the product, not its size. A tie, at 0
    too, goes to the column of larger `count`. `rescale` maps rows, columns and values
    to other values."""
    order = count.argsort(descending=True, stable=True)
    place, width = order.argsort(), len(order)  # Columns are numbered by their place.
    allowed = (
        torch.ones_like(order, dtype=torch.bool)
        if candidates is None
        else candidates[order]
    )
    first, (middle, column) = allowed.nonzero().view(-1), right.index
    matrix = _sparse(middle, place[column], right.weight, right.shape)

    check_length(k, len(rows), rows.device)
    best = torch.full((len(rows), k), -torch.inf, device=rows.device)
    index = torch.full_like(best, -1, dtype=torch.long)
    spare = (k + exclude.count()[rows]).clamp(max=len(first))  # Zeros to fill up with.
    ones = left.with_weight(best.new_ones(1).expand(left.num_edges))
    work = spmm(ones, right.count().float().unsqueeze(1)).view(-1)[rows].long() + spare
    sizes = (work.cumsum(0) // WORK).unique_consecutive(return_counts=True)[1]
    for at in torch.arange(len(rows), device=rows.device).split(sizes.tolist()):
        row, middle, value = entries_of(left, rows[at])
        block = _sparse(row, middle, value, (len(at), right.shape[0]))
        row = torch.repeat_interleave(spare[at])
        zeros = _sparse(
            row, first[_ranks(row)], torch.zeros_like(row), (len(at), width)
        )
        with warnings.catch_warnings(action='ignore'):  # Of torch's CSR being beta.
            product = (torch.sparse.mm(block, matrix).coalesce() + zeros).coalesce()
        (row, column), value = product.indices(), product.values()
        if rescale is not None:
            value = rescale(rows[at][row], order[column], value)
        kept, (own, seen) = allowed[column], select_rows(exclude, rows[at])
        keys, barred = row * width + column, own * width + place[seen]
        if len(keys):
            found = torch.searchsorted(keys, barred).clamp(max=len(keys) - 1)
            kept[found[keys[found] == barred]] = False
        # The bits of a float that is not negative sort as it does.
        value = value.float()
        keys = (row << 32) - value.view(torch.int32).where(kept, -1)
        by_value = keys.sort(stable=True).indices
        rank = _ranks(row)
        top = ((rank < k) & kept[by_value]).nonzero().view(-1)
        cell, entry = (at[row[top]], rank[top]), by_value[top]
        best[cell], index[cell] = value[entry], order[column[entry]]
    return best, index


def _sparse(
    row: Tensor, column: Tensor, value: Tensor, size: tuple[int, int]
) -> Tensor:
    index, value = torch.stack([row, column]), value.to(widest_float(value.device))
    return torch.sparse_coo_tensor(
        index, value, size, check_invariants=False
    ).coalesce()


def _ranks(row: Tensor) -> Tensor:
    """Returns the place of each entry within its row, for rising rows."""
    count = row.bincount()
    return torch.arange(len(row), device=row.device) - (count.cumsum(0) - count)[row]
