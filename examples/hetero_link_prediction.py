"""A heterogeneous GraphSAGE link predictor on sampled batches, with contrast."""

import torch
import torch.nn.functional as F
from torch_geometric.loader import LinkLoader
from torch_geometric.nn import GraphSAGE, to_hetero
from torch_geometric.transforms import Compose, RandomLinkSplit, ToUndirected

from torch_geometric_gcl.datasets import Demo
from torch_geometric_gcl.loader import NeighborSampler
from torch_geometric_gcl.nn import GraphContrast
from torch_geometric_gcl.transforms import EdgeDropout, FeatureNoise

torch.manual_seed(0)
data = ToUndirected()(Demo(num_users=500)[0])  # Generated data.
key, reverse = data.edge_types
data['user'].x = torch.ones(data['user'].num_nodes, 24)
data['item'].x = F.one_hot(data['item'].taste).float()
train, _, test = RandomLinkSplit(
    num_val=0, add_negative_train_samples=False, edge_types=key, rev_edge_types=reverse
)(data)

sampler = NeighborSampler(train, [10, 5])
loader = LinkLoader(
    train, sampler, key, neg_sampling='binary', batch_size=512, shuffle=True
)
model = to_hetero(GraphSAGE(24, 32, num_layers=2), data.metadata())
contrast = GraphContrast(model, Compose([EdgeDropout(0.2), FeatureNoise(0.1)]))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)


def predict(batch):
    h = model(batch.x_dict, batch.edge_index_dict)
    user, item = batch[key].edge_label_index
    return (h['user'][user] * h['item'][item]).sum(1)


for _ in range(12):
    for batch in loader:
        user, item = batch[key].edge_label_index
        loss = F.binary_cross_entropy_with_logits(predict(batch), batch[key].edge_label)
        loss = loss + 0.05 * contrast(batch, {'user': user, 'item': item})
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

right = (predict(test) > 0) == test[key].edge_label
print(f'test accuracy {right.float().mean():.4f}')
