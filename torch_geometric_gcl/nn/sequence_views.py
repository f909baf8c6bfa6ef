"""Augmentations of packed sequences."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.devices import in_float64
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.sequences import (
    Sequences,
    check_sequences,
    places,
    windows,
)


class SequenceView(torch.nn.Module):
    """Changes a share of each sequence. A subclass says how."""

    def __init__(self, ratio: float, generator: torch.Generator | None) -> None:
        super().__init__()
        self.ratio, self.generator = check.rate('ratio', ratio), generator

    def forward(
        self, item: Tensor, ptr: Tensor, chosen: Tensor | None = None
    ) -> Sequences:
        r"""Returns the view, as items and their :obj:`ptr`.

        Args:
            item (torch.Tensor): The items of all sequences, end to end.
            ptr (torch.Tensor): Sequence :obj:`s` is :obj:`item[ptr[s]:ptr[s + 1]]`.
            chosen (torch.Tensor, optional): Which sequences to change.
                (default: all)
        """
        check_sequences(item, ptr)
        length = ptr.diff()
        if chosen is None:
            chosen = torch.ones_like(length, dtype=torch.bool)
        check.tensor('chosen', chosen, 'bool', length.shape, item.device)
        count = (in_float64(length) * self.ratio + 1e-9).to(length)  # 0.7 * 10 is 7.
        return self._change(item, ptr.long(), count, chosen)

    def _change(
        self, item: Tensor, ptr: Tensor, count: Tensor, chosen: Tensor
    ) -> Sequences:
        raise NotImplementedError

    def _rand(self, like: Tensor) -> Tensor:
        return torch.rand(like.shape, generator=self.generator, device=like.device)

    def _start(self, ptr: Tensor, count: Tensor) -> Tensor:
        """Returns a uniform start for a window of `count` tokens in each sequence."""
        room = ptr.diff() - count + 1
        return ptr[:-1] + (in_float64(self._rand(room)) * in_float64(room)).to(room)

    def _shuffled(self, ptr: Tensor) -> Tensor:
        """Returns a uniform permutation of the tokens within each sequence."""
        owner = places(ptr)[0]
        return (in_float64(owner) + in_float64(self._rand(owner))).argsort().to(owner)

    def extra_repr(self) -> str:
        return f'ratio={self.ratio}'


class SequenceCrop(SequenceView):
    r"""Keeps a window of :math:`\max(1, \lfloor \eta n \rfloor)` of the :math:`n`
    items of each sequence, as in `CL4SRec <https://arxiv.org/abs/2010.14395>`_.

    Args:
        ratio (float, optional): :math:`\eta`. (default: :obj:`0.6`)
        generator (torch.Generator, optional): The source of randomness, on the
            device of the items. (default: :obj:`None`)

    Shapes:
        - **input:** item :math:`(N)`, ptr :math:`(B + 1)`, chosen :math:`(B)`
          *(optional)*
        - **output:** item :math:`(N')`, ptr :math:`(B + 1)`
    """

    def __init__(
        self, ratio: float = 0.6, *, generator: torch.Generator | None = None
    ) -> None:
        super().__init__(ratio, generator)

    def _change(
        self, item: Tensor, ptr: Tensor, count: Tensor, chosen: Tensor
    ) -> Sequences:
        length = ptr.diff()
        count = count.clamp(min=1).minimum(length).where(chosen, length)
        at, ptr = windows(self._start(ptr, count), count)
        return item[at], ptr


class SequenceMask(SequenceView):
    r"""Puts a token in place of :math:`\lfloor \gamma n \rfloor` of the :math:`n`
    items of each sequence, as in `CL4SRec <https://arxiv.org/abs/2010.14395>`_.
    The shapes are those of :class:`SequenceCrop`.

    Args:
        token (int): The id of the mask, such as the number of items.
        ratio (float, optional): :math:`\gamma`. (default: :obj:`0.3`)
        generator (torch.Generator, optional): The source of randomness, on the
            device of the items. (default: :obj:`None`)
    """

    def __init__(
        self,
        token: int,
        ratio: float = 0.3,
        *,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__(ratio, generator)
        self.token = check.count('token', token, 0)

    def _change(
        self, item: Tensor, ptr: Tensor, count: Tensor, chosen: Tensor
    ) -> Sequences:
        at = windows(ptr[:-1], count * chosen)[0]
        return item.index_fill(0, self._shuffled(ptr)[at], self.token), ptr


class SequenceReorder(SequenceView):
    r"""Shuffles a window of :math:`\lfloor \rho n \rfloor` of the :math:`n` items
    of each sequence, as in `CL4SRec <https://arxiv.org/abs/2010.14395>`_. The
    shapes are those of :class:`SequenceCrop`.

    Args:
        ratio (float, optional): :math:`\rho`. (default: :obj:`0.6`)
        generator (torch.Generator, optional): The source of randomness, on the
            device of the items. (default: :obj:`None`)
    """

    def __init__(
        self, ratio: float = 0.6, *, generator: torch.Generator | None = None
    ) -> None:
        super().__init__(ratio, generator)

    def _change(
        self, item: Tensor, ptr: Tensor, count: Tensor, chosen: Tensor
    ) -> Sequences:
        at, window_ptr = windows(self._start(ptr, count), count * chosen)
        return item.index_copy(0, at, item[at[self._shuffled(window_ptr)]]), ptr


class SequenceChoice(torch.nn.Module):
    r"""Applies one of several augmentations to each sequence, drawn uniformly.

    Args:
        views (List[torch.nn.Module]): Such as a :class:`SequenceCrop`, a
            :class:`SequenceMask` and a :class:`SequenceReorder`.
        generator (torch.Generator, optional): The source of the choice, on the
            device of the items. (default: :obj:`None`)

    Shapes:
        - **input:** item :math:`(N)`, ptr :math:`(B + 1)`
        - **output:** item :math:`(N')`, ptr :math:`(B + 1)`
    """

    def __init__(
        self,
        views: Sequence[torch.nn.Module],
        *,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        if not views:
            raise InputError("'views' is empty")
        self.views, self.generator = torch.nn.ModuleList(views), generator

    def forward(self, item: Tensor, ptr: Tensor) -> Sequences:
        choice = torch.randint(
            len(self.views), ptr[1:].shape, generator=self.generator, device=ptr.device
        )
        for number, view in enumerate(self.views):
            item, ptr = view(item, ptr, choice == number)
        return item, ptr
