from collections.abc import Iterator

import torch
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import _check, ops
from torch_geometric_gcl.data.relations import checked_pairs, target_edge_type


class TripletLoader:
    r"""Batches of (user, positive item, negative item) for models that
    propagate over the whole graph. An epoch is one shuffled pass over the
    distinct pairs, on the device of :obj:`data`.

    A negative is uniform over the items that its user has no edge to. Users
    who have every item are skipped, and counted in :obj:`num_skipped_users`.

    As in the triplet mode of :class:`~torch_geometric.loader.LinkLoader`, a
    batch is a :class:`~torch_geometric.data.HeteroData` with :obj:`src_index`
    on the users, and :obj:`dst_pos_index` and :obj:`dst_neg_index` on the items.

    Args:
        data (HeteroData): The training graph.
        batch_size (int, optional): Triplets per batch; the last batch may be
            short. (default: :obj:`2048`)
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        generator (torch.Generator, optional): The source of randomness, on the
            device of :obj:`data`. (default: :obj:`None`)
    """

    def __init__(
        self,
        data: HeteroData,
        batch_size: int = 2048,
        *,
        edge_type: EdgeType | str | None = None,
        generator: torch.Generator | None = None,
    ) -> None:
        self.batch_size = _check.count('batch_size', batch_size)
        self.edge_type = target_edge_type(data, edge_type)
        self.generator = generator
        pairs, num_users, num_items = checked_pairs(data, self.edge_type)
        self._seen = ops.CSR(pairs, size=(num_users, num_items))
        full = self._seen.count() == num_items
        self.num_skipped_users = int(full.sum())
        self._pairs = pairs[:, ~full[pairs[0]]] if self.num_skipped_users else pairs
        if self._pairs.size(1) == 0:
            raise ValueError(
                'No triplet can be drawn: every user has either no item or all items'
            )

    def __len__(self) -> int:
        return -(-self._pairs.size(1) // self.batch_size)

    def __iter__(self) -> Iterator[HeteroData]:
        user_type, _, item_type = self.edge_type
        order = torch.randperm(
            self._pairs.size(1), generator=self.generator, device=self._pairs.device
        )
        for chosen in order.split(self.batch_size):
            user, item = self._pairs[:, chosen]
            negative = ops.sample_negatives(self._seen, user, generator=self.generator)
            batch = HeteroData()
            batch[user_type].src_index = user
            batch[item_type].dst_pos_index = item
            batch[item_type].dst_neg_index = negative
            yield batch
