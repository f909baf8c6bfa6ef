import copy
from collections.abc import Sequence

import torch
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data import Split, read_knowledge, target_edge_type
from torch_geometric_gcl.data.interactions import ATTRIBUTES, NEGATIVES
from torch_geometric_gcl.data.labelled import split_rows
from torch_geometric_gcl.data.relations import checked_pairs
from torch_geometric_gcl.metrics import click_metrics
from torch_geometric_gcl.tasks.labelled import LabelledTask
from torch_geometric_gcl.tasks.protocols import Recommender


class ClickTask(LabelledTask):
    r"""Click prediction on fixed rows labelled 0 or 1 (see
    :func:`~torch_geometric_gcl.metrics.click_metrics`). The held-out clicks are
    ranked too, as in :class:`RankingTask`.

    Args:
        split (Split): The graphs, from :meth:`make_split`.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        batch_size (int, optional): Rows per step. (default: as in
            :class:`RankingTask`)
        cutoffs (List[int], optional): The list lengths to report.
            (default: :obj:`(10, 20)`)
        monitor (str, optional): The metric that chooses the epoch.
            (default: :obj:`"auc"`)
    """

    name = 'click'
    read = staticmethod(read_knowledge)
    _pointwise = ('auc', 'f1')

    def __init__(
        self,
        split: Split,
        *,
        edge_type: EdgeType | str | None = None,
        batch_size: int | None = None,
        cutoffs: Sequence[int] = (10, 20),
        monitor: str = 'auc',
    ) -> None:
        super().__init__(split, edge_type, batch_size, cutoffs, monitor)
        if (entity := self.split.train[self.item_type].get('entity')) is not None:
            self._lists.described = entity.cpu() >= 0

    @staticmethod
    def make_split(
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        valid_ratio: float | None = None,
        test_ratio: float | None = None,
        seed: int = 0,
    ) -> Split:
        r"""Holds out 20% of the rows to test on, and 10% of the rest to validate
        on. Only training rows labelled 1 stay edges.

        The rows labelled 0 are :obj:`negative_edge_label_index`. Where there are
        none, one is drawn for each click, once, from the items that its user never
        clicked. The arguments are those of
        :func:`~torch_geometric_gcl.data.split_edges`.
        """
        key = target_edge_type(data, edge_type)
        pairs, *size = checked_pairs(data, key)
        data = _with_negatives(data, key, pairs, size, seed)
        negatives = data[key][NEGATIVES]
        check.tensor(NEGATIVES, negatives, 'index', (2, None))
        for side, count in zip(negatives, size, strict=True):
            check.in_range(NEGATIVES, side, count)
        rows = torch.cat([negatives.long(), pairs], dim=1)  # A click has the last word.
        label = (
            torch.arange(rows.size(1), device=rows.device) >= negatives.size(1)
        ).float()
        ratios = {'valid': (valid_ratio, 0.1), 'test': (test_ratio, 0.2)}
        return split_rows(data, key, (rows, label), ratios, seed, clicks=True)[0]

    def evaluate(self, model: Recommender, part: str) -> dict[str, float]:
        ranking = super().evaluate(model, part)
        return ranking and {
            **click_metrics(*self._predict(model, part, 0.0)),
            **ranking,
        }


def _with_negatives(
    data: HeteroData, key: EdgeType, pairs: torch.Tensor, size: list[int], seed: int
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

    def draw(users: torch.Tensor) -> torch.Tensor:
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
