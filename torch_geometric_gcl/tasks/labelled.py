import torch
from torch import Tensor

from torch_geometric_gcl.data.split import on_device
from torch_geometric_gcl.loader import LabelLoader
from torch_geometric_gcl.tasks.base import Batches, Task
from torch_geometric_gcl.tasks.protocols import RankingModule


class LabelledTask(Task):
    """The rows of such a task have labels. It recommends as a ranking task does."""

    takes_warm_start = False

    def _loader(self, device: torch.device, model: RankingModule | None) -> Batches:
        data = on_device(self.graph, device)
        return LabelLoader(data, self.batch_size, edge_type=self.edge_type)

    @torch.no_grad()
    def _predict(
        self, model: RankingModule, part: str, unknown: float
    ) -> tuple[Tensor, Tensor]:
        """Returns the predictions and labels of a part. The model sees only the pairs,
        and a pair with an id that has no node gets `unknown`."""
        store = getattr(self.split, part)[self.edge_type]
        pairs = store.edge_label_index.cpu()
        known = (pairs[0] < self.num_users) & (pairs[1] < self.num_items)
        prediction = torch.full(known.shape, unknown)
        prediction[known] = (
            model.predict(pairs[:, known].to(model.device)).float().cpu()
        )
        return prediction, store.edge_label
