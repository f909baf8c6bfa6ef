"""Calling an encoder of the user's own on a view."""

import inspect
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.containers import Graph
from torch_geometric_gcl.nn.graph_contrast.layer_state import uncached

#: These name an only argument that is a graph.
WHOLE = 'data', 'batch', 'graph', 'g'
#: An optional argument gets no attribute whose name has one of these words.
SUPERVISION = re.compile(r'^y$|label|target|(train|val|test)_mask')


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


def parameters_of(encoder: Callable) -> list[inspect.Parameter]:
    """Returns the named arguments of an encoder."""
    inner = _unwrapped(encoder)
    try:
        found = inspect.signature(getattr(inner, 'forward', inner)).parameters.values()
    except ValueError:  # TorchScript has no signature.
        return []
    return [p for p in found if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def _unwrapped(encoder: Callable) -> Callable:
    inner: Any = getattr(encoder, '_orig_mod', encoder)  # As `torch.compile` wraps it.
    is_parallel = isinstance(inner, torch.nn.parallel.DistributedDataParallel)
    return inner.module if is_parallel else inner


def named_inputs(encoder: Callable, names: Sequence[str]) -> Inputs:
    """Gives the named attributes in their order. The last ones go to the arguments of
    their own names, where the encoder has other arguments in between."""
    arguments = [p.name for p in parameters_of(encoder)]
    for count in range(1, len(names)):
        later = {x.removesuffix('_dict'): x for x in arguments[count:]}
        if later.keys() >= set(names[count:]):
            return Inputs(names[:count], {later[x]: x for x in names[count:]})
    return Inputs(names, {})


def infer_inputs(encoder: Callable, view: Graph, is_pooled: bool) -> Inputs:
    """Gives the features and then the edges, or only the edges if they come first.
    Further arguments get the attributes of their own names."""
    named = parameters_of(encoder)
    required = [p.name for p in named if p.default is p.empty]
    if len(required) == 1 and required[0] in WHOLE:
        return Inputs((), {})
    starts_with_edges = any(
        p.name.startswith(('edge_index', 'adj_t')) for p in named[:1]
    )
    first = () if starts_with_edges else ('x',)
    asks_matrix = any(p.name.startswith('adj_t') for p in named[: len(first) + 1])
    is_matrix = has(view, 'adj_t') and (asks_matrix or not has(view, 'edge_index'))
    keywords = {}
    for parameter in named[len(first) + 1 :]:
        name = parameter.name.removesuffix('_dict')
        if parameter.name in required:
            is_taken = has(view, name)
        else:
            is_tensor = any(isinstance(x.get(name), Tensor) for x in view.stores)
            is_taken = is_tensor and _uses(
                _unwrapped(encoder), name, is_pooled, is_matrix
            )
        if is_taken:
            keywords[parameter.name] = name
    return Inputs((*first, 'adj_t' if is_matrix else 'edge_index'), keywords)


def _uses(encoder: Callable, name: str, is_pooled: bool, is_matrix: bool) -> bool:
    """Returns whether an optional argument is to be given. PyG's own layers name some
    that they ignore or refuse, and a user's encoder may pool if it gets a `batch`."""
    if name == 'batch':
        return is_pooled or getattr(encoder, 'supports_norm_batch', False)
    if name == 'edge_attr':
        widths = [m.edge_dim for m in modules_of(encoder) if hasattr(m, 'edge_dim')]
        if widths and not any(widths):
            return False
    if SUPERVISION.search(name) or (name == 'edge_weight' and is_matrix):
        return False
    return getattr(encoder, f'supports_{name}', True)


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


def encode(encoder: Callable, view: Graph, inputs: Inputs) -> Any:
    args = [value_of(view, name) for name in inputs.positional] or [view]
    with uncached(modules_of(encoder)):
        return encoder(
            *args, **{k: value_of(view, v) for k, v in inputs.keywords.items()}
        )
