from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl.data import EventLog, Split
from torch_geometric_gcl.data.labelled import RatingConfig, RatingFold
from torch_geometric_gcl.data.read import review_log
from torch_geometric_gcl.data.relations import checked_ratings
from torch_geometric_gcl.metrics import rating_metrics
from torch_geometric_gcl.tasks.labelled import LabelledTask
from torch_geometric_gcl.tasks.protocols import RankingModule


class RatingTask(LabelledTask):
    r"""Rating prediction (see :func:`~torch_geometric_gcl.metrics.rating_metrics`).
    Recommendations are the unrated items of highest predicted rating. Each step
    propagates over all reviews, so a step takes up to 262,144 ratings.
    """

    name, target, maximize = 'rating', 'ratings', False
    SplitConfig, read = RatingConfig, staticmethod(review_log)
    _monitored, _pointwise, _ranked = 'mse', ('mse', 'rmse', 'mae'), ()

    def __init__(self, split: Split, **settings: Any) -> None:
        super().__init__(split, **settings)
        self._mean = float(checked_ratings(self.graph, self.edge_type).mean())
        self.lists.popular_score = torch.full((self.num_items,), self._mean)

    @classmethod
    def cut(cls, log: EventLog, config: Any) -> RatingFold:
        return RatingFold.cut(log, config)

    def breakdown(self, model: RankingModule, part: str) -> dict[str, float]:
        return {}

    def user_scores(
        self, model: RankingModule, part: str
    ) -> tuple[str, Tensor, Tensor]:
        prediction, label = self._predict(model, part, self._mean)
        users, row = self.targets[part][0].unique(return_inverse=True)
        errors = row.bincount((prediction - label.cpu()).square())
        return 'mse', users, errors / row.bincount()

    def _usual_batch_size(self) -> int:
        return 2**18

    def _evaluate(
        self, model: RankingModule, part: str, pairs: Tensor
    ) -> dict[str, float]:
        return rating_metrics(*self._predict(model, part, self._mean))

    def _held_out(self, data: HeteroData) -> Tensor:
        return data[self.edge_type].edge_label_index  # A rating of 0 is no negative.
