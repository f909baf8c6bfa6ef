from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.keywords import keywords
from torch_geometric_gcl.tasks import Task


class Model(torch.nn.Module):
    r"""What the trainer needs of a model: a :obj:`task` and a :meth:`loss`. The
    other methods are optional hooks. All state that training changes belongs in
    :meth:`state_dict`.

    A subclass takes the training graph, and then keywords with defaults.

    Attributes:
        task (type): What it is trained for.
        fixed_shapes (bool): Whether the shapes in a step depend only on the
            batch size, so that a GPU can replay it.
        parallel (Tuple[str, ...]): How several processes can share its training:
            by the :obj:`"columns"` of its table, by its :obj:`"users"` with their
            edges, by the rows of its :obj:`"batches"`, or by rows if the batches are
            :obj:`"samples"` of the graph. A subclass inherits this only while it keeps
            its parent's loss.
        search_space (dict): Where :func:`~torch_geometric_gcl.tune` looks, if not
            by its general rules: by setting, a list of choices, or a pair of bounds.
    """

    task: ClassVar[type[Task]]
    fixed_shapes: bool = True
    parallel: ClassVar[tuple[str, ...]] = ()
    search_space: ClassVar[dict[str, list | tuple]] = {}

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        r"""Returns the terms of the loss by name, weighted: their sum is
        minimised."""
        raise NotImplementedError

    def steps(self, batch: HeteroData) -> Iterator[dict[str, Tensor]]:
        r"""Yields the terms of each optimiser step on one batch. The default is
        one step, on :meth:`loss`."""
        yield self.loss(batch)

    def on_epoch_start(self, epoch: int) -> None:
        r"""Does the work that precedes each epoch, counted from 1. The default
        calls the method of this name on each submodule that has one."""
        for part in self._parts_with('on_epoch_start'):
            part.on_epoch_start(epoch)

    def on_warm_start(self, same_graph: bool) -> None:
        r"""Mends what a warm start has taken over, given whether the old run had the
        same training pairs. The default is as for :meth:`on_epoch_start`."""
        for part in self._parts_with('on_warm_start'):
            part.on_warm_start(same_graph)

    def solve(self) -> None:
        r"""Fits what needs no training loop, unless it is fitted or loaded already.
        A run calls it, and saves the state. The default is as for
        :meth:`on_epoch_start`."""
        for part in self._parts_with('solve'):
            part.solve()

    def calibrate(self, validate: Callable[[], float]) -> None:
        r"""Chooses the state that no gradient trains, before each validation. A call of
        :obj:`validate` scores the model as it then is, and more is better."""

    def calibrated(self) -> dict[str, Any]:
        r"""Returns the keywords that repeat what :meth:`calibrate` has chosen."""
        return {}

    def _parts_with(self, hook: str) -> Iterator[Any]:
        return (part for part in self.children() if hasattr(part, hook))

    def parallel_modes(self) -> tuple[str, ...]:
        r"""Returns the :obj:`parallel` that holds for this class."""
        for cls in type(self).__mro__:
            if 'parallel' in vars(cls):
                return vars(cls)['parallel']
            if vars(cls).keys() & {'loss', 'steps', 'forward'}:
                break
        return ()

    def check_mode(self, mode: str) -> None:
        r"""Raises a :obj:`ValueError` that names any part which cannot train on
        :obj:`"sampled"` batches, or be shared out by :obj:`"columns"`, :obj:`"users"`
        or :obj:`"rows"`. The trainer calls it first. The default is as for
        :meth:`on_epoch_start`."""
        for part in self._parts_with('check_mode'):
            part.check_mode(mode)

    @classmethod
    def unused_settings(cls, settings: Mapping[str, Any]) -> dict[str, str]:
        r"""Returns the keywords that these settings leave without effect, each with the
        setting that takes its place. A preset leaves those alone."""
        return {}

    def _refuse_unused(self, settings: Mapping[str, Any]) -> None:
        defaults = keywords(type(self))
        for name, other in self.unused_settings(settings).items():
            if name in settings and settings[name] != defaults.get(
                name, settings[name]
            ):
                raise InputError(
                    f"'{name}' has no effect beside this '{other}': set it there"
                )

    def parameter_groups(self) -> list[dict]:
        r"""Returns the groups of parameters for the optimiser, each with any
        options of its own."""
        return [{'params': list(self.parameters())}]

    def is_trainable(self) -> bool:
        r"""Returns whether the model has anything to learn."""
        return any(weight.requires_grad for weight in self.parameters())

    @property
    def device(self) -> torch.device:
        r"""The device of the model."""
        own = chain(self._parameters.values(), self._buffers.values())  # It is quicker.
        tensors = chain(own, self.parameters(), self.buffers())
        return next(x for x in tensors if x is not None).device


class Epoch(torch.nn.Module):
    """Holds the current epoch, for a model with a schedule. Unlike a buffer it stays on
    the host, so reading it makes nobody wait; it is saved all the same."""

    value = 1

    def on_epoch_start(self, epoch: int) -> None:
        self.value = epoch

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.value)

    def set_extra_state(self, state: Tensor) -> None:
        self.value = int(state)
