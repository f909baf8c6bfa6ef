"""Each op and training step, beside its peers."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, islice

import torch
import torch.nn.functional as F
import torch_geometric
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import WITH_TORCH_SCATTER, WITH_TORCH_SPARSE, SparseTensor

from benchmark import plain
from benchmark.timing import Contestant, Race
from torch_geometric_gcl import models, ops
from torch_geometric_gcl.data.interactions import EDGE_TYPE
from torch_geometric_gcl.loader import TripletLoader
from torch_geometric_gcl.nn import bipartite_adjacency
from torch_geometric_gcl.training.replay import WARM_UP, Replay
from torch_geometric_gcl.training.step import make_optimizer, train_step

WIDTH, BATCH = 64, 2048


class Field:
    """One graph, in the forms that the contestants take."""

    def __init__(self, data: HeteroData, batch_size: int = BATCH) -> None:
        self.data, self.pairs = data, data[EDGE_TYPE].edge_index
        self.device, self.batch_size = self.pairs.device, batch_size
        self.size = data['user'].num_nodes, data['item'].num_nodes
        self.coo = plain.normalized_coo(self.pairs, *self.size)
        self.batches = list(islice(TripletLoader(data, batch_size), 16))

    def random(self, rows: int) -> Tensor:
        return (0.01 * torch.randn(rows, WIDTH, device=self.device)).requires_grad_()

    def our_step(
        self, cls: type[models.Model], replay: bool = False, **options
    ) -> Contestant:
        model, batches = cls(self.data, **options).to(self.device), cycle(self.batches)
        model.on_epoch_start(1)
        step = partial(train_step, model, make_optimizer(model))
        if replay:
            step = Replay(step, self.device)
            for _ in range(WARM_UP):
                step(next(batches))
        return lambda: step(next(batches))

    def peer_step(self, loss: Callable, parameters: list[Tensor]) -> Contestant:
        optimizer, shift = torch.optim.Adam(parameters, lr=1e-3), self.size[0]
        triplets = cycle(
            (user.src_index, item.dst_pos_index + shift, item.dst_neg_index + shift)
            for user, item in ((batch['user'], batch['item']) for batch in self.batches)
        )

        def step() -> None:
            optimizer.zero_grad()
            loss(next(triplets)).backward()
            optimizer.step()

        return step

    def plain_step(self, loss: Callable, *constants) -> Contestant:
        x = self.random(sum(self.size))
        return self.peer_step(lambda rows: loss(self.coo, x, rows, *constants), [x])


def _both_ways(function: Callable, *inputs: Tensor, grad: Tensor | None = None):
    return lambda: torch.autograd.grad(function(*inputs), inputs, grad)


def xsimgcl(field: Field) -> Iterator[Race]:
    peers = {'plain': field.plain_step(plain.xsimgcl)}
    yield Race('XSimGCL step', field.our_step(models.XSimGCL), peers, 15)


def simgcl(field: Field) -> Iterator[Race]:
    peers = {'plain': field.plain_step(plain.simgcl)}
    yield Race('SimGCL step', field.our_step(models.SimGCL), peers, 20)


def lightgcn(field: Field) -> Iterator[Race]:
    def pyg(adj, normalize: bool = False) -> Contestant:
        model = torch_geometric.nn.LightGCN(
            sum(field.size), WIDTH, num_layers=3, normalize=normalize
        ).to(field.device)

        def loss(triplets) -> Tensor:
            user, positive, negative = triplets
            pairs = torch.stack([user.repeat(2), torch.cat([positive, negative])])
            scores = model(adj, pairs).chunk(2)
            return model.recommendation_loss(*scores, node_id=pairs.unique())

        return field.peer_step(loss, list(model.parameters()))

    # The matrices are normalised beforehand, which spares PyG that work.
    peers = {'PyG on CSR': pyg(field.coo.to_sparse_csr())}
    if WITH_TORCH_SPARSE:
        adj = SparseTensor.from_torch_sparse_coo_tensor(field.coo).fill_cache_()
        peers['on SparseTensor'] = pyg(adj)
    peers['on edge_index'] = pyg(field.coo.indices(), normalize=True)
    yield Race('LightGCN step', field.our_step(models.LightGCN), peers, 10)


def product_contestants(field: Field) -> tuple[Contestant, dict[str, Contestant]]:
    """Peers without autograd are timed as two products, on a cached transpose."""
    x, grad = field.random(sum(field.size)), field.random(sum(field.size)).detach()
    both = field.coo.to_sparse_csr(), field.coo.t().coalesce().to_sparse_csr()
    (row, col), value = field.coo.indices(), field.coo.values()

    def twice(product: Callable, matrices=both) -> Contestant:
        return lambda: (product(matrices[0], x.detach()), product(matrices[1], grad))

    def bag(adj, h: Tensor) -> Tensor:
        options = {'mode': 'sum', 'include_last_offset': True}
        return F.embedding_bag(adj[1], h, adj[0], per_sample_weights=adj[2], **options)

    parts = [(m.crow_indices().int(), m.col_indices().int(), m.values()) for m in both]
    narrow = [torch.sparse_csr_tensor(*part, field.coo.shape) for part in parts]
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
    yield Race('CSR product, forward + backward', *product_contestants(field), 1.5)


def info_nce_race(field: Field, num_keys: int, required: float) -> Race:
    inputs = field.random(min(field.batch_size, num_keys)), field.random(num_keys)
    return Race(
        f'InfoNCE {len(inputs[0]):,} x {num_keys:,}, forward + backward',
        _both_ways(ops.info_nce, *inputs),
        {'dense': _both_ways(partial(plain.info_nce, tau=0.2), *inputs)},
        required,
    )


def info_nce(field: Field) -> Iterator[Race]:
    yield info_nce_race(field, field.batch_size, 2)
    yield info_nce_race(field, field.size[1], 5)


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
        {f'chunks of {size}:': partial(chunked, size) for size in (128, 1024)},
        3,
    )


RACES = {
    race.__name__: race
    for race in (xsimgcl, simgcl, lightgcn, product, info_nce, ranking)
}
