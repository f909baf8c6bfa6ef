import torch
from torch import Tensor

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data.degrees import degree_power
from torch_geometric_gcl.nn.encoder import Encoder
from torch_geometric_gcl.nn.sharded_graph import ShardedGraph
from torch_geometric_gcl.nn.unit_rows import unit_rows
from torch_geometric_gcl.ops.layer_mean import layer_mean
from torch_geometric_gcl.ops.noise import perturb_columns


class LightEncoder(Encoder):
    r"""The propagation of `LightGCN <https://arxiv.org/abs/2002.02126>`_, which has
    no weights:

    .. math::
        \mathbf{E}^{(l)} = \mathrm{perturb}(\mathbf{D}^{-\alpha} \mathbf{A}
        \mathbf{D}^{-\beta} \mathbf{E}^{(l-1)})

    By default it equals a stack of :class:`LightGCNConv`, for less work. The last layer
    is computed for the batch alone, and views that differ only in their noise share the
    first product and the whole backward pass.

    :obj:`LightEncoder(0.6, -0.1, unit_rows=True)` is that of `LightGCN++
    <https://doi.org/10.1145/3640457.3688176>`_. Its views make a pass each.

    Args:
        target_exponent (float, optional): :math:`\alpha`. (default: :obj:`0.5`)
        source_exponent (float, optional): :math:`\beta`. (default: :obj:`0.5`)
        unit_rows (bool, optional): Whether each layer first scales its input's rows to
            unit length. (default: :obj:`False`)
    """

    mixes_columns, fixed_shapes = False, True

    def __init__(
        self,
        target_exponent: float = 0.5,
        source_exponent: float = 0.5,
        unit_rows: bool = False,
    ) -> None:
        super().__init__()
        self.target_exponent = check.finite('target_exponent', target_exponent)
        self.source_exponent = check.finite('source_exponent', source_exponent)
        self.unit_rows = check.flag('unit_rows', unit_rows)
        self.exponents = self.target_exponent, self.source_exponent

    def propagate(
        self, adjs: list[ops.CSR], x: Tensor, rows: Tensor | None, noises: list[float]
    ) -> list[Tensor]:
        own = self._ranks.part(self.embedding_dim)
        others = own.start, self.embedding_dim - own.stop
        if not self.unit_rows:
            return ops.propagate(adjs, x, rows=rows, noise=noises, other_columns=others)
        views, first = [], self._input(x)
        for noise in noises:
            h, layers = x, [x if rows is None else x.index_select(0, rows)]
            for depth, adj in enumerate(adjs, start=1):
                source = first if depth == 1 else self._input(h)
                if depth == len(adjs):
                    layers.append(
                        ops.propagate(
                            [adj], source, rows=rows, noise=noise, other_columns=others
                        )[1]
                    )
                    break
                h = ops.spmm(adj, source)
                if noise:
                    h = perturb_columns(h, noise, others)
                layers.append(h if rows is None else h.index_select(0, rows))
            views.append(layers)
        return [
            torch.stack(x) if x[1:] else x[0].unsqueeze(0)
            for x in zip(*views, strict=True)
        ]

    def messages(self, table: Tensor) -> Tensor:
        r"""Returns what each node sends, as a mean over the layers. Their sum over a
        node's :math:`n` neighbours, times :math:`n^{-\alpha}`, is its :meth:`readout`
        from layer 1 on. On weighted edges, the sum and :math:`n` are weighted."""
        x = self._input(self._checked(table))
        total = x.clone()
        for _ in range(self.num_layers - 1):
            x = self._input(self._layer(x))
            total += x
        scale = degree_power(self._bound().degree().to(x), -self.source_exponent)
        return total.mul_(scale.unsqueeze(1) / self.num_layers)

    def check_mode(self, mode: str) -> None:
        r"""Refuses no way of sharing."""

    def _mean(self, x: Tensor, first: int, last: int) -> Tensor:
        """It holds a few tables at a time, for any depth."""
        count = last + 1 - first
        if last and not self.unit_rows:
            if not isinstance(self._bound(), ShardedGraph):
                return layer_mean(self._plain(x.device), x, first, last)
            out = x  # The same by Horner's rule, with the ranks' exchanges in between.
            for layer in reversed(range(last)):
                out = self._layer(out)
                out = out.add_(x) if layer >= first else out
            return out.div_(count)
        out = x / count if first == 0 else torch.zeros_like(x)
        for layer in range(1, last + 1):
            x = self._layer(self._input(x))
            if layer >= first:
                out.add_(x, alpha=1 / count)
        return out

    def _layer(self, x: Tensor) -> Tensor:
        return self._bound().layer(x, self.exponents)

    def _input(self, x: Tensor) -> Tensor:
        return unit_rows(x, self._ranks) if self.unit_rows else x
