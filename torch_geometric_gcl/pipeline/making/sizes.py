"""The settings of the fast recipes that follow from the size of the graph."""

from torch_geometric_gcl.data import Split, target_edge_type
from torch_geometric_gcl.data.relations import count_nodes
from torch_geometric_gcl.models import Blend, Model
from torch_geometric_gcl.pipeline.making.members import given_to, nested
from torch_geometric_gcl.pipeline.settings import Settings, resolve

BY_SIZE = 'by-size'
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
            raise ValueError(
                "A blend chooses its 'shares' on validation: give them, or raise "
                "'valid_ratio'"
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
    out = dict(settings)

    def fill(name: str, value: float) -> None:
        if out.get(name) == BY_SIZE:
            out[name] = value

    fill('embedding_dim', 128 if nodes <= 2**18 else 64)
    fill('batch_size', max(-(-pairs // MOST_STEPS), min(-(-pairs // 16), 2048), 32))
    size = out.get('batch_size')
    if isinstance(size, int) and size > 0:
        fill('max_anchors', max(size // 4, 1024))
        fill('decay_epochs', min(max(round(STEPS * size / pairs), 3), 20))
    fill('decay_epochs', 3)
    fill('epochs', out.get('decay_epochs') or 3)
    return out
