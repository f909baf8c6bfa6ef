"""Three supervised pipelines after PyG's examples, with or without `GraphContrast`.
Each returns the validation and the test score of the epoch that validation chooses."""

from collections.abc import Callable
from itertools import product

import torch
import torch.nn.functional as F
from sklearn.metrics import roc_auc_score
from torch import Tensor
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GCN, GIN, MLP, GCNConv, global_add_pool
from torch_geometric.transforms import NormalizeFeatures, RandomLinkSplit
from torch_geometric.utils import negative_sampling

from torch_geometric_gcl.nn import GraphContrast

Scores = tuple[float, float]
FOLDS = 5


def few_labels(
    graphs: list[Data], with_ours: bool, epochs: int, normalize: bool, decay: float
) -> Scores:
    """Trains a GCN on five labels for each class, and scores its accuracy."""
    data = NormalizeFeatures()(graphs[0]) if normalize else graphs[0]
    known = data.train_mask.nonzero().view(-1)
    known = known[torch.randperm(len(known))]
    known = torch.cat([known[data.y[known] == label][:5] for label in data.y.unique()])
    encoder = GCN(data.num_features, 64, num_layers=2, dropout=0.5)
    head = torch.nn.Linear(64, len(data.y.unique()))
    weights = [*encoder.parameters(), *head.parameters()]
    optimizer = torch.optim.Adam(weights, 0.01, weight_decay=decay)
    contrast, scores = _contrast(encoder, with_ours), []
    for _ in range(epochs):
        logits = head(encoder.train()(data.x, data.edge_index))
        _step(optimizer, F.cross_entropy(logits[known], data.y[known]) + contrast(data))
        with torch.no_grad():
            guess = head(encoder.eval()(data.x, data.edge_index)).argmax(1)
        is_right = (guess == data.y).float()
        scores.append([is_right[x].mean() for x in (data.val_mask, data.test_mask)])
    return _chosen(scores)


class LinkEncoder(torch.nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = GCNConv(channels, 128), GCNConv(128, 64)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        return self.second(self.first(x, edge_index).relu(), edge_index)


def links(
    graphs: list[Data], with_ours: bool, epochs: int, normalize: bool, rate: float
) -> Scores:
    """Trains a GCN to tell links from drawn pairs, and scores its AUC."""
    data = NormalizeFeatures()(graphs[0]) if normalize else graphs[0]
    split = RandomLinkSplit(0.05, 0.1, True, add_negative_train_samples=False)
    train, *held_out = split(data)
    encoder, known = LinkEncoder(data.num_features), train.edge_label_index
    optimizer = torch.optim.Adam(encoder.parameters(), rate)
    contrast, scores = _contrast(encoder, with_ours), []

    def logits(graph: Data, pairs: Tensor) -> Tensor:
        z = encoder(graph.x, graph.edge_index)
        return F.embedding(pairs, z).prod(0).sum(1)

    for _ in range(epochs):
        drawn = negative_sampling(train.edge_index, data.num_nodes, known.size(1))
        label = F.pad(train.edge_label, (0, drawn.size(1)))
        found = logits(train, torch.cat([known, drawn], dim=1))
        loss = F.binary_cross_entropy_with_logits(found, label)
        _step(optimizer, loss + contrast(train))
        with torch.no_grad():
            scores.append(
                [
                    roc_auc_score(x.edge_label, logits(x, x.edge_label_index))
                    for x in held_out
                ]
            )
    return _chosen(scores)


def whole_graphs(
    graphs: list[Data], with_ours: bool, epochs: int, rate: float
) -> Scores:
    """Trains a GIN to classify graphs, and returns its mean accuracy over five
    folds."""
    folds = [[graphs[n] for n in x] for x in torch.randperm(len(graphs)).chunk(FOLDS)]
    scores = []
    for start in range(FOLDS):
        valid, test, *rest = folds[start:] + folds[:start]
        held_out = [Batch.from_data_list(x) for x in (valid, test)]
        train = [graph for fold in rest for graph in fold]
        scores.append(_one_fold(train, held_out, with_ours, epochs, rate))
    valid, test = torch.tensor(scores).mean(0).tolist()
    return valid, test


def _one_fold(
    train: list[Data], held_out: list[Batch], with_ours: bool, epochs: int, rate: float
) -> Scores:
    encoder = GIN(train[0].num_features, 32, num_layers=3, norm='batch_norm')
    head = MLP([32, 32, 2], norm=None, dropout=0.5)
    model = torch.nn.ModuleList([encoder, head])
    optimizer = torch.optim.Adam(model.parameters(), rate)
    contrast, scores = _contrast(encoder, with_ours), []

    def logits(batch: Batch) -> Tensor:
        return head(global_add_pool(encoder(batch.x, batch.edge_index), batch.batch))

    for _ in range(epochs):
        model.train()
        for batch in DataLoader(train, batch_size=128, shuffle=True):
            _step(optimizer, F.cross_entropy(logits(batch), batch.y) + contrast(batch))
        model.eval()
        with torch.no_grad():
            scores.append(
                [(logits(x).argmax(1) == x.y).float().mean() for x in held_out]
            )
    return _chosen(scores)


def _contrast(encoder: torch.nn.Module, with_ours: bool) -> Callable:
    return GraphContrast(encoder) if with_ours else lambda data: 0


def _step(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def _chosen(scores: list[list]) -> Scores:
    valid, test = max(scores, key=lambda both: float(both[0]))
    return float(valid), float(test)


def _grid(**choices: tuple) -> list[dict]:
    return [dict(zip(choices, x, strict=True)) for x in product(*choices.values())]


#: By name, each pipeline with its datasets, its epochs and the settings to choose from.
PIPELINES = {
    'GCN with five labels a class': (
        few_labels,
        ('Cora', 'CiteSeer'),
        100,
        _grid(normalize=(False, True), decay=(5e-4, 5e-3)),
    ),
    'GCN for links': (
        links,
        ('Cora', 'CiteSeer'),
        100,
        _grid(normalize=(False, True), rate=(0.01, 0.003)),
    ),
    'GIN': (whole_graphs, ('PROTEINS',), 30, _grid(rate=(0.01, 0.003))),
}
