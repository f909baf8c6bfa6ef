"""Scoring a module of the user's own, which only gives vectors."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils.errors import InputTypeError
from torch_geometric_gcl.data.nodes import tie_keys_of, tie_order
from torch_geometric_gcl.data.relations import checked_pairs
from torch_geometric_gcl.data.split import on_device
from torch_geometric_gcl.nn.graph_contrast import encoding
from torch_geometric_gcl.nn.link_contrast import two_sides
from torch_geometric_gcl.ops.scoring import kernels_for
from torch_geometric_gcl.scoring.base import Scorer
from torch_geometric_gcl.scoring.kernels import as_numpy
from torch_geometric_gcl.scoring.vectors import Vectors


@dataclass(frozen=True)
class OwnVectors:
    """Stands for a `RankingModule` that ranks by the dot product of given vectors."""

    user: Tensor
    item: Tensor
    has_pair: Tensor  # For each item.
    by_vectors: Scorer
    training = False
    reading = None

    @classmethod
    def of(cls, model: Any, train: HeteroData, key: EdgeType) -> Self:
        """Takes the vectors, or a module that returns them for the training graph."""
        pairs, *size = checked_pairs(train, key)
        z = _output(model, train) if isinstance(model, torch.nn.Module) else model
        user, item = (x.detach().float() for x in two_sides(z, key, size))
        count = pairs[1].bincount(minlength=size[1])
        order = tie_order(count, tie_keys_of(train, key[2]))
        scorer = Vectors(
            kernels=kernels_for(user.device),
            name=type(model).__name__,
            order=as_numpy(order.int()),
            users=user,
            items=item,
            history=None,
        )
        return cls(user, item, count > 0, scorer)

    @property
    def device(self) -> torch.device:
        return self.user.device

    def __call__(self) -> tuple[Tensor, Tensor]:
        return self.user, self.item

    def train(self, mode: bool = True) -> Self:
        return self

    def scorer(self) -> Scorer:
        return self.by_vectors

    def listable_items(self) -> Tensor:
        return self.has_pair

    def linked_users(self) -> None:
        return None

    def for_strangers(self) -> None:
        return None

    def predict(self, pairs: Tensor) -> Tensor:
        user, item = pairs.to(self.device)
        return (self.user[user] * self.item[item]).sum(1)


@torch.no_grad()
def _output(module: torch.nn.Module, train: HeteroData) -> Any:
    """Calls a module in evaluation mode, with the inputs that its arguments name."""
    was_training = module.training
    weight = next(module.parameters(), None)
    graph = train if weight is None else on_device(train, weight.device)
    try:
        module.eval()
        if all(p.default is not p.empty for p in encoding.parameters_of(module)):
            return module()
        inputs = encoding.infer_inputs(module, graph, is_pooled=False)
        if not all(encoding.has(graph, name) for name in inputs.names):
            raise InputTypeError(
                f'The module takes {inputs.names}, which the training graph lacks: '
                'give the pair of its vectors of users and items in its place'
            )
        return encoding.encode(module, graph, inputs)
    finally:
        module.train(was_training)
