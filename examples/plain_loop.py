"""A model of the zoo in a loop of your own."""

import torch

import torch_geometric_gcl as gcl

torch.manual_seed(0)
split = gcl.data.split_edges(gcl.datasets.Demo()[0])  # Generated data.
model = gcl.models.XSimGCL(split.train, contrast_weight=0.03, noise=0.1)
optimizer = torch.optim.Adam(model.parameter_groups(), lr=0.01)
loader = gcl.loader.TripletLoader(split.train, batch_size=1024)

for epoch in range(1, 6):
    model.on_epoch_start(epoch)
    for batch in loader:
        for terms in model.steps(batch):  # One step; AdaGCL takes three.
            optimizer.zero_grad()
            sum(terms.values()).backward()
            optimizer.step()

metrics = gcl.tasks.RankingTask(split).evaluate(model, 'test')
print(f'test recall@20 {metrics["recall@20"]:.4f}')
