"""The two learned augmentations of AdaGCL. Each reweighs a square `ops.CSR`."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Linear, ModuleList, ReLU, Sequential
from torch_geometric.nn.inits import reset

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.ops.csr import check_csr

GATE_CEILING = 1.05


def _check_graph(adj: ops.CSR, name: str, x: Tensor) -> None:
    check_csr('adj', adj)
    if adj.shape[0] != adj.shape[1]:
        raise InputError(f"'adj' must be square (got {adj})")
    check.tensor(name, x, 'float', (adj.shape[0], None), adj.device)


class VariationalViewGenerator(torch.nn.Module):
    r"""The generative view of `AdaGCL <https://arxiv.org/abs/2305.10837>`_: a
    variational auto-encoder that keeps the edges it believes in.

    .. math::
        \mathbf{z}_a \sim \mathcal{N}(f_\mu(\mathbf{x}_a),
        \mathrm{softplus}(f_s(\mathbf{x}_a))^2), \qquad
        p_{ab} = \sigma(g(\mathrm{ReLU}(\mathbf{z}_a \odot \mathbf{z}_b)))

    Train it with a loss on :meth:`decode`, plus :meth:`kl_loss`.

    .. code-block:: python

        view = generator(adj, *generator.encode(x))

    Args:
        channels (int): The width of the features and of the perceptrons.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()

        def perceptron(outputs: int) -> Sequential:
            hidden = Linear(check.count('channels', channels), channels)
            return Sequential(hidden, ReLU(inplace=True), Linear(channels, outputs))

        self.heads = ModuleList([perceptron(channels), perceptron(channels)])
        self.decoder = perceptron(1)

    def reset_parameters(self) -> None:
        r"""Draws the learnable parameters again."""
        reset(self.heads)
        reset(self.decoder)

    def encode(self, x: Tensor) -> tuple[Tensor, Tensor]:
        r"""Returns the mean and the deviation of each :math:`\mathbf{z}`, from
        node features :math:`(N, F)`."""
        return self.heads[0](x), F.softplus(self.heads[1](x))

    def sample(self, mean: Tensor, std: Tensor, rows: Tensor | None = None) -> Tensor:
        r"""Draws :math:`\mathbf{z}` for all nodes, or for :obj:`rows`, in which
        a repeated node has one draw."""
        parts = [mean, std, torch.randn_like(std)]
        if rows is not None:
            parts = [x.index_select(0, rows) for x in parts]
        return parts[0] + parts[1] * parts[2]

    def decode(self, a: Tensor, b: Tensor) -> Tensor:
        r"""Returns the logit of :math:`p` for each pair of rows."""
        return self.decoder((a * b).relu_()).squeeze(-1)

    def kl_loss(self, mean: Tensor, std: Tensor) -> Tensor:
        r"""Returns the mean divergence of a node from the standard normal."""
        squares = mean.square().sum() + std.square().sum() - mean.numel()
        return (squares / 2 - std.clamp(min=1e-30).log().sum()) / len(mean)

    @torch.no_grad()
    def forward(self, adj: ops.CSR, mean: Tensor, std: Tensor) -> ops.CSR:
        r"""Draws a view, without gradient. Entries with :math:`p < 0.5` get
        weight 0, and the others are divided by the share that is kept."""
        _check_graph(adj, 'mean', mean)
        z = self.sample(mean, std)
        step = 2**17 if check.on_host(z) else 2**26  # Floats: a CPU's cache.
        kept = torch.cat(
            [
                self.decode(z.index_select(0, row), z.index_select(0, col)) >= 0
                for row, col in adj.index.split(max(step // z.size(1), 1), dim=1)
            ]
        )
        return adj.with_weight(
            adj.weight * kept * (len(kept) / kept.sum().clamp(min=1))
        )


class DenoisingViewGenerator(torch.nn.Module):
    r"""The denoising view of `AdaGCL <https://arxiv.org/abs/2305.10837>`_. Each
    layer scores an entry from the receiving node :math:`a` and the sending node
    :math:`b`, and gates it with a `hard concrete
    <https://arxiv.org/abs/1712.01312>`_ variable:

    .. math::
        \alpha_{ab} &= \mathbf{v}^{\top} [\mathrm{ReLU}(P \mathbf{x}_a) \,\|\,
        \mathrm{ReLU}(Q \mathbf{x}_b)] + c

        g_{ab} &= \mathrm{clip}(\sigma(\alpha_{ab}) (1.05 - \gamma) + \gamma, 0, 1)

    The gates replace the weights of the graph, and are normalised with their
    own row sums :math:`r`, by :math:`\min(r^{-1/2}, 10)` on either side. Train it
    through :meth:`sample`.

    Args:
        channels (int): The width of the features.
        num_layers (int, optional): The number of layers. (default: :obj:`2`)
        gate_floor (float, optional): :math:`\gamma`, below 0.
            (default: :obj:`-0.45`)
    """

    def __init__(
        self, channels: int, num_layers: int = 2, gate_floor: float = -0.45
    ) -> None:
        super().__init__()
        if not isinstance(gate_floor, int | float) or not -math.inf < gate_floor < 0:
            raise InputError(f"'gate_floor' must be below 0 (got {gate_floor!r})")
        self.gate_floor = gate_floor
        check.count('channels', channels)
        self.scorers = ModuleList(
            Scorer(channels) for _ in range(check.count('num_layers', num_layers))
        )

    def reset_parameters(self) -> None:
        r"""Draws the learnable parameters again."""
        reset(self.scorers)

    @torch.no_grad()
    def forward(self, adj: ops.CSR, x: Tensor) -> list[ops.CSR]:
        r"""Returns the gated matrix of each layer, without chance or gradient,
        for node features :math:`(N, F)`."""
        _check_graph(adj, 'x', x)
        index = adj.index
        matrices: list[ops.CSR] = []
        for scorer in self.scorers:
            x = ops.spmm(matrices[-1], x) if matrices else x
            matrices.append(self._gated(adj, index, scorer(x, index), 0.0))
        return matrices

    def sample(
        self, adj: ops.CSR, x: Tensor, softness: float
    ) -> tuple[list[Tensor], Tensor]:
        r"""Propagates :obj:`x` through random gates, with gradient. Their logits
        are :math:`(\alpha + \xi) / \beta`, for logistic noise :math:`\xi` and the
        :obj:`softness` :math:`\beta`.

        Returns the layers, :obj:`x` first, and the expected share of open gates
        summed over the layers: the penalty that makes the view sparse."""
        _check_graph(adj, 'x', x)
        shift = check.positive('softness', softness) * math.log(
            -self.gate_floor / GATE_CEILING
        )
        index, layers, shares = adj.index, [x], []
        for scorer in self.scorers:
            score = scorer(layers[-1], index)
            logit = (score + torch.rand_like(score).logit(1e-7)) / softness
            layers.append(ops.spmm(self._gated(adj, index, logit, 1e-6), layers[-1]))
            shares.append((score - shift).sigmoid().mean())
        return layers, torch.stack(shares).sum()

    def _gated(
        self, adj: ops.CSR, index: Tensor, logit: Tensor, floor: float
    ) -> ops.CSR:
        stretch = GATE_CEILING - self.gate_floor
        gate = (logit.sigmoid() * stretch + self.gate_floor).clamp(0, 1)
        factor = (ops.scatter(adj, gate) + floor).clamp(min=0.01).rsqrt()
        row, col = (factor.index_select(0, side) for side in index)
        return adj.with_weight(gate * row * col)


class Scorer(torch.nn.Module):
    """The score is a sum of a part from each end, so nodes do the dense work."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.hidden = Linear(channels, 2 * channels)  # P above Q.
        self.out = Linear(2 * channels, 1)

    def forward(self, x: Tensor, index: Tensor) -> Tensor:
        halves = torch.block_diag(*self.out.weight.chunk(2, dim=1))
        receiver, sender = (halves @ self.hidden(x).relu_().T).float().unbind()
        return (receiver + self.out.bias).index_select(
            0, index[0]
        ) + sender.index_select(0, index[1])
