from typing import Any

from torch import Tensor

from torch_geometric_gcl.data import EventLog, Split, target_edge_type
from torch_geometric_gcl.data.features import ColdStartConfig, split_cold
from torch_geometric_gcl.data.fold import GivenFold
from torch_geometric_gcl.data.read import feature_log
from torch_geometric_gcl.tasks.protocols import RankingModule
from torch_geometric_gcl.tasks.ranking import RankingTask


class ColdStartTask(RankingTask):
    r"""Ranks items by their features, with some items kept out of training. The
    metrics that start with :obj:`cold_` rank a part's cold items among themselves;
    the plain ones rank the warm items. Recommendations draw on all, and the metrics
    that start with :obj:`served_` are those of such lists: for all held-out pairs, and
    as :obj:`served_cold_` for those of cold items.

    By default, recall on the cold items at the last cutoff chooses the epoch.
    """

    name, target = 'cold-start', 'cold items'
    SplitConfig, read = ColdStartConfig, staticmethod(feature_log)

    def __init__(self, split: Split, **settings: Any) -> None:
        item_type = target_edge_type(split[0], settings.get('edge_type'))[2]
        self._warm = split[0][item_type].get('warm_mask')
        self._cold = {
            part: data[item_type].cold_mask.cpu()
            for part, data in zip(('valid', 'test'), split[1:], strict=False)
            if data is not None and 'cold_mask' in data[item_type]
        }
        if self._cold:
            self._monitored = 'cold_recall@{k}'
        self._ranked = (*self._ranked, *(f'cold_{name}' for name in self._ranked))
        # Its models read the items' features, and not an item table.
        super().__init__(split, **settings | {'attribute_weight': 0, 'text_weight': 0})

    @classmethod
    def cut(cls, log: EventLog, config: Any) -> GivenFold:
        return GivenFold({0: split_cold(log, config)}, log)

    def user_scores(
        self, model: RankingModule, part: str
    ) -> tuple[str, Tensor, Tensor]:
        if part not in self._cold:
            return super().user_scores(model, part)
        pairs, cold = self.targets[part], self._cold[part]
        name, *found = self._user_recall(model, part, pairs[:, cold[pairs[1]]], cold)
        return f'cold_{name}', found[0], found[1]

    def describe(self) -> list[str]:
        counts = (f'{int(x.sum()):,} cold {k} items' for k, x in self._cold.items())
        return [*super().describe(), *counts]

    def _evaluate(
        self, model: RankingModule, part: str, pairs: Tensor
    ) -> dict[str, float]:
        if part not in self._cold:
            return super()._evaluate(model, part, pairs)
        is_cold = self._cold[part][pairs[1]]
        on_cold = self.score_lists(model, part, pairs[:, is_cold], self._cold[part])
        _, ranked, targets = self.ranked_lists(model, part, pairs)
        return {
            **{f'cold_{name}': value for name, value in on_cold.items()},
            **self.score_lists(model, part, pairs[:, ~is_cold], self._warm),
            **self._main_metrics('served', ranked, targets),
            **self._main_metrics('served_cold', ranked, targets[:, is_cold]),
        }

    def _described(self) -> Tensor | None:
        x = self.graph[self.item_type].get('x')
        return None if x is None else x.any(1).cpu()
