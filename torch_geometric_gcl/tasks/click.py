import copy
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data import (
    CutConfig,
    EventLog,
    target_edge_type,
)
from torch_geometric_gcl.data.interactions import ATTRIBUTES, NEGATIVES
from torch_geometric_gcl.data.labelled import ClickFold
from torch_geometric_gcl.data.read import knowledge_log
from torch_geometric_gcl.data.relations import checked_pairs
from torch_geometric_gcl.metrics import click_metrics
from torch_geometric_gcl.tasks.labelled import LabelledTask
from torch_geometric_gcl.tasks.protocols import RankingModule


class ClickTask(LabelledTask):
    r"""Click prediction on fixed rows labelled 0 or 1 (see
    :func:`~torch_geometric_gcl.metrics.click_metrics`). The held-out clicks are
    ranked too, as in :class:`RankingTask`, and :obj:`auc` chooses the epoch.

    The rows labelled 0 are :obj:`negative_edge_label_index`. Where there are none, one
    is drawn for each click, once, from the items that its user never clicked.
    """

    name, target = 'click', 'clicks'
    SplitConfig, read = CutConfig, staticmethod(knowledge_log)
    takes_graph = True  # Its negatives are drawn among the edges.
    _monitored, _pointwise = 'auc', ('auc', 'f1')

    @classmethod
    def events(cls, data: HeteroData, config: CutConfig) -> EventLog:
        key = target_edge_type(data, config.edge_type)
        pairs, *size = checked_pairs(data, key)
        data = _with_negatives(data, key, pairs, size, config.seed)
        check.tensor(NEGATIVES, data[key][NEGATIVES], 'index', (2, None))
        for side, count in zip(data[key][NEGATIVES], size, strict=True):
            check.in_range(NEGATIVES, side, count)
        for name in [name for name in data[key] if 'edge_label' not in name]:
            del data[key][name]  # The negatives have none of these, not even a time.
        data[key].edge_index = pairs
        return EventLog.from_graph(data, key)

    @classmethod
    def cut(cls, log: EventLog, config: Any) -> ClickFold:
        return ClickFold.cut(log, config)

    def _evaluate(
        self, model: RankingModule, part: str, pairs: Tensor
    ) -> dict[str, float]:
        pointwise = click_metrics(*self._predict(model, part, 0.0))
        return pointwise | self.score_lists(model, part, pairs)

    def _described(self) -> Tensor | None:
        entity = self.graph[self.item_type].get('entity')
        return None if entity is None else entity.cpu() >= 0


def _with_negatives(
    data: HeteroData, key: EdgeType, pairs: Tensor, size: list[int], seed: int
) -> HeteroData:
    data = copy.copy(data)
    store, generator = data[key], torch.Generator(pairs.device).manual_seed(seed)
    unlabelled = [
        name
        for name in (ATTRIBUTES['valid'], ATTRIBUTES['test'])
        if name in store and name.removesuffix('_index') not in store
    ]
    clicks = torch.cat([pairs, *(store[name] for name in unlabelled)], dim=1)
    clicks = clicks[:, (clicks[0] < size[0]) & (clicks[1] < size[1])]
    seen = ops.CSR(clicks.unique(dim=1), size=(size[0], size[1]))
    open_users = (seen.count() < size[1]).nonzero().view(-1)

    def draw(users: Tensor) -> Tensor:
        users = users[torch.isin(users, open_users)]
        return torch.stack(
            [users, ops.sample_negatives(seen, users, generator=generator)]
        )

    if NEGATIVES not in store or store[NEGATIVES].numel() == 0:
        store[NEGATIVES] = draw(pairs[0])
    for name in unlabelled:
        count = store[name].size(1)
        store[name] = torch.cat([store[name], draw(store[name][0])], dim=1)
        rank = torch.arange(store[name].size(1), device=pairs.device)
        store[name.removesuffix('_index')] = (rank < count).float()
    return data
