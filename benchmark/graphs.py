"""The graphs that speed is measured on."""

import torch
from torch_geometric.data import HeteroData

from torch_geometric_gcl.data.interactions import interaction_graph

YELP2018 = 31_668, 38_048, 1_237_259  # Users, items, training pairs.


def power_law(scale: float, device: torch.device | str = 'cpu') -> HeteroData:
    """A generated graph with `scale` times the nodes and about `scale` times the
    pairs of Yelp2018. Its degrees are as skewed, but it has no communities."""
    num_users, num_items, num_pairs = (max(round(n * scale), 2) for n in YELP2018)
    generator = torch.Generator(device).manual_seed(0)

    def draw(size: int) -> torch.Tensor:
        share = torch.rand(num_pairs, generator=generator, device=device) ** 1.7
        ids = torch.randperm(size, generator=generator, device=device)
        return ids[(share * size).long().clamp(max=size - 1)]

    key = (draw(num_users) * num_items + draw(num_items)).unique()
    pairs = torch.stack([key // num_items, key % num_items])
    return interaction_graph({'train': pairs}, num_users, num_items)
