"""One rank's share of a batch."""

import torch
from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils.ranks import Ranks


def portion(batch: HeteroData, ranks: Ranks) -> HeteroData:
    """Takes a batch of a `TripletLoader` or a `SequenceLoader`. Weighted by its
    `loss_weight`, the ranks' mean losses average to that of the whole batch. A rank
    that is left without a row repeats another's, at weight 0."""
    (user_type, users), (item_type, items) = batch.node_items()
    rows = ranks.part(len(users.src_index))
    is_empty = rows.start == rows.stop
    rows = slice(0, 1) if is_empty else rows
    out, targets = HeteroData(), rows
    out[user_type].src_index = users.src_index[rows]
    if 'sequence_ptr' in users:
        ptr = users.sequence_ptr[rows.start : rows.stop + 1]
        out[user_type].sequence_ptr = ptr - ptr[0]
        targets = slice(int(ptr[0]), int(ptr[-1]))
    out[item_type].update({name: x[targets] for name, x in items.items()})
    share = (targets.stop - targets.start) / len(items.dst_pos_index)
    out.loss_weight = torch.tensor(0.0 if is_empty else share * ranks.size)
    return out
