from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.transforms import ToUndirected

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data import Split
from torch_geometric_gcl.data.relations import (
    count_nodes,
    first_occurrence,
    pair_graph,
    pair_keys,
)
from torch_geometric_gcl.data.weights import pair_weights
from torch_geometric_gcl.loader import NegativeSampler, NeighborSampler, TripletLoader
from torch_geometric_gcl.loader.neighbor_sampler import check_fan_out
from torch_geometric_gcl.tasks.base import (
    Batches,
    Transform,
    Transformed,
)
from torch_geometric_gcl.tasks.protocols import RankingModule
from torch_geometric_gcl.tasks.top_k import TopKConfig, TopKTask

SAMPLER_OPTIONS = 'exponent', 'num_candidates', 'correct_frequency'


class RankingConfig(TopKConfig):
    r"""The keywords of a :class:`RankingTask`."""

    num_neighbors: Sequence[int] | None = None
    """The fan-out of each layer, to train on sampled subgraphs."""
    negatives: str = 'uniform'
    """A strategy of :class:`~torch_geometric_gcl.loader.NegativeSampler`."""
    num_negatives: PositiveInt = 1
    """The number of negatives for each pair."""
    negative_options: dict[str, Any] | None = None
    """Further keywords of the sampler."""
    replay: NonNegativeFloat | None = None
    """An epoch has the pairs in the edges' new_mask, and so many others for each."""


class RankingTask(TopKTask):
    r"""Top-k recommendation from implicit feedback, judged by ranking all items for
    every user with a held-out pair (see
    :func:`~torch_geometric_gcl.metrics.ranking_metrics`). Recall at the last cutoff
    chooses the epoch.

    Its :obj:`graph` is the training graph, with the attributes of any item table as
    further users.
    """

    Config = RankingConfig
    config: RankingConfig

    def __init__(self, split: Split, **settings: Any) -> None:
        super().__init__(split, **settings)
        config, fan_out = self.config, self.config.num_neighbors
        self.num_neighbors = None if fan_out is None else check_fan_out(fan_out)
        self.is_sampled = fan_out is not None
        for name in config.negative_options or {}:
            check.choice('negative_options', name, SAMPLER_OPTIONS)
        self.sampler = NegativeSampler(
            self.graph,
            config.negatives,
            config.num_negatives,
            edge_type=self.edge_type,
            **config.negative_options or {},
        )

    def state_dict(self) -> dict[str, Tensor]:
        return self.sampler.state_dict()

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.sampler.load_state_dict(state)

    def batches(
        self,
        device: torch.device,
        model: RankingModule | None = None,
        select: Transform | None = None,
    ) -> Batches:
        batches = super().batches(device, model, select)
        if self.num_neighbors is None:
            return batches
        sampler = NeighborSampler(ToUndirected()(self._graph()), self.num_neighbors)
        return Transformed(batches, partial(sampler._around, key=self.edge_type))

    def _loader(self, device: torch.device, model: RankingModule | None) -> Batches:
        weight, size = self._odds()
        return TripletLoader(
            self._graph(weight).to(device),
            self.batch_size,
            sampler=self.sampler.to(device),
            vectors=None if model is None else partial(_clean_vectors, model),
            epoch_size=size,
        )

    def _odds(self) -> tuple[Tensor | None, int | None]:
        """Returns the weight of each pair in the draw, and the length of an epoch. The
        edges of attributes are drawn too, but make it no longer."""
        store, total = self.split.train[self.edge_type], self.num_pairs
        weight = pair_weights(self.graph, self.edge_type)
        count = self.sampler.edge_index.size(1)
        if (
            self.config.replay is None
            or not store.get('new_mask', torch.zeros(1)).any()
        ):
            return weight, None if count == total else total
        is_new = store.new_mask[first_occurrence(pair_keys(store.edge_index))]
        new = int(is_new.sum())
        share = min(self.config.replay * new / max(total - new, 1), 1)
        odds = torch.where(F.pad(is_new, (0, count - total)), 1.0, share)
        odds = odds if weight is None else odds * weight
        return odds, new + round(share * (total - new))

    def _graph(self, weight: Tensor | None = None) -> HeteroData:
        size = count_nodes(self.graph, self.user_type), self.num_items
        return pair_graph(self.edge_type, self.sampler.edge_index, size, weight)


def _clean_vectors(model: RankingModule) -> tuple[Tensor, Tensor]:
    """Returns the vectors without dropout, in the midst of training."""
    was_training = model.training
    vectors = model.train(False)()
    model.train(was_training)
    return vectors
