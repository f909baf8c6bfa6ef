"""Folds of rows that have a label: ratings, and clicks."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data import splitters
from torch_geometric_gcl.data.config import CutConfig, SplitConfig
from torch_geometric_gcl.data.events import TRAIN, EventLog
from torch_geometric_gcl.data.fold import Fold
from torch_geometric_gcl.data.reviews import DEFAULT_ENCODER, review_vectors
from torch_geometric_gcl.data.snapshot import Snapshot, one_of_each
from torch_geometric_gcl.data.split import Split
from torch_geometric_gcl.data.views import View


class RatingConfig(CutConfig):
    r"""The settings of a split of ratings."""

    review_encoder: str | None = DEFAULT_ENCODER
    """The model that encodes the reviews, or None to ignore them."""
    review_dim: PositiveInt = 64
    """The width that the reviews' vectors are whitened to."""


class LabelledView(View):
    """Each graph also has the `edge_label` of the rows in its `edge_label_index`."""

    def held_out(
        self, before: Snapshot, after: Snapshot, targets: Tensor
    ) -> HeteroData:
        targets = targets.sort().values
        graph = super().held_out(before, after, targets)
        graph[self._key].edge_label = self._log.columns['edge_label'][targets]
        return graph

    def _events(self, snapshot: Snapshot) -> None:
        return None

    def _training_graph(self, context: HeteroData, core: Snapshot) -> HeteroData:
        train, rows = super()._training_graph(context, core), core.events.sort().values
        train[self._key].edge_label_index = self._renumbered(rows)
        train[self._key].edge_label = self._log.columns['edge_label'][rows]
        train[self._key].pop('time', None)
        return train


@dataclass(frozen=True, eq=False)
class ClickFold(Fold):
    r"""Holds out a fifth of the labelled rows to test on, and a tenth of the rest to
    validate on. Of a repeated pair the last row counts, and only clicks are edges."""

    default_ratios: ClassVar = {'test': 0.2, 'valid': 0.1}

    def _snapshot(self, mask: Tensor) -> Snapshot:
        events = self._oldest_first(mask)
        events = events[one_of_each(self.log, events, last=True)].sort().values
        if self.config.split != 'random':
            events = events[self.log.needed('time')[events].argsort(stable=True)]
        return Snapshot(events, self._edges(events), None, events[:0], [])

    def _edges(self, rows: Tensor) -> Tensor:
        return rows[self.log.columns['edge_label'][rows] > 0]

    def _at_random(self, rows: Tensor, ratio: float, rng: torch.Generator) -> Tensor:
        return splitters.across_users(self.log, rows, ratio, rng, spares=False)

    def _view(self, snapshot: Snapshot, later: Tensor) -> View:
        config = SplitConfig(split=self.config.split)
        return LabelledView(self.log, snapshot, later, config)

    def _repeat_notes(self) -> list[str]:
        return []


@dataclass(frozen=True, eq=False)
class RatingFold(ClickFold):
    r"""Holds out a tenth of the ratings to test on, and as many to validate on. Under a
    random split, each user and item keeps a training row.

    The edges' review vectors are their :obj:`edge_attr`, or else their encoded
    :obj:`review`. Held-out reviews are dropped first, so they can reach no prediction.
    """

    default_ratios: ClassVar = {'test': 0.1, 'valid': 1 / 9}

    @classmethod
    def cut(cls, log: EventLog, config: CutConfig) -> Self:
        rating = log.needed('rating').float()
        if 'edge_label' in log.columns:  # The data's own parts have ratings as labels.
            rating = rating.where(log.part == TRAIN, log.columns['edge_label'])
        if not rating.isfinite().all():
            raise InputError("'rating' must be finite")
        log = log.with_columns(edge_label=rating, rating=rating)
        context = log.context.edge_type_subgraph(
            [key for key in log.context.edge_types if key not in log.reverse_types]
        )  # A reverse relation may hold superseded reviews.
        return super().cut(replace(log, context=context, reverse_types=()), config)

    def view(self, learned: int = TRAIN) -> Split:
        split, config = super().view(learned), self.config
        store = split.train[self.log.edge_type]
        texts = store.pop('review', None)
        if 'edge_attr' in store:
            check.tensor('edge_attr', store.edge_attr, 'float', (None, None))
            store.edge_attr = store.edge_attr.float()
        elif texts is not None and config.review_encoder is not None:
            if len(texts) != len(store.rating):
                raise InputError("'review' must hold one text for each edge")
            encoder, width = config.review_encoder, config.review_dim
            store.edge_attr = review_vectors(texts, encoder, width)
        return split

    def _edges(self, rows: Tensor) -> Tensor:
        return rows

    def _at_random(self, rows: Tensor, ratio: float, rng: torch.Generator) -> Tensor:
        return splitters.across_users(self.log, rows, ratio, rng, spares=True)
