"""A GCN that classifies nodes from few labels, with contrast on all of them."""

import torch
import torch.nn.functional as F
from torch_geometric.data import Data
from torch_geometric.nn import GCN
from torch_geometric.utils import stochastic_blockmodel_graph

from torch_geometric_gcl.nn import GraphContrast

# A generated graph of four communities, with noisy features and 5 labels each.
torch.manual_seed(0)
y = torch.arange(4).repeat_interleave(100)
edge_index = stochastic_blockmodel_graph([100] * 4, 0.005 + 0.06 * torch.eye(4))
data = Data(torch.randn(400, 16) + F.one_hot(y, 16), edge_index, y=y)
labelled = torch.arange(400) % 20 == 0

encoder, head = GCN(16, 32, num_layers=2), torch.nn.Linear(32, 4)
contrast = GraphContrast(encoder)
optimizer = torch.optim.Adam([*encoder.parameters(), *head.parameters()], lr=0.01)

for _ in range(50):
    logits = head(encoder(data.x, data.edge_index))
    loss = F.cross_entropy(logits[labelled], y[labelled]) + contrast(data)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

right = head(encoder(data.x, data.edge_index)).argmax(1) == y
print(f'test accuracy {right[~labelled].float().mean():.4f}')
