"""Training steps, beside their peers."""

from collections.abc import Iterator

import torch
import torch_geometric
from torch import Tensor
from torch_geometric.typing import WITH_TORCH_SPARSE, SparseTensor
from torch_geometric.utils import dropout_edge

from benchmark import plain, plain_ada_gcl
from benchmark.field import WIDTH, Field
from benchmark.timing import Contestant, Race
from torch_geometric_gcl import models


def xsimgcl(field: Field) -> Iterator[Race]:
    peers = {'plain': field.plain_step(plain.xsimgcl)}
    yield Race('XSimGCL step', field.our_step(models.XSimGCL), peers)
    narrow = field.our_step(models.XSimGCL, dtype=torch.bfloat16)
    yield Race('XSimGCL step in bfloat16', narrow, peers)


def softmax_gcl(field: Field, **options) -> Iterator[Race]:
    peers = {'plain': field.plain_step(plain.softmax_gcl, field.size[0])}
    ours = field.our_step(models.SoftmaxGCL, embedding_dim=field.width, **options)
    yield Race('SoftmaxGCL step', ours, peers)


def simgcl(field: Field) -> Iterator[Race]:
    peers = {'plain': field.plain_step(plain.simgcl)}
    yield Race('SimGCL step', field.our_step(models.SimGCL), peers)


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
    yield Race('LightGCN step', field.our_step(models.LightGCN), peers)


def sgl(field: Field) -> Iterator[Race]:
    kept = (dropout_edge(field.pairs, 0.1)[0] for _ in range(2))
    views = [plain.normalized_coo(pairs, *field.size) for pairs in kept]
    peers = {'plain': field.plain_step(plain.sgl, field.size[0], views)}
    yield Race('SGL step, all nodes as keys', field.our_step(models.SGL), peers)


def ncl(field: Field) -> Iterator[Race]:
    count = min(1000, *field.size)
    centers = field.random(2 * count).detach().chunk(2)
    cluster = torch.randint(count, (sum(field.size),))
    peers = {'plain': field.plain_step(plain.ncl, field.size[0], centers, cluster)}
    ours = field.our_step(models.NCL, num_clusters=count, warmup_epochs=0)
    yield Race('NCL step, all nodes as keys', ours, peers)


def adagcl(field: Field) -> Iterator[Race]:
    model, triplets = plain_ada_gcl.AdaGCL(field.pairs, field.size), field.triplets()
    peers = {'plain': lambda: model.step(next(triplets))}
    yield Race('AdaGCL batch, three steps', field.our_step(models.AdaGCL), peers)
