"""Calling an encoder of the user's own on a view."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.containers import Graph

WHOLE = (
    'data',
    'batch',
    'graph',
    'g',
)  # The names of an only argument that is a graph.


class Inputs(NamedTuple):
    """Names the attributes of a view that an encoder gets."""

    positional: Sequence[str]  # If there are none, it gets the view itself.
    keywords: dict[str, str]  # By the name of the argument.

    @property
    def names(self) -> list[str]:
        return [*self.positional, *self.keywords.values()]


def has(view: Graph, name: str) -> bool:
    return any(name in store for store in view.stores)


def value_of(view: Graph, name: str) -> Any:
    value = (
        view.collect(name, True)
        if isinstance(view, HeteroData)
        else getattr(view, name, None)
    )
    if value is None or (isinstance(view, HeteroData) and not value):
        raise InputError(f"'data' has no '{name}': name the encoder's 'inputs'")
    return value


def infer_inputs(encoder: Callable, view: Graph, is_pooled: bool) -> Inputs:
    """The features and the edges come first. Further arguments get the attributes of
    their own names."""
    inner = getattr(encoder, '_orig_mod', encoder)  # As `torch.compile` wraps it.
    if isinstance(inner, torch.nn.parallel.DistributedDataParallel):
        inner = inner.module
    try:
        found = inspect.signature(getattr(inner, 'forward', inner)).parameters.values()
    except ValueError:  # TorchScript has no signature.
        found = {}.values()
    named = [p for p in found if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    required = [p.name for p in named if p.default is p.empty]
    if len(required) == 1 and required[0] in WHOLE:
        return Inputs((), {})
    asks_matrix = any(p.name.startswith('adj_t') for p in named[1:2])
    is_matrix = has(view, 'adj_t') and (asks_matrix or not has(view, 'edge_index'))
    keywords = {}
    for parameter in named[2:]:
        name = parameter.name.removesuffix('_dict')
        is_taken = parameter.name in required or _uses(
            inner, name, is_pooled, is_matrix
        )
        if is_taken and has(view, name):
            keywords[parameter.name] = name
    return Inputs(('x', 'adj_t' if is_matrix else 'edge_index'), keywords)


def _uses(encoder: Callable, name: str, is_pooled: bool, is_matrix: bool) -> bool:
    """Returns whether an optional argument is to be given. PyG's own layers name some
    that they ignore or refuse, and a user's encoder may pool if it gets a `batch`."""
    if name == 'batch':
        return is_pooled or getattr(encoder, 'supports_norm_batch', False)
    if name == 'edge_attr':
        widths = [m.edge_dim for m in modules_of(encoder) if hasattr(m, 'edge_dim')]
        if widths and not any(widths):
            return False
    is_known = name in ('edge_attr', 'edge_type', 'edge_layer_mask', 'pos') or (
        name == 'edge_weight' and not is_matrix
    )
    return is_known and getattr(encoder, f'supports_{name}', True)


def modules_of(encoder: Any, depth: int = 2) -> list[torch.nn.Module]:
    """Returns the modules that an encoder is, belongs to, or names in its code."""
    if isinstance(encoder, torch.nn.Module):
        return list(encoder.modules())
    inner = []
    if inspect.ismethod(encoder):
        inner = [encoder.__self__]
    elif isinstance(encoder, partial):
        inner = [encoder.func, *encoder.args]
    elif inspect.isfunction(encoder):
        names = inspect.getclosurevars(encoder)
        inner = [*names.nonlocals.values(), *names.globals.values()]
    elif isinstance(encoder, list | tuple):
        inner = list(encoder[:64])
    return [m for x in inner for m in modules_of(x, depth - 1)] if depth else []


@contextmanager
def uncached(encoder: Callable) -> Iterator[None]:
    """A layer with `cached=True` would ignore a view, or keep it for good."""
    layers = [m for m in modules_of(encoder) if getattr(m, 'cached', False) is True]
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


def encode(encoder: Callable, view: Graph, inputs: Inputs) -> Any:
    args = [value_of(view, name) for name in inputs.positional] or [view]
    with uncached(encoder):
        return encoder(
            *args, **{k: value_of(view, v) for k, v in inputs.keywords.items()}
        )
