"""Keeping the views out of what an encoder's layers remember of the real graph."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from torch.nn import Module

#: For each batch normalisation, the version of its counter after the latest views.
_left_at: WeakKeyDictionary[Module, int] = WeakKeyDictionary()


@contextmanager
def uncached(modules: Iterable[Module]) -> Iterator[None]:
    """Sets aside the cache of each layer with `cached=True`, which would ignore a view
    or keep it for good."""
    layers = [m for m in modules if getattr(m, 'cached', False) is True]
    states = [
        {k: v for k, v in vars(layer).items() if k.startswith(('cached', '_cached'))}
        for layer in layers
    ]
    for layer, state in zip(layers, states, strict=True):
        vars(layer).update({k: None for k in state if k[0] == '_'}, cached=False)
    try:
        yield
    finally:
        for layer, state in zip(layers, states, strict=True):
            vars(layer).update(state)


@contextmanager
def real_statistics(modules: Iterable[Module]) -> Iterator[None]:
    """Holds the running statistics of each batch normalisation that another pass has
    fed since the last views. In pretraining there is none, and the views feed it."""
    counters = {
        m: m.get_buffer('num_batches_tracked')
        for m in modules
        if m.training and m._buffers.get('num_batches_tracked') is not None
    }
    held = [
        m
        for m, counter in counters.items()
        if m.track_running_stats
        and counter._version != _left_at.get(m, counter._version)
    ]
    for norm in held:
        vars(norm)['track_running_stats'] = False
    try:
        yield
    finally:
        for norm in held:
            vars(norm)['track_running_stats'] = True
        _left_at.update({m: counter._version for m, counter in counters.items()})
