"""Settings that follow from the size of the graph, and sizes that cannot fit."""

from typing import Any

import torch
from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl._utils.memory import check_fits
from torch_geometric_gcl._utils.ranks import Ranks
from torch_geometric_gcl.data import Split, target_edge_type
from torch_geometric_gcl.data.relations import count_nodes
from torch_geometric_gcl.tasks.base import BYTES_PER_PLACE

BY_SIZE = 'by-size'
LARGE = 700_000  # A graph with fewer pairs wants a weaker contrast and smaller steps.
STEPS = 420  # A whole training has so many. Each propagates over the whole graph.
MOST_STEPS = 140  # An epoch has no more. A larger graph gets larger batches.


def by_size(settings: Settings, train: HeteroData) -> Settings:
    """Fills in the settings of the fast recipes that wait for the training graph."""
    key = target_edge_type(train, settings.get('edge_type'))
    pairs = max(train[key].edge_index.size(1), 1)
    nodes = sum(count_nodes(train, name) for name in key[::2])
    out, small = dict(settings), min(pairs / LARGE, 1)

    def fill(name: str, value: Any = None, share: float = 1) -> None:
        """'by-size 0.2' is at most 0.2, or else that `share` of it."""
        word, _, number = str(out.get(name)).partition(' ')
        if word == BY_SIZE and value is None:
            out[name] = float(f'{float(number) * share:.2g}')
        elif word == BY_SIZE:
            out[name] = min(value, int(number)) if number else value

    # A softmax over few pairs, or over few for each node, overfits unless it is warm.
    mean_degree = 2 * pairs / max(nodes, 1)
    warmth = max(0.55 / mean_degree**0.5, 0.2 - 0.075 * small**2)
    fill('temperature', round(min(warmth, 0.3), 3))
    fill('first_layer', int(warmth < 0.16))
    fill('group_size', 1024 if warmth < 0.16 else 512)
    fill('embedding_dim', 256 if nodes <= 2**16 else 128 if nodes <= 2**18 else 64)
    layer = out.get('contrast_layer')  # It must exist.
    fill(
        'num_layers',
        max(2 if small == 1 else 3, layer if isinstance(layer, int) else 0),
    )
    fill('learning_rate', share=max(small**0.5, 0.2))
    fill('contrast_weight', share=max(small, 0.05))
    if out.get('ranking_loss') == BY_SIZE:  # On a small graph, a softmax soon overfits.
        out['ranking_loss'] = (
            'BatchSoftmaxLoss(temperature=0.12)' if small == 1 else None
        )
    fill('batch_size', max(-(-pairs // MOST_STEPS), min(-(-pairs // 16), 2048), 32))
    size = out.get('batch_size')
    if not isinstance(size, int) or size < 1:  # The task's default, or it refuses.
        size = 2048
    fill('max_anchors', max(size // 4, 1024))
    fill('decay_epochs', min(max(round(STEPS * size / pairs), 3), 20))
    fill('epochs', out.get('decay_epochs') or 20)
    return out


def check_sizes(settings: Settings, split: Split, device: torch.device | str) -> None:
    """Each bound is the least that any model needs. A value of the wrong type is left
    to the part that takes it."""
    key = target_edge_type(split.train, settings.get('edge_type'))
    width, negatives, batch = (
        value if isinstance(value := settings.get(name), int) else 1
        for name in ('embedding_dim', 'num_negatives', 'batch_size')
    )
    users, items = (count_nodes(split.train, name) for name in key[::2])
    rows = items if 'max_length' in settings else users + items
    # Training holds the table, its gradient and Adam's two moments.
    copies = max(4 / Ranks.current().size, 1)
    check_fits('embedding_dim', width, 4 * rows * width * copies, device)
    batch = min(batch, split.train[key].edge_index.size(1))
    check_fits('num_negatives', negatives, batch * negatives * (8 + 4 * width), device)
    cutoffs = settings.get('cutoffs', [])
    for part in (part for part in split[1:3] if part is not None):
        places = len(part[key].edge_label_index[0].unique()) * max([0, *cutoffs])
        check_fits('cutoffs', cutoffs, places * BYTES_PER_PLACE)
