import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.relations import checked_pairs
from torch_geometric_gcl.data.sequences import events_in_time, pack, windows
from torch_geometric_gcl.loader.base import ShuffledLoader


class SequenceLoader(ShuffledLoader):
    r"""Batches of users' histories in the order of the edges' :obj:`time`, packed end
    to end without padding. A repeated item is a token each time. An epoch is one
    shuffled pass over the users who have at least two items, but not all, on the device
    of :obj:`data`.

    A batch is a :class:`~torch_geometric.data.HeteroData`. Its users have
    :obj:`src_index` and :obj:`sequence_ptr`. Its items have :obj:`sequence` (each
    history but for its last item), and for each of these tokens the next item in
    :obj:`dst_pos_index` and a uniform negative in :obj:`dst_neg_index`.

    Args:
        data (HeteroData): The training graph.
        batch_size (int, optional): Users per batch. (default: :obj:`256`)
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        generator (torch.Generator, optional): The source of randomness, on the
            device of :obj:`data`. (default: :obj:`None`)
    """

    def __init__(
        self,
        data: HeteroData,
        batch_size: int = 256,
        *,
        edge_type: EdgeType | str | None = None,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__(data, batch_size, edge_type, generator)
        pairs, num_users, num_items = checked_pairs(data, self.edge_type)
        self._seen = ops.CSR(pairs, size=(num_users, num_items))
        self._item, self._ptr = pack(events_in_time(data, self.edge_type), num_users)
        is_open = self._seen.count() < num_items
        self._rows = ((self._ptr.diff() > 1) & is_open).nonzero().view(-1)
        if len(self._rows) == 0:
            raise InputError('No user has two training items, and lacks another')

    def _batch(self, chosen: Tensor) -> HeteroData:
        user = self._rows[chosen]
        length = self._ptr[user + 1] - self._ptr[user] - 1
        at, ptr = windows(self._ptr[user], length)
        batch = HeteroData()
        users, items = (batch[name] for name in self.edge_type[::2])
        users.src_index, users.sequence_ptr = user, ptr
        items.sequence, items.dst_pos_index = self._item[at], self._item[at + 1]
        items.dst_neg_index = ops.sample_negatives(
            self._seen, user.repeat_interleave(length), generator=self.generator
        )
        return batch
