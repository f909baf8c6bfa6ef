import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn.inits import reset

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError, InputTypeError
from torch_geometric_gcl.data.relations import first_occurrence, occurrences
from torch_geometric_gcl.nn.layers import Nodes, in_groups, mean

KEYS = ('all', 'batch')
GROUP = 2048


class Contrast(torch.nn.Module):
    r"""Compares two views of a batch with any loss, users among users and positive
    items among items:

    .. math::
        \mathcal{L} = \ell(\mathbf{X}_U, \mathbf{Y}_U) + \alpha \,
        \ell(\mathbf{X}_I, \mathbf{Y}_I)

    Every loss that compares two views is called as :obj:`loss(x, y, node)`, where
    :obj:`node` tells which rows are the same node. If it takes the keyword
    :obj:`weight`, it gets each row's share in its mean, which is 0 for a repeat. If it
    takes :obj:`keys`, it can get the second view of all nodes, of which :obj:`node`
    then gives the rows.

    Args:
        loss (callable): :math:`\ell`, such as :class:`InfoNCELoss`.
        keys (str, optional): Whether the negatives are the :obj:`"batch"`'s distinct
            nodes, or :obj:`"all"` nodes. The second view then needs
            :obj:`nodes="all"`, unless it is layer 0. It makes no difference to a loss
            that has no negatives, or keeps its own. (default: :obj:`"batch"`)
        count_repeats (bool, optional): Whether a node counts as often as the batch
            holds it, as in SGL and NCL, or once, as in SimGCL.
            (default: :obj:`False`)
        item_weight (float, optional): :math:`\alpha`. (default: :obj:`1.0`)
        max_anchors (int, optional): If set, only the batch's first so many pairs take
            part, in groups of up to 2,048 that are contrasted apart. The time then
            grows linearly with this number, and not with the square of the batch.
            (default: :obj:`None`)

    Shapes:
        - **input:** two :class:`Nodes` of one batch
        - **output:** a scalar
    """

    def __init__(
        self,
        loss: Callable,
        keys: str = 'batch',
        *,
        count_repeats: bool = False,
        item_weight: float = 1.0,
        max_anchors: int | None = None,
    ) -> None:
        super().__init__()
        self.keys = check.choice('keys', keys, KEYS)
        self.count_repeats = check.flag('count_repeats', count_repeats)
        self.item_weight = check.non_negative('item_weight', item_weight)
        self.max_anchors = (
            max_anchors
            if max_anchors is None
            else check.count('max_anchors', max_anchors, 2)
        )
        self.loss, self._takes = loss, loss_keywords('contrast', loss, 'x', 'y', 'node')
        if (
            keys == 'all'
            and 'keys' not in self._takes
            and getattr(loss, 'needs_keys', True)
        ):
            raise InputError(
                f"{loss} takes no 'keys', so it cannot contrast with all nodes: set "
                "contrast_keys='batch'"
            )

    @property
    def needs_all_nodes(self) -> bool:
        r"""Whether the second view must know the vectors of all nodes."""
        return self.keys == 'all' and 'keys' in self._takes

    @property
    def key_nodes(self) -> str:
        r"""The :obj:`nodes` that the second :class:`View` needs."""
        return 'all' if self.needs_all_nodes else 'pairs'

    @property
    def temperature(self) -> float:
        r"""That of the loss, if it has one."""
        return self.loss.temperature  # type: ignore[attr-defined]

    def reset_parameters(self) -> None:
        r"""Draws any learnable parameters of the loss again."""
        if isinstance(self.loss, torch.nn.Module):
            reset(self.loss)

    def check_table(self, num_nodes: int, embedding_dim: int) -> None:
        r"""Refuses a loss whose own state does not fit a table of this size."""
        sizes = dict.fromkeys(('channels', 'x_channels', 'y_channels'), embedding_dim)
        for name, wanted in (sizes | {'num_nodes': num_nodes}).items():
            size = getattr(self.loss, name, wanted)
            if size < wanted or (size > wanted and name in sizes):
                raise InputError(
                    f'{type(self.loss).__name__} has {name}={size}, but the table has '
                    f"{num_nodes} nodes and an 'embedding_dim' of {embedding_dim}"
                )

    def check_mode(self, mode: str) -> None:
        r"""Refuses to be shared out by :obj:`"rows"`, if the loss keeps a state."""
        if mode == 'rows' and list(self.buffers()):
            raise InputError(
                f'{type(self.loss).__name__} keeps a state, which would differ between '
                'processes that share out the rows: start it without torchrun'
            )

    def forward(self, first: Nodes, second: Nodes) -> Tensor:
        user_id, item_id = first.ids
        users = items = None
        if self.needs_all_nodes:
            users, items = second.all_nodes()
            user_id, item_id = first.at.user, first.at.positive - len(users)
        on_users = self._side(first.user, second.user, user_id, users)
        on_items = self._side(first.positive, second.positive, item_id, items)
        return on_users + self.item_weight * on_items

    def _side(self, x: Tensor, y: Tensor, node: Tensor, keys: Tensor | None) -> Tensor:
        if self.max_anchors is None:
            return self._term(x, y, node, keys)
        groups = in_groups(GROUP, *(rows[: self.max_anchors] for rows in (x, y, node)))
        return mean([self._term(x, y, node, keys) for x, y, node in groups])

    def _term(self, x: Tensor, y: Tensor, node: Tensor, keys: Tensor | None) -> Tensor:
        options = {} if keys is None else {'keys': keys}
        if 'weight' in self._takes:
            weight = first_occurrence(node).float()
            options['weight'] = (
                weight * occurrences(node) if self.count_repeats else weight
            )
        return self.loss(x, y, node, **options)

    def extra_repr(self) -> str:
        return f'keys={self.keys!r}'


def loss_keywords(name: str, loss: Callable, *arguments: str) -> tuple[str, ...]:
    """Checks a loss of two views, and returns the names of all that it takes."""
    check.loss(name, loss, *arguments)
    names = inspect.signature(getattr(loss, 'forward', loss)).parameters
    if 'negative' in names:
        raise InputTypeError(f"{loss} ranks items: give it as 'ranking_loss'")
    return tuple(names)


def as_contrast(loss: Callable, keys: str, **options: Any) -> Contrast:
    """Makes the loss from a model's keywords `contrast` and `contrast_keys`."""
    check.choice('contrast_keys', keys, KEYS)
    return loss if isinstance(loss, Contrast) else Contrast(loss, keys, **options)
