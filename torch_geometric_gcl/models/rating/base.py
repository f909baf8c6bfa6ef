from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.relations import (
    checked_ratings,
    has_repeats,
)
from torch_geometric_gcl.models.ranking.base import RankingModel
from torch_geometric_gcl.tasks import RatingTask


class RatingModel(RankingModel):
    r"""A ranking model whose scores are predicted ratings. Its :obj:`rating`
    holds that of each training pair.

    Args:
        data (HeteroData): The training graph, whose edges have a :obj:`rating`.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
    """

    task = RatingTask
    has_vectors = takes_histories = takes_attributes = False
    rating: Tensor

    def __init__(
        self, data: HeteroData, *, edge_type: EdgeType | str | None = None
    ) -> None:
        super().__init__(data, edge_type=edge_type)
        if has_repeats(data[self.edge_type].edge_index):
            raise InputError(
                "'data' rates a pair twice: split it with RatingTask.make_split"
            )
        self.register_buffer(
            'rating', checked_ratings(data, self.edge_type), persistent=False
        )
