"""Ops and transforms, beside their peers."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
import torch.nn.functional as F
import torch_geometric
from torch import Tensor
from torch_geometric.typing import WITH_TORCH_SCATTER, WITH_TORCH_SPARSE, SparseTensor
from torch_geometric.utils import dropout_edge

import torch_geometric_gcl as gcl
from benchmark import plain
from benchmark.field import Field
from benchmark.graphs import YELP2018
from benchmark.timing import Contestant, Race
from torch_geometric_gcl import ops
from torch_geometric_gcl.data.interactions import EDGE_TYPE
from torch_geometric_gcl.data.relations import pair_graph
from torch_geometric_gcl.nn import bipartite_adjacency
from torch_geometric_gcl.transforms import EdgeDropout


def _both_ways(function: Callable, *inputs: Tensor, grad: Tensor | None = None):
    return lambda: torch.autograd.grad(function(*inputs), inputs, grad)


def product_contestants(field: Field) -> tuple[Contestant, dict[str, Contestant]]:
    """Peers without autograd are timed as two products, on a cached transpose.
    The matrix is symmetric, so for them as for us, that is the matrix itself."""
    x, grad = field.random(sum(field.size)), field.random(sum(field.size)).detach()
    csr = field.coo.to_sparse_csr()
    (row, col), value = field.coo.indices(), field.coo.values()

    def twice(product: Callable, matrix=csr) -> Contestant:
        return lambda: (product(matrix, x.detach()), product(matrix, grad))

    def bag(adj, h: Tensor) -> Tensor:
        options = {'mode': 'sum', 'include_last_offset': True}
        return F.embedding_bag(adj[1], h, adj[0], per_sample_weights=adj[2], **options)

    parts = csr.crow_indices().int(), csr.col_indices().int(), csr.values()
    narrow = torch.sparse_csr_tensor(*parts, csr.shape)
    peers = {'embedding_bag': twice(bag, parts), 'torch CSR': twice(torch.mm, narrow)}
    if WITH_TORCH_SPARSE:
        adj = SparseTensor.from_torch_sparse_coo_tensor(field.coo).fill_cache_()
        peers['torch-sparse'] = _both_ways(adj.matmul, x, grad=grad)
    if WITH_TORCH_SCATTER:
        from torch_scatter import segment_csr

        peers['torch-scatter'] = twice(
            lambda m, h: segment_csr(
                h[m.col_indices()] * m.values()[:, None], m.crow_indices()
            )
        )
    conv, edge_index = torch_geometric.nn.LGConv(False), torch.stack([col, row])
    peers['LGConv'] = _both_ways(lambda h: conv(h, edge_index, value), x, grad=grad)
    ours = partial(ops.spmm, bipartite_adjacency(field.pairs, field.size))
    return _both_ways(ours, x, grad=grad), peers


def product(field: Field) -> Iterator[Race]:
    yield Race('CSR product, forward + backward', *product_contestants(field))


def info_nce_race(field: Field, num_keys: int) -> Race:
    inputs = field.random(min(field.batch_size, num_keys)), field.random(num_keys)
    return Race(
        f'InfoNCE {len(inputs[0]):,} x {num_keys:,}, forward + backward',
        _both_ways(ops.info_nce, *inputs),
        {'dense': _both_ways(partial(plain.info_nce, tau=0.2), *inputs)},
    )


def info_nce(field: Field) -> Iterator[Race]:
    yield info_nce_race(field, field.batch_size)
    yield info_nce_race(field, field.size[1])


def groups(field: Field) -> Iterator[Race]:
    """All users and items, in groups of about 1,024 items."""
    inputs, count = [*map(field.random, field.size)], max(field.size[1] // 1024, 1)
    dealt = [
        torch.randperm(n, device=field.device)[n % count :].view(count, -1)
        for n in field.size
    ]

    def ours(user: Tensor, item: Tensor) -> Tensor:
        return ops.group_logsumexp(user, item, *dealt, reduction='sum')

    def batched(user: Tensor, item: Tensor) -> Tensor:
        return (user[dealt[0]] @ item[dealt[1]].mT).logsumexp(2).sum()

    yield Race(
        f'Log-sum-exp in {count:,} groups, forward + backward',
        _both_ways(ours, *inputs),
        {'bmm': _both_ways(batched, *inputs)},
    )


def ranking(field: Field) -> Iterator[Race]:
    users, items = (field.random(count).detach() for count in field.size)
    seen, k = ops.CSR(field.pairs, size=field.size), min(20, len(items))
    row, col = field.pairs[:, field.pairs[0].argsort()]
    ptr = [0, *seen.count().cumsum(0).tolist()]

    def chunked(size: int) -> None:
        for start in range(0, len(users), size):
            scores = users[start : start + size] @ items.T
            edges = slice(ptr[start], ptr[start + len(scores)])
            scores[row[edges] - start, col[edges]] = -torch.inf
            scores.topk(k)

    yield Race(
        f'Top {k} for all users',
        lambda: ops.top_k(users, items, k, exclude=seen),
        {f'chunks of {size}': partial(chunked, size) for size in (128, 1024)},
    )


def search(field: Field) -> Iterator[Race]:
    """The vectors are those of a trained SoftmaxGCL. FAISS leaves no item out."""
    import faiss

    options = {'valid_ratio': 0, 'test_ratio': 0, 'out': False, 'progress': False}
    model = gcl.train('SoftmaxGCL', field.data, **options).model
    users, items = (x.numpy() for x in model.vectors())
    everyone = torch.arange(len(users))

    def peer() -> tuple:
        index = faiss.IndexFlatIP(items.shape[1])
        index.add(items)
        return index.search(users, 20)

    yield Race(
        'Top 20 for all users of SoftmaxGCL',
        partial(model.recommend, everyone, 20),
        {'FAISS, exact': peer},
    )


def edge_dropout(field: Field) -> Iterator[Race]:
    """Ten million edges for Yelp2018. We drop both directions, and PyG one."""
    count = round(field.pairs.size(1) * 10**7 / YELP2018[2])
    size = 8 * field.size[0], 8 * field.size[1]
    pairs = torch.stack([torch.randint(n, (count,)) for n in size])
    data = pair_graph(EDGE_TYPE, pairs, size)
    data['item', 'seen_by', 'user'].edge_index = pairs.flip(0)[:, torch.randperm(count)]
    yield Race(
        f'Edge dropout, {count:,} edges and their shuffled reverse',
        partial(EdgeDropout(0.1), data),
        {'dropout_edge, one direction': partial(dropout_edge, pairs, 0.1)},
    )
