"""The forms that the arguments of `GraphContrast` may take."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import torch
from torch import Tensor

from torch_geometric_gcl._utils.errors import InputError, InputTypeError
from torch_geometric_gcl.data.containers import Graph, NodeType
from torch_geometric_gcl.nn.contrast import Contrast
from torch_geometric_gcl.nn.losses import InfoNCELoss

Head: TypeAlias = torch.nn.Module | Mapping[str, torch.nn.Module] | None


def as_pair(name: str, value: Any, may_be_none: bool = False) -> tuple[Any, Any]:
    pair = tuple(value) if isinstance(value, list | tuple) else (value, value)
    is_fit = all(callable(x) or (x is None and may_be_none) for x in pair)
    if len(pair) != 2 or not is_fit or any(isinstance(x, Graph) for x in pair):
        raise InputTypeError(
            f"'{name}' must be a function, or a pair of them (got {value!r})"
        )
    return pair


def as_head(head: Any) -> Any:
    if isinstance(head, list | tuple):
        return [as_head(x) for x in head]
    if isinstance(head, Mapping):
        return torch.nn.ModuleDict(head)
    return torch.nn.Identity() if head is None else head


def through(head: Any, x: Tensor, name: NodeType) -> Tensor:
    """Applies a head, or that of the rows' node type."""
    if not isinstance(head, torch.nn.ModuleDict):
        return head(x)
    if name is None or name not in head:
        raise InputError(f'There is a head for {list(head)}, but none for {name!r}')
    return head[name](x)


def as_loss(loss: Any, temperature: float | None) -> Callable:
    if isinstance(loss, Contrast):
        raise InputTypeError(
            "A Contrast compares the zoo's batches: give its 'loss' instead"
        )
    if loss is not None and temperature is not None:
        raise InputError("Give the 'temperature' to your 'loss'")
    given: list[Any] = [x for x in (loss, temperature) if x is not None]
    return loss if callable(loss) else InfoNCELoss(*given)


def takes_node(loss: Callable) -> bool:
    """A function of PyTorch's, such as `mse_loss`, has another third argument."""
    names = list(inspect.signature(getattr(loss, 'forward', loss)).parameters)
    return names[2:3] in (['node'], ['group'])


def of_type(value: Any, name: NodeType) -> Any:
    return value.get(name) if isinstance(value, Mapping) else value
