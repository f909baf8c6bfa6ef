"""The graphs that speed is measured on."""

import torch
from torch_geometric.data import HeteroData

from torch_geometric_gcl.data.interactions import interaction_graph

YELP2018 = 31_668, 38_048, 1_237_259  # Users, items, training pairs.


def power_law(
    scale: float, device: torch.device | str = 'cpu', local_ratio: float = 0.0
) -> HeteroData:
    """A generated graph with `scale` times the nodes and about `scale` times the
    pairs of Yelp2018. Its degrees are as skewed, and its numbering is random.
    `local_ratio` of the pairs stay within communities of some 7,000 nodes."""
    num_users, num_items, num_pairs = (max(round(n * scale), 2) for n in YELP2018)
    generator = torch.Generator(device).manual_seed(0)

    def draw(size: int) -> tuple[torch.Tensor, torch.Tensor]:
        share = torch.rand(num_pairs, generator=generator, device=device) ** 1.7
        ids = torch.randperm(size, generator=generator, device=device)
        return (share * size).long().clamp(max=size - 1), ids

    (user, user_ids), (item, item_ids) = draw(num_users), draw(num_items)
    local, count = slice(round(local_ratio * num_pairs)), max(round(10 * scale), 1)
    item[local] += user[local] % count - item[local] % count
    key = (user_ids[user] * num_items + item_ids[item % num_items]).unique()
    pairs = torch.stack([key // num_items, key % num_items])
    return interaction_graph({'train': pairs}, num_users, num_items)
