import copy
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.containers import Graph
from torch_geometric_gcl.data.relations import target_edge_type
from torch_geometric_gcl.scoring.readings import MOST_HALVINGS
from torch_geometric_gcl.transforms.base import RandomTransform, ViewTransform
from torch_geometric_gcl.transforms.stores import Relation, find_relations, keep_edges


class TemporalSplit(RandomTransform):
    r"""Cuts the history of each source node at a random time, and returns two views:
    the edges before the cuts, and those after them. These are the past and the future
    that `"Disentangled Self-Supervision in Sequential Recommenders"
    <https://doi.org/10.1145/3394486.3403091>`_ contrasts. Put it last in a
    :class:`~torch_geometric.transforms.Compose`.

    .. code-block:: python

        past, future = TemporalSplit(past_half_life=2)(data)

    Each gap between two times of a history is as likely, so edges of one time stay
    together. A history with only one time is all past. With a half-life :math:`h`, an
    edge that has :math:`n` other times between itself and its cut gets the
    :obj:`edge_weight` :math:`w \, 2^{-n / h}`.

    The edges need a :obj:`time`, and a reverse relation follows them.

    Args:
        past_half_life (float, optional): :math:`h` before the cut. (default: no decay)
        future_half_life (float, optional): :math:`h` after it. (default: no decay)
        edge_type (Tuple[str, str, str] or str, optional): The relation whose sources
            have the histories. (default: inferred)
        generator (torch.Generator, optional): The source of the cuts.
            (default: :obj:`None`)
    """

    def __init__(
        self,
        past_half_life: float | None = None,
        future_half_life: float | None = None,
        *,
        edge_type: EdgeType | str | None = None,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__(generator)
        self.past_half_life = _checked('past_half_life', past_half_life)
        self.future_half_life = _checked('future_half_life', future_half_life)
        self.edge_type = edge_type

    def forward(self, data: Graph) -> tuple[Graph, Graph]:
        seed = int(self.draw_longs(1, torch.device('cpu')))
        past = _Side(False, self.past_half_life, self.edge_type, seed)
        future = _Side(True, self.future_half_life, self.edge_type, seed)
        return past(copy.copy(data)), future(copy.copy(data))


class _Side(ViewTransform):
    """Keeps one side of the cuts that a seed gives."""

    def __init__(
        self, is_future: bool, half_life: float | None, edge_type: Any, seed: int
    ) -> None:
        self._is_future, self._half_life = is_future, half_life
        self._edge_type, self._seed = edge_type, seed

    def _view(self, data: Graph) -> Graph:
        key = self._edge_type
        key = target_edge_type(data, key) if isinstance(data, HeteroData) else key
        (own, *reverses), sizes = find_relations(data, key)
        generator = torch.Generator().manual_seed(self._seed)
        draws = torch.rand(sizes[own.source], generator=generator)
        draws, time = draws.to(own.edge_index.device), _time_of(own, None)
        sides = [(own.edge_index[0], time)]
        sides += ((x.edge_index[1], _time_of(x, own)) for x in reverses)
        for relation, (source, time) in zip((own, *reverses), sides, strict=True):
            self._keep(
                data, relation.store, _steps_from_cut(source.long(), time, draws)
            )
        return data

    def _keep(self, data: Graph, store: Any, step: Tensor) -> None:
        step = step if self._is_future else -1 - step
        keep_edges(data, store, step >= 0)
        if self._half_life is not None:
            halvings = (step[step >= 0] / self._half_life).clamp(max=MOST_HALVINGS)
            store.edge_weight = store.get('edge_weight', 1) * halvings.neg().exp2()


def _checked(name: str, half_life: float | None) -> float | None:
    return None if half_life is None else check.positive(name, half_life)


def _time_of(relation: Relation, forward: Relation | None) -> Tensor:
    """A reverse relation may lack times, if it has the edges in the same order."""
    store = relation.store
    if forward is not None and 'time' not in store:
        is_in_order = relation.edge_index.equal(forward.edge_index.flip(0))
        store = forward.store if is_in_order else store
    time = store.get('time', store.get('t'))
    if not isinstance(time, Tensor) or time.shape != relation.edge_index.shape[1:]:
        raise InputError(f"The edges of {store._key or 'the graph'} need a 'time' each")
    return time


def _steps_from_cut(source: Tensor, time: Tensor, draws: Tensor) -> Tensor:
    """Numbers the times of each source, so that the first after its cut has 0. `draws`
    has a number in [0, 1) for each node."""
    order = torch.arange(len(source), device=source.device)
    for key in (time, source):
        if (key[order].diff() < 0).any():
            order = order[key[order].argsort(stable=True)]
    source, time = source[order], time[order]
    is_next = F.pad((source.diff() != 0) | (time.diff() != 0), (1, 0), value=True)
    is_next = is_next[: len(source)]
    count = source[is_next].bincount(minlength=len(draws))
    cut = count.cumsum(0) - count + 1 + (draws * (count - 1)).long()
    step = is_next.cumsum(0) - 1 - cut[source]
    return torch.empty_like(step).scatter_(0, order, step)
