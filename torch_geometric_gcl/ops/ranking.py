import torch
import torch.nn.functional as F
from torch import Tensor

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.memory import check_fits
from torch_geometric_gcl.ops.csr import CSR, check_csr
from torch_geometric_gcl.ops.dispatch import backend_for, common_dtype, sum_dtype


def check_length(k: int, num_lists: int, device: torch.device) -> int:
    """Each place has a score and an index."""
    check_fits('k', k, 12 * check.count('k', k) * (num_lists or 1), device)
    return k


def check_exclusions(
    exclude: CSR, shape: tuple[int, int], device: torch.device
) -> None:
    if exclude.shape != shape or exclude.device != device:
        raise InputError(
            f"'exclude' must have size {shape} and be on {device} "
            f'(got {exclude} on {exclude.device})'
        )


def top_k(
    query: Tensor,
    key: Tensor,
    k: int,
    *,
    exclude: CSR | Tensor | None = None,
    rows: Tensor | None = None,
    key_mask: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    r"""Returns the exact :obj:`k` keys of largest dot product with each query, best
    first, without the matrix of all scores.

    A tie goes to the lower index, and a score of NaN is never returned. Where
    fewer than :obj:`k` keys are allowed, the list ends in index :obj:`-1` and
    score :math:`-\infty`. The scores carry no gradient.

    Args:
        query (torch.Tensor): The queries, such as users.
        key (torch.Tensor): The keys, such as items.
        k (int): The length of each list.
        exclude (CSR or torch.Tensor, optional): The (query, key) pairs to leave out, as
            a matrix or as an index :math:`(2, E)`, which each call has to sort.
            (default: :obj:`None`)
        rows (torch.Tensor, optional): The row of :obj:`exclude` that belongs
            to each query. (default: row :math:`i` to query :math:`i`)
        key_mask (torch.Tensor, optional): Which keys may be returned.
            (default: all)

    Shapes:
        - **input:** query :math:`(Q, F)`, key :math:`(K, F)`, exclude
          :math:`(*, K)`, rows :math:`(Q)`, key_mask :math:`(K)`
        - **output:** scores :math:`(Q, k)` and indices :math:`(Q, k)`
    """
    check.tensor('query', query, 'float', (None, None))
    check.tensor('key', key, 'float', (None, query.size(1)), query.device)
    check_length(k, query.size(0), query.device)
    if key_mask is not None:
        check.tensor('key_mask', key_mask, 'bool', (key.size(0),), query.device)
    if rows is not None:
        check.tensor('rows', rows, 'index', (query.size(0),), query.device)
    if isinstance(exclude, Tensor):
        exclude = _as_matrix(exclude, rows, (query.size(0), key.size(0)))
    ptr = col = None
    if exclude is not None:
        check_csr('exclude', exclude)
        shape = (query.size(0) if rows is None else exclude.shape[0], key.size(0))
        check_exclusions(exclude, shape, query.device)
        ptr, col = exclude._rows.ptr, exclude._rows.col
    query, key = common_dtype(query.detach(), key.detach())
    return _top_k(query, key, k, ptr, col, rows, key_mask)


def _as_matrix(pairs: Tensor, rows: Tensor | None, size: tuple[int, int]) -> CSR:
    """Returns the matrix of some pairs, which has every one of the `rows`."""
    check.tensor('exclude', pairs, 'index', (2, None))
    if rows is not None:
        last = torch.cat([pairs[0], rows, rows.new_zeros(1)]).max()
        size = int(last) + 1, size[1]
    return CSR(pairs, size=size)


@torch.library.custom_op('torch_geometric_gcl::top_k', mutates_args=())
def _top_k(
    query: Tensor,
    key: Tensor,
    k: int,
    ptr: Tensor | None,
    col: Tensor | None,
    rows: Tensor | None,
    key_mask: Tensor | None,
) -> tuple[Tensor, Tensor]:
    barred = None
    if ptr is not None and rows is None:
        barred = col, ptr[:-1], ptr[1:]
    elif ptr is not None and rows is not None:
        check.in_range('rows', rows, len(ptr) - 1)
        barred = col, ptr.index_select(0, rows), ptr[1:].index_select(0, rows)
    found = min(k, len(key))
    if found == 0 or len(query) == 0:
        score, index = _empty_lists(query, key, k)
        return score.fill_(-torch.inf), index.fill_(-1)
    score, index = backend_for(query).top_k(query, key, found, barred, key_mask)
    if found == k:
        return score, index
    padding = (0, k - found)
    return F.pad(score, padding, value=-torch.inf), F.pad(index, padding, value=-1)


@_top_k.register_fake
def _empty_lists(
    query: Tensor, key: Tensor, k: int, *_: Tensor | None
) -> tuple[Tensor, Tensor]:
    score = query.new_empty(query.size(0), k, dtype=sum_dtype(query))
    return score, torch.empty_like(score, dtype=torch.int64)
