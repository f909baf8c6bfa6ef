from collections.abc import Sequence
from typing import Any

import torch
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data import Split, read_features, target_edge_type
from torch_geometric_gcl.data.features import split_cold
from torch_geometric_gcl.data.reviews import DEFAULT_ENCODER
from torch_geometric_gcl.tasks.protocols import Recommender
from torch_geometric_gcl.tasks.ranking import RankingTask


class ColdStartTask(RankingTask):
    r"""Ranking items by their features, with some items kept out of training. The
    metrics that start with :obj:`cold_` rank a part's cold items among themselves;
    the plain ones rank the warm items. Recommendations draw on all, and the metrics
    that start with :obj:`served_` are those of such lists: for all held-out pairs, and
    as :obj:`served_cold_` for those of cold items.

    The arguments are those of :class:`RankingTask`. By default, recall on the cold
    items at the last cutoff chooses the epoch.
    """

    name = 'cold-start'
    read = staticmethod(read_features)

    def __init__(
        self,
        split: Split,
        *,
        edge_type: EdgeType | str | None = None,
        batch_size: int | None = None,
        negatives: str = 'uniform',
        num_negatives: int = 1,
        negative_options: dict[str, Any] | None = None,
        cutoffs: Sequence[int] = (10, 20),
        monitor: str | None = None,
    ) -> None:
        item_type = target_edge_type(split[0], edge_type)[2]
        self._warm = split[0][item_type].get('warm_mask')
        self._cold = {
            part: data[item_type].cold_mask.cpu()
            for part, data in zip(('valid', 'test'), split[1:], strict=False)
            if data is not None and 'cold_mask' in data[item_type]
        }
        if self._cold:
            self._monitored = 'cold_recall'
            self._ranked = (*self._ranked, *(f'cold_{name}' for name in self._ranked))
        super().__init__(
            split,
            edge_type=edge_type,
            batch_size=batch_size,
            negatives=negatives,
            num_negatives=num_negatives,
            negative_options=negative_options,
            cutoffs=cutoffs,
            monitor=monitor,
            attribute_weight=0,  # Its models read the items' features instead.
            text_weight=0,
        )

    @staticmethod
    def make_split(
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        valid_ratio: float | None = None,
        test_ratio: float | None = None,
        seed: int = 0,
        cold_ratio: float = 0.2,
        support: int = 0,
        review_encoder: str = DEFAULT_ENCODER,
    ) -> Split:
        r"""Makes :obj:`cold_ratio` of the items cold, half to validate on and half
        to test on. Only the first :obj:`support` pairs of each are trained on. The
        warm pairs are split as by :func:`~torch_geometric_gcl.data.split_edges`.

        The features are the items' :obj:`x`; or else their :obj:`text`, encoded by
        :obj:`review_encoder`; or else the mean vector of each item's first three
        :obj:`review` texts. **A pair whose review is read is never a target.**
        """
        return split_cold(
            data,
            target_edge_type(data, edge_type),
            {'valid': valid_ratio, 'test': test_ratio},
            check.rate('cold_ratio', cold_ratio),
            check.count('support', support, 0),
            check.count('seed', seed, 0),
            review_encoder,
        )

    def evaluate(self, model: Recommender, part: str) -> dict[str, float]:
        if part not in self._cold:
            return super().evaluate(model, part)
        pairs, cold = self._targets[part], self._cold[part]
        is_cold = cold[pairs[1]]
        on_cold = self._metrics(model, part, pairs[:, is_cold], cold)
        _, ranked, targets = self._ranked_lists(model, part, pairs)
        return {
            **{f'cold_{name}': value for name, value in on_cold.items()},
            **self._metrics(model, part, pairs[:, ~is_cold], self._warm),
            **self._main_metrics('served', ranked, targets),
            **self._main_metrics('served_cold', ranked, targets[:, is_cold]),
        }

    def _described(self) -> torch.Tensor | None:
        x = self.split.train[self.item_type].get('x')
        return None if x is None else x.any(1).cpu()

    def user_scores(self, model: Recommender, part: str) -> tuple[str, torch.Tensor]:
        if part not in self._cold:
            return super().user_scores(model, part)
        pairs, cold = self._targets[part], self._cold[part]
        name, values = self._user_recall(model, part, pairs[:, cold[pairs[1]]], cold)
        return f'cold_{name}', values

    def describe(self) -> list[str]:
        counts = (
            f'{int(cold.sum()):,} cold {part} items'
            for part, cold in self._cold.items()
        )
        return [*super().describe(), *counts]
