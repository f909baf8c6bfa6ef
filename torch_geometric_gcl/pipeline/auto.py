from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl.models import RankingModel


class Auto(RankingModel):
    """Users name it like a model, and it has settings like one. But it needs the
    validation split and several models, so `train` does its work."""

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        minutes: float = 20.0,
    ) -> None:
        raise ValueError('Auto chooses and tunes its models itself: give it to train')
