"""A model of the zoo under Lightning (`pip install lightning`)."""

import lightning
import torch

import torch_geometric_gcl as gcl


class Recommender(lightning.LightningModule):
    def __init__(self, model):
        super().__init__()
        self.model = model
        self.automatic_optimization = False  # A model may take several steps.

    def on_train_epoch_start(self):
        self.model.on_epoch_start(self.current_epoch + 1)

    def training_step(self, batch):
        optimizer = self.optimizers()
        for terms in self.model.steps(batch):
            optimizer.zero_grad()
            self.manual_backward(sum(terms.values()))
            optimizer.step()

    def configure_optimizers(self):
        return torch.optim.Adam(self.model.parameter_groups(), lr=0.01)


lightning.seed_everything(0)
split = gcl.data.split_edges(gcl.datasets.Demo()[0])  # Generated data.
model = gcl.models.XSimGCL(split.train, contrast_weight=0.03, noise=0.1)
trainer = lightning.Trainer(max_epochs=5, devices=1, barebones=True)
trainer.fit(Recommender(model), gcl.loader.TripletLoader(split.train, batch_size=1024))

metrics = gcl.tasks.RankingTask(split).evaluate(model, 'test')
print(f'test recall@20 {metrics["recall@20"]:.4f}')
