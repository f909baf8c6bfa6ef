from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.models.ranking.base import RankingModel

GIVEN = 'given_vector'  # The attribute of the users and of the items.


class GivenVectors(RankingModel):
    r"""Ranks by vectors that were trained elsewhere, as the model of
    :func:`~torch_geometric_gcl.from_vectors`. A row of zeros stands for a missing one.

    Args:
        data (HeteroData): The training graph, whose users and items have a
            :obj:`given_vector`.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
    """

    takes_attributes = False
    user: Tensor
    item: Tensor

    def __init__(
        self, data: HeteroData, *, edge_type: EdgeType | str | None = None
    ) -> None:
        super().__init__(data, edge_type=edge_type)
        names = self.edge_type[::2]
        if not all(GIVEN in data[name] for name in names):
            raise InputError(
                'These vectors were trained elsewhere, and cannot learn further rows: '
                'make a new run with from_vectors'
            )
        self.register_buffer('user', data[names[0]][GIVEN], persistent=False)
        self.register_buffer('item', data[names[1]][GIVEN], persistent=False)
        self.further_inputs = frozenset((name, GIVEN) for name in names)

    def forward(self) -> tuple[Tensor, Tensor]:
        return self.user, self.item

    def listable_items(self) -> Tensor:
        return self.item.any(1)

    def linked_users(self) -> Tensor:
        return self.user.any(1)
