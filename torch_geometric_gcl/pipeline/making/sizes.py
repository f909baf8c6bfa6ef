"""The settings of the fast recipes that follow from the size of the graph."""

import warnings
from typing import Any

from torch_geometric_gcl.data import Split, target_edge_type
from torch_geometric_gcl.data.relations import count_nodes
from torch_geometric_gcl.models import Blend, Model
from torch_geometric_gcl.pipeline.making.members import given_to, nested
from torch_geometric_gcl.pipeline.settings import Settings, resolve

BY_SIZE = 'by-size'
LARGE = 700_000  # Pairs. A smaller graph wants a weaker contrast and smaller steps.
STEPS = 420  # Of a whole training. Each propagates over the whole graph.
MOST_STEPS = 140  # Of an epoch. A larger graph gets larger batches.


def settled(
    cls: type[Model],
    settings: Settings,
    given: Settings,
    presets: str | None,
    split: Split,
) -> Settings:
    """Fills in the settings that wait for the data, those of a blend's members too."""
    if issubclass(cls, Blend):
        if split.valid is None and settings['shares'] is None:
            warnings.warn(
                "Without validation or 'shares', the members count alike", stacklevel=2
            )
        members = {}
        for label, member in nested(cls, {'members': settings['members']})[
            'members'
        ].items():
            model, own = given_to(member, given)
            chosen = settled(model, resolve(model, presets, own), own, presets, split)
            members[label] = {'model': model.__name__} | chosen
        return settings | {'members': members}

    key = target_edge_type(split.train, settings.get('edge_type'))
    pairs = max(split.train[key].edge_index.size(1), 1)
    nodes = sum(count_nodes(split.train, name) for name in key[::2])
    out, small = dict(settings), min(pairs / LARGE, 1)

    def fill(name: str, value: Any = None, share: float = 1) -> None:
        """'by-size 0.2' is at most 0.2, or else that `share` of it."""
        word, _, number = str(out.get(name)).partition(' ')
        if word == BY_SIZE and value is None:
            out[name] = float(f'{float(number) * share:.2g}')
        elif word == BY_SIZE:
            out[name] = min(value, int(number)) if number else value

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
