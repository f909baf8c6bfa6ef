import copy

import torch
from torch import Tensor

from torch_geometric_gcl.loader import LabelLoader
from torch_geometric_gcl.tasks.base import Batches, Task
from torch_geometric_gcl.tasks.pairs import PairTask
from torch_geometric_gcl.tasks.protocols import Recommender
from torch_geometric_gcl.tasks.ranking import RankingTask


@RankingTask.register  # It is one to `isinstance`, but has batches of its own.
class LabelledTask(PairTask):
    """A task whose rows have labels. It recommends as a ranking task does."""

    clean = staticmethod(Task.clean)  # Its split has its own rule for repeats.

    def _loader(self, device: torch.device, model: Recommender | None) -> Batches:
        data = copy.copy(self.split.train).to(device)
        return LabelLoader(data, self.batch_size, edge_type=self.edge_type)

    @torch.no_grad()
    def _predict(
        self, model: Recommender, part: str, unknown: float
    ) -> tuple[Tensor, Tensor]:
        """The predictions and labels of a part. The model sees only the pairs,
        and a pair with an id that has no node gets `unknown`."""
        store = getattr(self.split, part)[self.edge_type]
        pairs = store.edge_label_index.cpu()
        known = (pairs[0] < self.num_users) & (pairs[1] < self.num_items)
        prediction = torch.full(known.shape, unknown)
        prediction[known] = (
            model.predict(pairs[:, known].to(model.device)).float().cpu()
        )
        return prediction, store.edge_label
