import copy

import torch
from torch_geometric.data import HeteroData
from torch_geometric.transforms import BaseTransform
from torch_geometric.typing import EdgeType

from torch_geometric_gcl.data.relations import (
    pair_keys,
    place_of,
    reverses,
    target_edge_type,
)
from torch_geometric_gcl.data.timeline import Timeline
from torch_geometric_gcl.data.weights import checked_weights
from torch_geometric_gcl.scoring.readings import MOST_HALVINGS


class WeighByAge(BaseTransform):
    r"""Lets any model of weighted edges prefer the recent ones, as in `"Time Weight
    Collaborative Filtering" <https://doi.org/10.1145/1099554.1099689>`_. With
    :math:`a_{ui}` the age of a pair's latest row when the rows end:

    .. math::
        w'_{ui} \propto w_{ui} \, 2^{-a_{ui} / h}

    The new :obj:`edge_weight` has a mean of 1, and a reverse relation gets it too.

    Args:
        half_life (float or str): :math:`h`, as :obj:`"30d"`, or as a number in the unit
            of the edges' :obj:`time`.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
    """

    def __init__(
        self, half_life: float | str, *, edge_type: EdgeType | str | None = None
    ) -> None:
        self.half_life, self.edge_type = half_life, edge_type

    def forward(self, data: HeteroData) -> HeteroData:
        key, data = target_edge_type(data, self.edge_type), copy.copy(data)
        rows, pairs = Timeline.of(data, key), data[key].edge_index
        distinct, pair = pair_keys(pairs.cpu()).unique(return_inverse=True)
        age = torch.full((len(distinct),), torch.inf).scatter_reduce_(
            0, place_of(pair_keys(rows.pairs), distinct), rows.age, 'amin'
        )
        halvings = age[pair] / rows.clock.span(self.half_life, 'age_half_life')
        weight = halvings.clamp(max=MOST_HALVINGS).neg().exp2().to(pairs.device)
        if (before := checked_weights(data, key)) is not None:
            weight = weight * before
        data[key].edge_weight = weight = weight / weight.mean()
        for relation in reverses(data, key):
            back = pair_keys(data[relation].edge_index.flip(0))
            data[relation].edge_weight = weight[place_of(back, pair_keys(pairs))]
        return data

    def __repr__(self) -> str:
        return f'{type(self).__name__}({self.half_life!r})'
