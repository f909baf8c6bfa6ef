"""Two recommenders after PyG's examples, each with its own loss or with ours."""

import time
from collections.abc import Iterator
from itertools import count, product, starmap
from tempfile import TemporaryDirectory
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.loader import LinkLoader
from torch_geometric.nn import GraphSAGE, LightGCN, to_hetero
from torch_geometric.transforms import ToUndirected
from torch_geometric.utils import to_undirected

import torch_geometric_gcl as gcl
from torch_geometric_gcl.data import Split
from torch_geometric_gcl.loader import NeighborSampler
from torch_geometric_gcl.nn import LinkContrast, spectral_embedding

KEY = ('user', 'interacts', 'item')
WIDTH, CHECKS = 64, 5
OWN, OURS, SPECTRAL = LINES = 'its own loss', 'LinkContrast', 'and a spectral start'


class Settings(NamedTuple):
    """Holds what validation chooses, from the same choices for either loss."""

    learning_rate: float
    batch_size: int | None  # Without one, a step takes all pairs.


def graph_of(split: Split) -> HeteroData:
    """Returns the training pairs with any times, both ways."""
    data, store = HeteroData(), split.train[KEY]
    for name in KEY[::2]:
        data[name].num_nodes = split.train[name].num_nodes
    data[KEY].update({'edge_index': store.edge_index, 'time': store.get('time')})
    return ToUndirected()(data)


class Sage(torch.nn.Module):
    """Learns a row for each node, and passes the rows through two SAGE layers on
    sampled batches. Its own loss is the cross-entropy against one drawn negative a
    pair."""

    by_time, fan_out = False, (10, 5)
    rates, batch_sizes = (0.003, 0.01, 0.03), (512, 2048, 8192)

    def __init__(self, data: HeteroData, contrast: LinkContrast | None) -> None:
        super().__init__()
        self.data, self.contrast = data, contrast
        self.tables = torch.nn.ParameterDict(
            {x: 0.1 * torch.randn(data[x].num_nodes, WIDTH) for x in KEY[::2]}
        )
        self.gnn = to_hetero(GraphSAGE(WIDTH, WIDTH, 2), data.metadata())

    def start_from(self, rows: Tensor) -> None:
        user, item = rows.split([self.data[name].num_nodes for name in KEY[::2]])
        self.tables.load_state_dict({'user': user, 'item': item})

    def forward(self, graph: HeteroData | None = None) -> tuple[Tensor, Tensor]:
        if graph is None:
            graph, x = self.data, dict(self.tables)
        else:
            x = {k: F.embedding(graph[k].n_id, rows) for k, rows in self.tables.items()}
        z = self.gnn(x, graph.edge_index_dict)
        return z['user'], z['item']

    def losses(self, batch_size: int | None) -> Iterator[Tensor]:
        data, time_attr = self.data, 'time' if self.by_time else None
        loader = LinkLoader(
            data,
            NeighborSampler(data, self.fan_out, time_attr=time_attr),
            KEY,
            edge_label_time=data[KEY].time - 1 if self.by_time else None,
            neg_sampling=None if self.contrast else 'binary',
            batch_size=batch_size,
            shuffle=True,
        )
        for _ in count():
            for batch in loader:
                yield self.loss(batch)

    def loss(self, batch: HeteroData) -> Tensor:
        z, store = self(batch), batch[KEY]
        if self.contrast:
            return self.contrast(z, batch)
        user, item = map(F.embedding, store.edge_label_index, z)
        logits = (user * item).sum(1)
        return F.binary_cross_entropy_with_logits(logits, store.edge_label)


class SageByTime(Sage):
    """Samples only the edges from before each pair."""

    by_time, fan_out = True, (5, 5)
    batch_sizes = 128, 512, 2048

    def loss(self, batch: HeteroData) -> Tensor:
        for store in batch.edge_stores:
            seed = batch[store._key[2]].batch[store.edge_index[1]]
            if (store.time > batch[KEY].edge_label_time[seed]).any():
                raise AssertionError('A batch has an edge from after its seed')
        return super().loss(batch)


class Light(torch.nn.Module):
    """Holds PyG's LightGCN, whose own loss is BPR against one random item a pair."""

    rates, batch_sizes = (0.01, 0.03, 0.1), (8192, 32768, None)

    def __init__(self, data: HeteroData, contrast: LinkContrast | None) -> None:
        super().__init__()
        self.size = [data[name].num_nodes for name in KEY[::2]]
        self.pairs, self.contrast = data[KEY].edge_index, contrast
        self.shifted = self.pairs + torch.tensor([[0], self.size[:1]])
        self.edge_index = to_undirected(self.shifted)
        self.gnn = LightGCN(sum(self.size), WIDTH, num_layers=2)

    def start_from(self, rows: Tensor) -> None:
        self.gnn.embedding.load_state_dict({'weight': rows})

    def forward(self) -> tuple[Tensor, ...]:
        return self.gnn.get_embedding(self.edge_index).split(self.size)

    def losses(self, batch_size: int | None) -> Iterator[Tensor]:
        total = self.pairs.size(1)
        for _ in count():
            for index in torch.randperm(total).split(batch_size or total):
                if self.contrast:
                    yield self.contrast(self(), batch_size and self.pairs[:, index])
                else:
                    yield self.bpr(self.shifted[:, index])

    def bpr(self, pairs: Tensor) -> Tensor:
        drawn = torch.randint(self.size[0], sum(self.size), pairs[0].shape)
        both = torch.cat([pairs, torch.stack([pairs[0], drawn])], dim=1)
        scores = self.gnn(self.edge_index, both).chunk(2)
        return self.gnn.recommendation_loss(*scores, node_id=both.unique())


def train(
    kind: type,
    lines: str,
    split: Split,
    settings: Settings,
    seconds: float,
    seed: int,
) -> tuple[float, tuple[Tensor, Tensor]]:
    """Trains for so many CPU seconds, under a learning rate that falls in a line.
    Returns the best of a few validation recalls, and the vectors that had it."""
    torch.manual_seed(seed)
    data, task = graph_of(split), gcl.tasks.RankingTask(split)
    start = time.process_time()
    model = kind(data, None if lines == OWN else LinkContrast(data, KEY))
    if lines == SPECTRAL:
        size = data['user'].num_nodes, data['item'].num_nodes
        model.start_from(spectral_embedding(data[KEY].edge_index, size, WIDTH))
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    losses, found = model.losses(settings.batch_size), []
    spent = time.process_time() - start
    for check in range(1, CHECKS + 1):
        while spent < check * seconds / CHECKS:
            start = time.process_time()
            rate = settings.learning_rate * min(2 * (1 - spent / seconds), 1)
            optimizer.param_groups[0]['lr'] = rate
            optimizer.zero_grad()
            next(losses).backward()
            optimizer.step()
            spent += time.process_time() - start
        with torch.no_grad():
            vectors = model()
            if model.contrast:
                model.contrast.calibrate(vectors, split.valid)
                vectors = model.contrast.vectors(vectors)
        found.append((task.evaluate(vectors, 'valid')['recall@20'], vectors))
    return max(found, key=lambda entry: entry[0])


def tuned(kind: type, lines: str, split: Split, seconds: float) -> Settings:
    """Returns the learning rate and the size of a batch that validate best."""
    grid = starmap(Settings, product(kind.rates, kind.batch_sizes))
    return max(grid, key=lambda x: train(kind, lines, split, x, seconds, seed=100)[0])


def recall_on_test(vectors: tuple[Tensor, Tensor], split: Split) -> float:
    """Scores the vectors as a run does. A node without a training pair has none."""
    ends = split.train[KEY].edge_index
    user, item = (
        x * (end.bincount(minlength=len(x)) > 0).unsqueeze(1)
        for x, end in zip(vectors, ends, strict=True)
    )
    with TemporaryDirectory() as out:
        return gcl.from_vectors(user, item, split, out=out).metrics['test']['recall@20']
