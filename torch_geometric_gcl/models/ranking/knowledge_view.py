"""The views that the triples of a knowledge graph give."""

import zlib

import torch
from torch import Tensor
from torch.nn import ModuleDict

from torch_geometric_gcl.models.ranking.relation_views import (
    Contrasted,
    Edges,
    Relation,
    RelationView,
)
from torch_geometric_gcl.nn import RelationAwareConv
from torch_geometric_gcl.nn.unit_rows import unit_rows


class KnowledgeView(RelationView):
    """Passes the items' rows to their entities and back, with a learned vector for each
    kind of triple and each way. An entity hears an item by the root of its `degree`,
    since a rare item's row is mostly noise."""

    kind: Tensor
    loudness: Tensor
    inward: Tensor

    def __init__(self, edges: Edges, degree: Tensor, channels: int) -> None:
        super().__init__(edges)
        assert edges.kind is not None
        kinds, kind = edges.kind.unique(return_inverse=True)
        loudness = edges.weight * degree[edges.pairs[0]].sqrt()
        self.register_buffer('kind', kind, persistent=False)
        self.register_buffer('loudness', loudness, persistent=False)
        self.register_buffer('inward', edges.pairs.flip(0), persistent=False)
        # A warm start matches weights by name, so other kinds start afresh.
        name = zlib.crc32(kinds.cpu().numpy().tobytes())
        self.convs = ModuleDict(
            {
                f'{way}_{name}': RelationAwareConv(channels, len(kinds))
                for way in ('out', 'in')
            }
        ).to(kind.device)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """With vectors of ones, it starts as a plain mean."""
        super().reset_parameters()
        for weight in self.convs.parameters():
            torch.nn.init.ones_(weight)

    def forward(self, rows: list[Tensor]) -> Tensor:
        (outward, inward), item = self.convs.values(), rows[1]
        entity = item.new_empty(self._size[1], 0)
        entity = unit_rows(
            outward((item, entity), self.pairs, self.kind, self.loudness)
        )
        return unit_rows(
            inward((entity, item), self.inward, self.kind, self.edge_weight)
        )


class Knowledge(Relation):
    """Holds a view of the items, and one of the users that passes those rows on."""

    def __init__(self, name: str, views: list[RelationView], factor: float) -> None:
        super().__init__(name, views, factor)
        for view in views:
            view.growth.requires_grad_(False)

    def forward(self, own: list[Tensor]) -> list[tuple[RelationView, Tensor]]:
        of_items, of_users = self.views()
        rows = of_items(own)
        return [(of_items, rows), (of_users, of_users([own[0], rows]))]

    def learned(self, own: list[Tensor], joined: list[Tensor]) -> list[Contrasted]:
        """Only the contrast teaches it. In the softmax, a user would find each of their
        items again through its own entities."""
        of_items, fixed = self.views()[0], [x.detach() for x in own]
        return [(fixed[1], of_items(fixed), of_items)]
