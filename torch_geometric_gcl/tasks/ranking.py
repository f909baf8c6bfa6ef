from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.transforms import ToUndirected
from torch_geometric.typing import EdgeType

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
from torch_geometric_gcl.tasks.base import Batches, Transform, Transformed
from torch_geometric_gcl.tasks.pairs import PairTask
from torch_geometric_gcl.tasks.protocols import Recommender
from torch_geometric_gcl.transforms import AttributesAsUsers


class RankingTask(PairTask):
    r"""Top-k recommendation from implicit feedback, judged by ranking all items
    for every user with a held-out pair (see
    :func:`~torch_geometric_gcl.metrics.ranking_metrics`).

    Held-out pairs whose user or item has no training pair stay in the metrics,
    and :meth:`describe` counts them.

    Args:
        split (Split): The graphs, from
            :func:`~torch_geometric_gcl.data.split_edges` or from
            :class:`~torch_geometric.transforms.RandomLinkSplit`.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        batch_size (int, optional): Triplets per step. (default: :obj:`2048`,
            or on a small log a sixteenth of the pairs, since patience is
            counted in epochs)
        num_neighbors (List[int], optional): Trains on sampled subgraphs with
            this fan-out per layer (see
            :class:`~torch_geometric_gcl.loader.NeighborSampler`).
            (default: the whole graph)
        negatives (str, optional): A strategy of
            :class:`~torch_geometric_gcl.loader.NegativeSampler`.
            (default: :obj:`"uniform"`)
        num_negatives (int, optional): For each pair. (default: :obj:`1`)
        negative_options (dict, optional): Further keywords of the sampler.
        cutoffs (List[int], optional): The list lengths to report.
            (default: :obj:`(10, 20)`)
        monitor (str, optional): The metric that chooses the epoch.
            (default: recall at the last cutoff)
        valid_users (int, optional): Choices, such as the epoch, go by a fixed sample of
            so many users. The reported metrics are of all. (default: all)
        attribute_weight (float, optional): If the graph has an item table, see
            :class:`~torch_geometric_gcl.transforms.AttributesAsUsers`.
            (default: :obj:`1.0`)
        text_weight (float, optional): Likewise. (default: :obj:`1.0`)
        attribute_exponent (float, optional): Likewise. (default: :obj:`0.5`)
        text_encoder (str, optional): Likewise. (default: :obj:`None`)
        replay (float, optional): If the training edges have a :obj:`new_mask`, as after
            a warm start, an epoch has only the new pairs, and so many old ones for
            each. (default: all pairs)

    Attributes:
        graph (HeteroData): The graph to build a model on: the training graph, with any
            attributes as users.
    """

    name = 'ranking'
    takes_weights = True

    def __init__(
        self,
        split: Split,
        *,
        edge_type: EdgeType | str | None = None,
        batch_size: int | None = None,
        num_neighbors: Sequence[int] | None = None,
        negatives: str = 'uniform',
        num_negatives: int = 1,
        negative_options: dict[str, Any] | None = None,
        cutoffs: Sequence[int] = (10, 20),
        monitor: str | None = None,
        valid_users: int | None = None,
        attribute_weight: float = 1.0,
        text_weight: float = 1.0,
        attribute_exponent: float = 0.5,
        text_encoder: str | None = None,
        replay: float | None = None,
    ) -> None:
        super().__init__(split, edge_type, batch_size, cutoffs, monitor)
        self.num_neighbors = (
            None if num_neighbors is None else check_fan_out(num_neighbors)
        )
        self.valid_users = (
            valid_users
            if valid_users is None
            else check.count('valid_users', valid_users)
        )
        self._lists.described = self._described()
        self.is_sampled = num_neighbors is not None
        self.replay = replay if replay is None else check.non_negative('replay', replay)
        self.graph = AttributesAsUsers(
            attribute_weight,
            text_weight,
            attribute_exponent=attribute_exponent,
            text_encoder=text_encoder,
            edge_type=self.edge_type,
        )(self.split.train)
        self.sampler = self._lists.sampler = NegativeSampler(
            self.graph,
            negatives,
            num_negatives,
            edge_type=self.edge_type,
            **negative_options or {},
        )

    def validate(self, model: Recommender) -> dict[str, float]:
        if self.valid_users is None or 'valid' not in self._targets:
            return self.evaluate(model, 'valid')
        pairs = self._targets['valid']
        users, generator = pairs[0].unique(), torch.Generator().manual_seed(0)
        if len(users) <= self.valid_users:
            return self.evaluate(model, 'valid')
        users = users[
            torch.randperm(len(users), generator=generator)[: self.valid_users]
        ]
        return self._metrics(model, 'valid', pairs[:, torch.isin(pairs[0], users)])

    def state_dict(self) -> dict[str, Tensor]:
        return self.sampler.state_dict()

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.sampler.load_state_dict(state)

    def batches(
        self,
        device: torch.device,
        model: Recommender | None = None,
        select: Transform | None = None,
    ) -> Batches:
        batches = super().batches(device, model, select)
        if self.num_neighbors is None:
            return batches
        sampler = NeighborSampler(ToUndirected()(self._graph()), self.num_neighbors)
        return Transformed(batches, partial(sampler._around, key=self.edge_type))

    def _described(self) -> Tensor | None:
        """The items that this task's models know even without a training pair."""
        return None

    def _loader(self, device: torch.device, model: Recommender | None) -> Batches:
        weight, size = self._odds()
        return TripletLoader(
            self._graph(weight).to(device),
            self.batch_size,
            sampler=self.sampler.to(device),
            vectors=None if model is None else partial(_clean_vectors, model),
            epoch_size=size,
        )

    def _odds(self) -> tuple[Tensor | None, int | None]:
        """The weight of each pair in the draw, and the length of an epoch. The edges of
        attributes are drawn too, but make it no longer."""
        store, total = self.split.train[self.edge_type], int(self._user_count.sum())
        weight = pair_weights(self.graph, self.edge_type)
        count = self.sampler.edge_index.size(1)
        if self.replay is None or not store.get('new_mask', torch.zeros(1)).any():
            return weight, None if count == total else total
        is_new = store.new_mask[first_occurrence(pair_keys(store.edge_index))]
        new = int(is_new.sum())
        share = min(self.replay * new / max(total - new, 1), 1)
        odds = torch.where(F.pad(is_new, (0, count - total)), 1.0, share)
        odds = odds if weight is None else odds * weight
        return odds, new + round(share * (total - new))

    def _graph(self, weight: Tensor | None = None) -> HeteroData:
        size = count_nodes(self.graph, self.user_type), self.num_items
        return pair_graph(self.edge_type, self.sampler.edge_index, size, weight)


def _clean_vectors(model: Recommender) -> tuple[Tensor, Tensor]:
    """Without dropout, in the midst of training."""
    was_training = model.training
    vectors = model.train(False)()
    model.train(was_training)
    return vectors
