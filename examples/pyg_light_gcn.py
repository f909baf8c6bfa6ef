"""PyG's own LightGCN, trained with its own loss and with LinkContrast."""

import argparse

import torch
from torch_geometric.data import Data
from torch_geometric.nn import LightGCN
from torch_geometric.utils import to_undirected

import torch_geometric_gcl as gcl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument('--raw-dir', help="Last.FM's files (default: download)")
parser.add_argument('--demo', action='store_true', help='use generated data instead')
parser.add_argument('--epochs', type=int, default=25)
args = parser.parse_args()

dataset = (
    gcl.datasets.Demo() if args.demo else gcl.datasets.LastFM(raw_dir=args.raw_dir)
)
split = gcl.data.split_edges(dataset[0])
size = num_users, num_items = (
    split.train['user'].num_nodes,
    split.train['item'].num_nodes,
)
pairs = split.train['interacts'].edge_index + torch.tensor([[0], [num_users]])
graph = Data(edge_index=to_undirected(pairs), num_nodes=num_users + num_items)


@torch.no_grad()
def recall(users, items, part):
    seen = gcl.ops.CSR(part['interacts'].edge_index, size=size)
    ranked = gcl.ops.top_k(users, items, 20, exclude=seen)[1]
    targets = part['interacts'].edge_label_index
    return gcl.metrics.ranking_metrics(ranked, targets, num_items)['recall@20']


def bpr(model, batch):
    user = batch['user'].src_index
    items = torch.cat([batch['item'].dst_pos_index, batch['item'].dst_neg_index])
    labels = torch.stack([user.repeat(2), items + num_users])
    scores = model(graph.edge_index, labels).chunk(2)
    return model.recommendation_loss(*scores, labels.unique(), lambda_reg=1e-3)


def train(contrast):
    torch.manual_seed(0)
    model = LightGCN(graph.num_nodes, embedding_dim=32, num_layers=2)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    best = 0, 0
    for _ in range(args.epochs):
        for batch in gcl.loader.TripletLoader(split.train, batch_size=4096):
            if contrast:
                loss = contrast(model.get_embedding(graph.edge_index), batch)
            else:
                loss = bpr(model, batch)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        z = model.get_embedding(graph.edge_index)
        vectors = contrast.vectors(z) if contrast else z.split(size)
        if (valid := recall(*vectors, split.valid)) > best[0]:
            best = valid, recall(*vectors, split.test)
    return best


for name, contrast in (
    ('BPR', None),
    ('LinkContrast', gcl.nn.LinkContrast(split.train)),
):
    print('{}: valid recall@20 {:.4f}, test {:.4f}'.format(name, *train(contrast)))
