"""What an encoder returns: the vectors of a batch, layer by layer."""

from collections.abc import Callable, Iterator, Sequence

from torch import Tensor

from torch_geometric_gcl._utils.errors import InputError, InputIndexError
from torch_geometric_gcl.nn.triplets import Triplets


def total(terms: Sequence[Tensor]) -> Tensor:
    return sum(terms[1:], terms[0])


def mean(terms: Sequence[Tensor]) -> Tensor:
    """It takes the memory of one term, however many they are."""
    if len(terms) == 1:
        return terms[0]
    out = terms[0] + terms[1]
    for term in terms[2:]:
        out = out.add_(term)
    return out.div_(len(terms))


def in_groups(size: int, *tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Returns their rows, in even groups of at most `size`."""
    count = -(-len(tensors[0]) // size)
    return zip(*(x.split(-(-len(x) // count)) for x in tensors), strict=True)


class Nodes:
    r"""The vectors of a batch's nodes. It unpacks into users, positives and
    negatives, so :obj:`BPRLoss()(*nodes)` is its ranking loss.

    Args:
        x (torch.Tensor): The vectors of the users, then of the positives, and then
            of any negatives.
        at (Triplets): The batch.
        table (callable, optional): Returns the vectors of all nodes, if they are
            known. (default: :obj:`None`)

    Attributes:
        user (torch.Tensor): The vector of each triplet's user :math:`(B, F)`.
        positive (torch.Tensor): That of its positive item :math:`(B, F)`.
    """

    def __init__(
        self, x: Tensor, at: Triplets, table: Callable[[], Tensor] | None = None
    ) -> None:
        sizes = [len(at.user), len(at.positive)]
        self.user, self.positive, self._negative = x.split(
            [*sizes, len(x) - sum(sizes)]
        )
        self.at, self._table = at, table

    @property
    def negative(self) -> Tensor:
        r"""The vector of each triplet's negative item :math:`(B, F)`."""
        if len(self._negative) < len(self.user):
            raise InputError("A view with nodes='pairs' has no negatives")
        return self._negative

    @property
    def ids(self) -> tuple[Tensor, Tensor]:
        r"""The row of each user, and of each positive, in the whole table."""
        user, item, node = self.at.user, self.at.positive, self.at.node
        return (user, item) if node is None else (node[user], node[item])

    def all_nodes(self) -> tuple[Tensor, Tensor]:
        r"""Returns the vectors of all users and of all items; on a sampled batch, of
        all that were sampled."""
        if self._table is None:
            raise InputError("All nodes can be keys only in a view with nodes='all'")
        x, count = self._table(), self.at.num_users
        users, items = x.split([count, len(x) - count])
        return users, items

    def grouped(self) -> tuple[Tensor, Tensor, Tensor]:
        r"""Returns each pair once: users :math:`(B, F)`, positives :math:`(B, F)`
        and their :math:`J` negatives :math:`(B, J, F)`, where a view with
        :obj:`nodes="pairs"` has :math:`J = 0`."""
        user, positive = (
            x[:: self.at.num_negatives] for x in (self.user, self.positive)
        )
        count = len(self._negative) // len(user)
        return user, positive, self._negative.view(len(user), count, user.size(1))

    def __iter__(self) -> Iterator[Tensor]:
        return iter((self.user, self.positive, self.negative))


class Pass:
    """Holds the layers of views that were computed together, each
    `(views, rows, width)`. A readout is worked out once for them all."""

    def __init__(
        self,
        layers: list[Tensor],
        at: Triplets,
        rows: Tensor | None,
        join: Callable[[Tensor], Tensor],
    ) -> None:
        self.layers, self._at, self._join = layers, at, join
        self._rows = rows  # Those of the batch, if the layers hold all.
        self._readouts: dict[tuple[int, int], list[Nodes]] = {}

    def readout(self, start: int, stop: int) -> list[Nodes]:
        if (start, stop) not in self._readouts:
            x = self._join(mean(self.layers[start:stop]))
            views = [x.squeeze(0)] if len(x) == 1 else x.unbind()
            self._readouts[start, stop] = [self._nodes(x, stop == 1) for x in views]
        return self._readouts[start, stop]

    def _nodes(self, x: Tensor, is_table: bool) -> Nodes:
        at, join = self._at, self._join
        if self._rows is not None:
            return Nodes(x.index_select(0, self._rows), at, lambda: x)
        return Nodes(x, at, (lambda: join(at.table)) if is_table else None)


class Layers:
    r"""One view of a batch, from an :class:`Encoder`. :obj:`layers[l]` gives the
    :class:`Nodes` after :obj:`l` layers, and :obj:`layers[0]` their rows of the table.
    """

    def __init__(self, source: Pass, view: int) -> None:
        self._source, self._view = source, view

    def __len__(self) -> int:
        return len(self._source.layers)

    def __getitem__(self, layer: int) -> Nodes:
        layer += len(self) if layer < 0 else 0
        return self.mean(layer, layer + 1)

    def mean(self, start: int = 0, stop: int | None = None) -> Nodes:
        r"""Returns the mean of the layers from :obj:`start` up to, but without,
        :obj:`stop`."""
        stop = len(self) if stop is None else stop
        if not 0 <= start < stop <= len(self):
            raise InputIndexError(
                f'There are the layers 0 to {len(self) - 1} (got {start} to {stop - 1})'
            )
        return self._source.readout(start, stop)[self._view]
