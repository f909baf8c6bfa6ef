"""Carrying a model's state per node over to another numbering of the nodes."""

import warnings
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.models import RankingModel
from torch_geometric_gcl.models.ranking.base import Sides

READINGS = ('user', 'item'), ('user',), ('item',)
LIBRARIES = 'torch', 'torch_geometric', 'torch_geometric_gcl'


class Renumbering(NamedTuple):
    places: Mapping[str, Tensor]  # By side, the new index of each old node, or -1.
    pairs: ops.CSR  # The new training pairs.

    def counts(self, sides: Sides) -> tuple[int, int]:
        """Returns the number of the old nodes, and that of the new."""
        new = dict(zip(('user', 'item'), self.pairs.shape, strict=True))
        return sum(len(self.places[s]) for s in sides), sum(new[s] for s in sides)


def node_dims(
    model: RankingModel, name: str, old: Tensor, new: Tensor, nodes: Renumbering
) -> dict[int, Sides]:
    """Returns the dimensions that run over nodes: as declared, or else, for state that
    no library's layer owns, those as long as the nodes both before and now."""
    if (sides := model.node_state().get(name)) is not None:
        return sides if isinstance(sides, dict) else {0: sides} if sides else {}
    path = name.split('.')[:-1]
    holders = (
        torch.nn.Embedding,
        torch.nn.ParameterList,
        torch.nn.ParameterDict,
        torch.nn.ModuleList,
        torch.nn.ModuleDict,
    )
    while path and isinstance(model.get_submodule('.'.join(path)), holders):
        path.pop()
    if type(model.get_submodule('.'.join(path))).__module__.split('.')[0] in LIBRARIES:
        return {}
    found: dict[int, Sides] = {}
    for dim, lengths in enumerate(zip(old.shape, new.shape, strict=False)):
        fits = [sides for sides in READINGS if nodes.counts(sides) == lengths]
        if fits[1:]:
            raise InputError(
                f"'{name}' may hold the users or the items, which are equally many: "
                f"say which in {type(model).__name__}'s 'node_tables'"
            )
        if fits:
            found[dim] = fits[0]
    if found:
        warnings.warn(
            f"'{name}' is matched by id as {found}, going by its shape: declare it in "
            f"{type(model).__name__}'s 'node_tables'",
            stacklevel=2,
        )
    return found


def carry_over(
    old: Tensor, new: Tensor, dims: dict[int, Sides], nodes: Renumbering
) -> Tensor:
    """Writes `old` into `new` by id, and returns a mask of the entries that are old."""
    x, is_old = old.to(new.device), torch.ones((), dtype=torch.bool, device=new.device)
    known = is_old
    for dim, sides in dims.items():
        rows = x.movedim(dim, 0)
        moved, *masks = _renumber(
            rows.reshape(len(rows), -1), new.size(dim), sides, nodes
        )
        x = moved.view(-1, *rows.shape[1:]).movedim(0, dim)
        shape = [-1 if n == dim % new.dim() else 1 for n in range(new.dim())]
        is_old, known = is_old & masks[0].view(shape), known & masks[1].view(shape)
    new.copy_(x.where(known, new))
    return is_old.expand_as(new)


def _renumber(
    old: Tensor, length: int, sides: Sides, nodes: Renumbering
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the rows, which of them are old, and which have a value. A new node
    starts from the old ones of its type that share a neighbour with it."""
    out = old.new_zeros(length, old.size(1))
    is_old, known = torch.zeros(2, length, dtype=torch.bool, device=old.device)
    start = old_start = 0
    for side in sides:
        adj = nodes.pairs if side == 'user' else nodes.pairs.t()
        place, own = (
            nodes.places[side].to(old.device),
            slice(start, start + adj.shape[0]),
        )
        out[own][place[place >= 0]] = old[old_start : old_start + len(place)][
            place >= 0
        ]
        is_old[own][place[place >= 0]] = True
        if old.is_floating_point():
            mask = is_old[own].unsqueeze(1)
            total, count = (
                ops.spmm(adj, ops.spmm(adj.t(), x))
                for x in (out[own], mask.to(old.dtype))
            )
            out[own] = out[own].where(mask | (count == 0), total / count)
            known[own] = count.view(-1) > 0
        start, old_start = own.stop, old_start + len(place)
    rest = min(length - start, len(old) - old_start)  # Of no node, as a mask token.
    out[start : start + rest], known[start : start + rest] = (
        old[old_start : old_start + rest],
        True,
    )
    return out, is_old, known | is_old
