"""Measuring how many hops an encoder's output reaches."""

from collections.abc import Callable, Iterable
from typing import Any

from torch import Tensor
from torch.nn import Module
from torch.utils._pytree import tree_leaves
from torch_geometric.nn import MessagePassing


def depth_of(call: Callable[[], Any], modules: Iterable[Module]) -> int:
    """Returns the most layers of message passing that follow one another in a call. It
    goes by autograd's record, so layers that stand side by side count once."""
    hops: dict[Any, int] = {}

    def note(layer: Module, _: Any, output: Any) -> None:
        for step in _last_steps(output)[:1]:
            hops[step] = 1

    layers = (m for m in modules if isinstance(m, MessagePassing))
    hooks = [layer.register_forward_hook(note) for layer in layers]
    try:
        ends = _last_steps(call())
    finally:
        for hook in hooks:
            hook.remove()

    depth: dict[Any, int] = {}
    waiting = [*ends]
    while waiting:
        step = waiting[-1]
        earlier = [x for x, _ in step.next_functions if x is not None]
        unknown = [x for x in earlier if x not in depth]
        if unknown:
            waiting += unknown
        else:
            before = max((depth[x] for x in earlier), default=0)
            depth[waiting.pop()] = before + hops.get(step, 0)
    return max((depth[step] for step in ends), default=0)


def _last_steps(output: Any) -> list[Any]:
    tensors = (x for x in tree_leaves(output) if isinstance(x, Tensor))
    return [x.grad_fn for x in tensors if x.grad_fn is not None]
