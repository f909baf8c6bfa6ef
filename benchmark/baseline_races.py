"""The training steps of the usual baselines, beside plain PyTorch."""

import copy
from collections.abc import Iterator

import torch
from torch.nn import Module
from torch_geometric.data import HeteroData

from benchmark import plain_baselines
from benchmark.field import Field
from benchmark.timing import Contestant, Race
from torch_geometric_gcl import models

NUM_KINDS, TRIPLES_PER_ITEM = 50, 8


def peers(field: Field, model: Module) -> dict[str, Contestant]:
    return {'plain': field.peer_step(model, [*model.parameters()])}


def ngcf(field: Field) -> Iterator[Race]:
    theirs = peers(field, plain_baselines.NGCF(field))
    yield Race('NGCF step', field.our_step(models.NGCF), theirs)


def hccf(field: Field) -> Iterator[Race]:
    for p, title in (
        (0.0, 'HCCF step'),
        (0.5, 'HCCF step, with dropout of hyperedges'),
    ):
        ours = field.our_step(models.HCCF, embedding_dim=field.width, dropout=p)
        yield Race(title, ours, peers(field, plain_baselines.HCCF(field, p)))


def bigcf(field: Field) -> Iterator[Race]:
    theirs = peers(field, plain_baselines.BIGCF(field))
    yield Race('BIGCF step', field.our_step(models.BIGCF), theirs)


def mult_vae(field: Field) -> Iterator[Race]:
    users, model = field.pairs[0].unique()[:500], plain_baselines.MultVAE(field)
    theirs = field.peer_step(lambda _: model(users), [*model.parameters()])
    by_users = copy.copy(field)
    by_users.batches = [HeteroData({'user': {'n_id': users}})]
    yield Race('MultVAE step', by_users.our_step(models.MultVAE), {'plain': theirs})


def kgcl(field: Field) -> Iterator[Race]:
    """The items get random triples, to as many entities as there are items."""
    field, items = copy.copy(field), field.size[1]
    field.data, count = copy.copy(field.data), TRIPLES_PER_ITEM * items
    field.data['entity'].num_nodes = items
    field.data.target_edge_type = field.data.edge_types[0]
    field.data['item', 'has', 'entity'].edge_index = torch.randint(items, (2, count))
    field.data['item', 'has', 'entity'].edge_type = torch.randint(NUM_KINDS, (count,))
    theirs = peers(field, plain_baselines.KGCL(field, models.KGCL(field.data)))
    yield Race('KGCL step, all nodes as keys', field.our_step(models.KGCL), theirs)
