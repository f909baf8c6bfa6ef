from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.devices import in_float64
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.relations import checked_pairs
from torch_geometric_gcl.data.weights import pair_weights
from torch_geometric_gcl.loader.base import ShuffledLoader
from torch_geometric_gcl.loader.negatives import NegativeSampler, Vectors

REFRESH = 8  # Batches between two looks at the model's vectors.


class TripletLoader(ShuffledLoader):
    r"""Batches of (user, positive item, negative item) for models that
    propagate over the whole graph. An epoch is one shuffled pass over the
    distinct pairs, on the device of :obj:`data`. If the edges have an
    :obj:`edge_weight`, an epoch is as long, and has each pair in proportion to it.

    A negative is never an item that its user has an edge to. Users who have
    every item are skipped, and counted in :obj:`num_skipped_users`.

    As in the triplet mode of :class:`~torch_geometric.loader.LinkLoader`, a
    batch is a :class:`~torch_geometric.data.HeteroData` with :obj:`src_index`
    on the users, and :obj:`dst_pos_index` and :obj:`dst_neg_index` on the items.
    Several negatives are the columns of the last.

    Args:
        data (HeteroData): The training graph.
        batch_size (int, optional): Pairs per batch; the last batch may be
            short. (default: :obj:`2048`)
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        sampler (NegativeSampler, optional): What draws the negatives.
            (default: one, uniformly)
        vectors (callable, optional): Returns the vectors of all users and items,
            as a ranking model does. For a sampler that needs them, it is called
            before every eighth batch. (default: :obj:`None`)
        generator (torch.Generator, optional): The source of randomness, on the
            device of :obj:`data`. (default: :obj:`None`)
        epoch_size (int, optional): The pairs that an epoch draws. (default: as many as
            there are)
    """

    def __init__(
        self,
        data: HeteroData,
        batch_size: int = 2048,
        *,
        edge_type: EdgeType | str | None = None,
        sampler: NegativeSampler | None = None,
        vectors: Callable[[], Vectors] | None = None,
        generator: torch.Generator | None = None,
        epoch_size: int | None = None,
    ) -> None:
        super().__init__(data, batch_size, edge_type, generator)
        pairs, num_users, num_items = checked_pairs(data, self.edge_type)
        self.sampler = sampler or NegativeSampler(data, edge_type=self.edge_type)
        self.vectors = vectors if self.sampler.needs_vectors else None
        full = pairs[0].bincount(minlength=num_users) == num_items
        self.num_skipped_users = int(full.sum())
        self._rows = pairs[:, ~full[pairs[0]]] if self.num_skipped_users else pairs
        if self._rows.size(1) == 0:
            raise InputError(
                'No triplet can be drawn: every user has either no item or all items'
            )
        weight = pair_weights(data, self.edge_type)
        if weight is not None or epoch_size is not None:
            weight = torch.ones_like(pairs[0]) if weight is None else weight
            weight = in_float64(weight[~full[pairs[0]]])
            if not weight.any():
                raise InputError('No triplet can be drawn: every weight is 0')
            count = len(weight) if epoch_size is None else epoch_size
            self._turns = weight * (check.count('epoch_size', count) / weight.sum())

    def __iter__(self) -> Iterator[HeteroData]:
        vectors = None
        for step, batch in enumerate(super().__iter__()):
            if self.vectors is not None and step % REFRESH == 0:
                with torch.no_grad():
                    vectors = self.vectors()
            users, items = (batch[name] for name in self.edge_type[::2])
            items.dst_neg_index = self.sampler(
                users.src_index, items.dst_pos_index, vectors, generator=self.generator
            ).squeeze(1)
            yield batch

    def _batch(self, chosen: Tensor) -> HeteroData:
        batch, (user_type, _, item_type) = HeteroData(), self.edge_type
        user, item = self._rows[:, chosen]
        batch[user_type].src_index, batch[item_type].dst_pos_index = user, item
        return batch
