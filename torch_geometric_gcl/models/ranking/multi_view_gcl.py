from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import ModuleDict
from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.climb import climb
from torch_geometric_gcl._utils.errors import InputError, InputTypeError
from torch_geometric_gcl.data.further import OF_EVENTS
from torch_geometric_gcl.models.ranking.knowledge_view import Knowledge, KnowledgeView
from torch_geometric_gcl.models.ranking.relation_views import (
    Edges,
    Relation,
    RelationView,
    edges_of,
    viewed_inputs,
)
from torch_geometric_gcl.models.ranking.softmax_gcl import SoftmaxGCL
from torch_geometric_gcl.nn import GraphSoftmaxLoss
from torch_geometric_gcl.nn.unit_rows import unit_rows

FACTORS = 0.0, 0.5, 1.0, 2.0, 4.0, 8.0  # Validation gives each relation one of these.


class MultiViewGCL(SoftmaxGCL):
    r"""A :class:`SoftmaxGCL` that learns from every further relation of the graph. Each
    is a view of the users or the items, and is contrasted with the view of the target
    relation, as in `MHCN <https://arxiv.org/abs/2101.06448>`_ for friends, `CML
    <https://arxiv.org/abs/2202.08523>`_ for events, `KGCL
    <https://arxiv.org/abs/2205.00976>`_ for entities and `MMSSL
    <https://arxiv.org/abs/2302.10632>`_ for vectors.

    With :math:`\mathbf{H}` the unit rows of the target's view, and
    :math:`\mathbf{\hat{A}}` a relation's normalised matrix, its view
    :math:`\mathbf{Z}` has the unit rows of:

    - :math:`(\mathbf{\hat{A}} + \mathbf{\hat{A}}^2) \mathbf{H}` for a relation among
      users, or among items. It counts in both directions.
    - the same on the graph of nearest neighbours, for each attribute of the users or
      the items that holds vectors, such as :obj:`x`.
    - :math:`\mathbf{\hat{A}} \mathbf{\hat{A}}^{\top} \mathbf{H}` for a relation to any
      other type of node, such as brands.
    - two hops of :class:`~torch_geometric_gcl.nn.RelationAwareConv`, to the entities
      and back, for triples that have kinds. An entity weighs its items by the root of
      their degrees. The users' view is then :math:`\mathbf{\hat{A}} \mathbf{Z}` on the
      target relation.
    - :math:`\mathbf{\hat{A}} \mathbf{H}`, on both sides, for another relation from
      users to items. Each kind of event in a log is one.

    The term :obj:`softmax` and the score take the rows

    .. math::
        \mathbf{H} + \sum_r c_r w_r \mathbf{Z}_r

    Each view's :math:`w_r` is learned. The training pairs are fitted best by their own
    view, so that weight comes out too low for new pairs. Validation therefore chooses a
    factor :math:`c_r` for each relation, which is 1 in training and may be 0 in the
    lists. The term :obj:`contrast` is the mean over the views of an InfoNCE between a
    node's rows in :math:`\mathbf{H}` and in :math:`\mathbf{Z}_r`, within random groups.

    The views of triples take no part in :obj:`softmax`, and their :math:`w_r` is 0.5.
    Their contrast learns the vectors of the kinds, and leaves :math:`\mathbf{H}` alone.

    A user who is known only by a history has the target's view alone.

    Args:
        data (HeteroData): The training graph.
        contrast_weight (float, optional): The weight of the contrast.
            (default: :obj:`0.1`)
        contrast_temperature (float, optional): Its temperature. (default: :obj:`0.5`)
        num_similar (int, optional): The nearest neighbours of each vector, itself
            among them. (default: :obj:`10`)
        relation_weights (dict, optional): :math:`c_r` by the relation's name, or by
            one such as :obj:`"item.x"`. Those left out have 1. (default: chosen on
            validation)
        **kwargs (optional): The keywords of :class:`SoftmaxGCL`.
    """

    search_space: ClassVar = SoftmaxGCL.search_space | {'contrast_weight': (0.01, 1.0)}
    has_pair: Tensor

    def __init__(
        self,
        data: HeteroData,
        *,
        contrast_weight: float = 0.1,
        contrast_temperature: float = 0.5,
        num_similar: int = 10,
        relation_weights: Mapping[str, float] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(data, **kwargs)
        self.contrast_weight = check.non_negative('contrast_weight', contrast_weight)
        self.contrast = GraphSoftmaxLoss(
            check.positive('contrast_temperature', contrast_temperature),
            group_size=self.softmax.graph_loss.group_size,
        )
        check.count('num_similar', num_similar)
        inputs = viewed_inputs(data, self.edge_type)
        self.further_inputs = frozenset(inputs.values())
        self._given_factors = _checked(relation_weights, inputs)
        has_pair = self._graph.degree().unsqueeze(1) > 0
        self.register_buffer('has_pair', has_pair, persistent=False)
        self.relations = ModuleDict()
        for name, source in inputs.items():
            if edges := edges_of(data, self.edge_type, source, num_similar):
                # A warm start matches them by this key, which may hold no dot.
                self.relations[name.encode().hex()] = self._relation(name, edges)

    def _relation(self, name: str, edges: list[Edges]) -> Relation:
        factor = (self._given_factors or {}).get(name, 1.0)
        if edges[0].kind is None:
            return Relation(name, [*map(RelationView, edges)], factor)
        of_items = KnowledgeView(edges[0], self._degree(1), self.embedding_dim)
        ones = torch.ones_like(self.edge_index[0], dtype=torch.float)
        pairs = Edges((0, 1), self.edge_index, ones, (self.num_users, self.num_items))
        return Knowledge(name, [of_items, RelationView(pairs)], factor)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        for _, view in self._views():
            view.reset_parameters()

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        own = self._target_rows()
        joined = [*own]
        found = [
            x for relation in self._relations() for x in relation.learned(own, joined)
        ]
        terms = {'softmax': self.softmax(joined)}
        if found and self.contrast_weight:
            contrasts = [
                self.contrast(x, y, view.matrices()[1]) for x, y, view in found
            ]
            terms['contrast'] = self.contrast_weight * torch.stack(contrasts).mean()
        return terms

    @torch.no_grad()
    def calibrate(self, validate: Callable[[], float]) -> None:
        r"""Unless they were given, moves :math:`\gamma` and each :math:`c_r` while
        validation gains."""
        super().calibrate(validate)
        if self._given_factors is not None or not self.relations:
            return
        for relation in self._relations():

            def value(factor: float, buffer: Tensor = relation.factor) -> float:
                buffer.fill_(factor)
                return validate()

            rungs = sorted({now := float(relation.factor), *FACTORS})
            relation.factor.fill_(climb(value, rungs, rungs.index(now)))
        super().calibrate(validate)

    def calibrated(self) -> dict[str, Any]:
        factors = {x.name: float(x.factor) for x in self._relations()}
        return super().calibrated() | {'relation_weights': factors}

    def on_warm_start(self, same_graph: bool) -> None:
        super().on_warm_start(same_graph)
        if self._given_factors is not None:
            for relation in self._relations():
                relation.factor.fill_(self._given_factors.get(relation.name, 1.0))

    def listable_items(self) -> Tensor:
        return super().listable_items() | self._is_viewed(1)

    def linked_users(self) -> Tensor:
        return self._is_viewed(0)

    def _is_viewed(self, side: int) -> Tensor:
        mask = torch.zeros_like(self._degree(side), dtype=torch.bool)
        for relation, view in self._views():
            if view.side == side and relation.factor > 0:
                mask[view.pairs[0]] = True
        return mask

    def _relations(self) -> list[Any]:
        return [*self.relations.values()]

    def _views(self) -> Iterator[tuple[Relation, RelationView]]:
        return ((x, view) for x in self._relations() for view in x.views())

    def _target_rows(self) -> list[Tensor]:
        """A node without a pair has nothing but its random start, so it gets zeros."""
        return [*self.by_type(unit_rows(self._readout() * self.has_pair))]

    def _directions(self) -> tuple[Tensor, Tensor]:
        own = self._target_rows()
        joined = [*own]
        for relation in self._relations():
            for view, rows in relation(own):
                joined[view.side] = (
                    joined[view.side] + relation.factor * view.weight * rows
                )
        return unit_rows(joined[0]), unit_rows(joined[1])


def _checked(weights: Any, names: Mapping[str, Any]) -> dict[str, float] | None:
    if weights is None:
        return None
    if not isinstance(weights, Mapping):
        raise InputTypeError(
            f"'relation_weights' must be a dictionary (got {weights!r})"
        )
    for name in weights.keys() - names.keys():
        if not str(name).endswith(OF_EVENTS):  # A log's kinds may change with its cut.
            raise InputError(check.unknown('relation', name, names))
    return {
        name: float(check.non_negative(f'relation_weights[{name}]', x))
        for name, x in weights.items()
    }
