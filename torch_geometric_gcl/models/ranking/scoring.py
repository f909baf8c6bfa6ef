import torch
from torch import Tensor

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.models.ranking import asking
from torch_geometric_gcl.models.ranking.base import RankingModel, overrides
from torch_geometric_gcl.models.ranking.own_scorers import ByScoreMethod
from torch_geometric_gcl.ops.scoring import as_matrix
from torch_geometric_gcl.scoring.base import Scorer
from torch_geometric_gcl.scoring.kernels import as_numpy


class ScoringModel(RankingModel):
    r"""A ranking model whose score is no dot product of vectors. A subclass gives
    :meth:`score`, and has lists, new users, similar items and explanations from it. One
    that must know the user gives :meth:`score_users` instead, and has only lists.

    Both are called for a few users at a time. A tie goes to the more popular item, and
    an item that scores :math:`-\infty` is not listed.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)

    Attributes:
        is_additive (bool): Whether a history scores the sum of what its items score
            alone. If not, an item's :meth:`contributions` are the drop in the score
            when it is left out.
    """

    has_vectors, is_additive = False, False

    def forward(self) -> tuple[Tensor, Tensor]:
        raise InputError(f'{type(self).__name__} has no vectors')

    @property
    def takes_histories(self) -> bool:
        return overrides(self, ScoringModel, 'score', '_fitted_scorer')

    def score(self, history: ops.CSR) -> Tensor:
        r"""Maps :math:`B` rows of items to their scores of all items :math:`(B, I)`."""
        scorer = self._once('fitted scorer', self._fitted_scorer)
        return torch.as_tensor(scorer.dense(asking.by_history(self, history)))

    def score_users(self, users: Tensor) -> Tensor:
        r"""Returns the scores :math:`(B, I)` of trained users. The default is the
        :meth:`score` of their training pairs."""
        rows = self._trained().take(as_numpy(users))
        return self.score(as_matrix(rows, self.num_items, self.device))

    def _fitted_scorer(self) -> Scorer:
        """A model of the zoo gives this in place of `score`."""
        raise InputError(f'{type(self).__name__} cannot score a bare history')

    def _scorer(self) -> Scorer:
        if not overrides(self, ScoringModel, 'score', 'score_users'):
            return self._fitted_scorer()
        return ByScoreMethod(**self._scorer_basics(), trained=self._trained, model=self)
