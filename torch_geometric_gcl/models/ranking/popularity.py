from torch import Tensor

from torch_geometric_gcl.models.ranking.base import RankingModel, SignalPlan
from torch_geometric_gcl.scoring.base import Scorer
from torch_geometric_gcl.scoring.kernels import as_numpy
from torch_geometric_gcl.scoring.shared import Shared


class Popularity(RankingModel):
    r"""The baseline that every model should beat: an item's score is its number
    of training pairs, or the sum of their weights, for every user alike. It has nothing
    to train.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
    """

    has_vectors = takes_attributes = False

    def forward(self) -> tuple[Tensor, Tensor]:
        count = self._degree(1)
        return count.new_ones(self.num_users, 1), count.unsqueeze(1)

    def signal_plan(self, period: float | None) -> SignalPlan:
        degree = self._degree(1)
        return SignalPlan(table=(degree / degree.mean()).unsqueeze(1), nominating=(0,))

    def _scorer(self) -> Scorer:
        scores = as_numpy(self._degree(1).float())
        return Shared(**self._scorer_basics(), scores=scores)
