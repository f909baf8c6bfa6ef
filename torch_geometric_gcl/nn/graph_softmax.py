from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.shares import Route
from torch_geometric_gcl.data.degrees import degree_power
from torch_geometric_gcl.nn.sort_cache import sorted_matrix
from torch_geometric_gcl.nn.unit_rows import UnitRows
from torch_geometric_gcl.ops.backends.buffers import as_type, new_empty
from torch_geometric_gcl.ops.backends.reference import Groups
from torch_geometric_gcl.ops.dispatch import common_dtype, sum_dtype
from torch_geometric_gcl.ops.groups import gradient_dtype, logsumexp_and_gradients
from torch_geometric_gcl.ops.sharded import ShardedMatrix


class GraphSoftmaxLoss(torch.nn.Module):
    r"""A softmax contrast between the sources and the targets of all edges of a
    relation at once. It is the sampled softmax of `"On the Effectiveness of Sampled
    Softmax Loss for Item Recommendation" <https://arxiv.org/abs/2201.02327>`_, in a
    form whose cost is linear in the graph. With rows :math:`\mathbf{u}_s` and
    :math:`\mathbf{v}_t` at unit length, edge weights :math:`r_{st}` and weighted
    degrees :math:`d`:

    .. math::
        \mathcal{L} = \sum_s w_s \Big( -\sum_t \frac{r_{st}}{d_s}
        \frac{\mathbf{u}_s^{\top} \mathbf{v}_t}{\tau} + c \ln \sum_{t \in G(s)}
        d_t^{\,\beta} \exp \frac{\mathbf{u}_s^{\top} \mathbf{v}_t}{\tau} \Big), \qquad
        w_s = \frac{d_s^{\,\alpha}}{\sum_{s'} d_{s'}^{\,\alpha}}

    The first term is one sparse product. For the second, each call deals the sources
    and the targets into random groups :math:`G`. A node without an edge takes no part.
    Every step learns from every edge, so a few dozen steps are a whole training.

    .. code-block:: python

        x = encoder(data.x_dict, data.edge_index_dict)
        loss = criterion(x['user'], x['item'], data['user', 'item'].edge_index)

    Args:
        temperature (float, optional): :math:`\tau`. (default: :obj:`0.2`)
        repulsion (float, optional): :math:`c`. (default: :obj:`1.0`)
        source_exponent (float, optional): :math:`\alpha`. At 0 all sources count alike,
            and at 1 all edges do. (default: :obj:`0.6`)
        target_exponent (float, optional): :math:`\beta`, the part of a target's
            popularity that its vector need not learn. (default: :obj:`0.6`)
        group_size (int, optional): The least number of targets in a group, which also
            has at least a quarter as many sources. A smaller graph is one group, and
            its loss is exact. (default: :obj:`1024`)

    Shapes:
        - **input:** source :math:`(S, F)`, target :math:`(T, F)`, edge_index
          :math:`(2, |\mathcal{E}|)` or a :class:`~torch_geometric_gcl.ops.CSR`
          :math:`(S, T)`, edge_weight :math:`(|\mathcal{E}|)`
        - **output:** a scalar
    """

    def __init__(
        self,
        temperature: float = 0.2,
        *,
        repulsion: float = 1.0,
        source_exponent: float = 0.6,
        target_exponent: float = 0.6,
        group_size: int = 1024,
    ) -> None:
        super().__init__()
        self.temperature = check.positive('temperature', temperature)
        self.repulsion = check.non_negative('repulsion', repulsion)
        self.source_exponent = check.finite('source_exponent', source_exponent)
        self.target_exponent = check.finite('target_exponent', target_exponent)
        self.group_size = check.count('group_size', group_size)

    def forward(
        self,
        source: Tensor,
        target: Tensor,
        edge_index: Tensor | ops.CSR,
        edge_weight: Tensor | None = None,
    ) -> Tensor:
        check.tensor('source', source, 'float', (None, None))
        check.tensor('target', target, 'float', (None, source.size(1)), source.device)
        adj = _matrix(edge_index, edge_weight, (len(source), len(target)))
        return self._sharded(source, target, ShardedMatrix.whole(adj))

    def _sharded(self, source: Tensor, target: Tensor, adj: ShardedMatrix) -> Tensor:
        """Returns this rank's part of the loss, from its own sources and targets. They
        get the gradient of the whole. All ranks must draw the same random numbers."""
        own, theirs = adj.sums(torch.promote_types(sum_dtype(source), target.dtype))
        sources, targets = adj.rows.gathered(own), adj.cols.gathered(theirs)
        weight = F.normalize(degree_power(sources, self.source_exponent), p=1, dim=0)

        count = max(min(4 * len(sources), len(targets)) // self.group_size, 1)
        groups = Groups(
            _dealt(sources > 0, count),
            _dealt(targets > 0, count),
            self.repulsion * weight,
            self.target_exponent * targets.where(targets > 0, 1).log(),
            self.temperature,
        )
        pull = adj.rows.of(weight) * degree_power(own, -1) / self.temperature
        return _Softmax.apply(source, target, adj, pull, groups)

    def extra_repr(self) -> str:
        return f'temperature={self.temperature}'


def _matrix(
    graph: Tensor | ops.CSR, weight: Tensor | None, size: tuple[int, int]
) -> ops.CSR:
    if not isinstance(graph, ops.CSR):
        check.tensor('edge_index', graph, 'index', (2, None))
        graph = sorted_matrix([graph], graph, size, 'by source')
    if graph.shape != size:
        raise InputError(f"'edge_index' must have the size {size} (got {graph})")
    if weight is not None:
        check.tensor('edge_weight', weight, 'float', (graph.num_edges,), graph.device)
        check.holds((weight >= 0).all(), "'edge_weight' must be at least 0")
        graph = graph.with_weight(weight)
    if graph._learned is not None:
        raise InputError("'edge_weight' gets no gradient: detach it")
    return graph


def _dealt(is_dealt: Tensor, count: int) -> Tensor:
    """Deals the marked nodes into `count` groups at random, and pads them with -1. The
    others come last, so the groups are even, and their shape follows from the sizes."""
    order = torch.randperm(len(is_dealt), device=is_dealt.device)
    order = order[is_dealt[order].logical_not().argsort(stable=True)]
    order = order.where(is_dealt[order], -1)
    return F.pad(order, (0, -len(order) % count), value=-1).view(-1, count).T


def _normaliser(
    source: Tensor, target: Tensor, groups: Groups, adj: ShardedMatrix
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the second term and both of its gradients. Each rank takes some of the
    groups, and is sent their rows."""
    if adj.ranks.size == 1:
        return logsumexp_and_gradients(source, target, groups)
    source_groups, target_groups, weight, bias, temperature = groups
    sources, targets = Route(adj.rows, source_groups), Route(adj.cols, target_groups)
    own = Groups(
        sources.groups,
        targets.groups,
        weight[sources.rows],
        None if bias is None else bias[targets.rows],
        temperature,
    )
    push, source_grad, target_grad = logsumexp_and_gradients(
        sources.there(source), targets.there(target), own
    )
    return push, sources.back(source_grad), targets.back(target_grad)


class _Softmax(torch.autograd.Function):
    """Takes the gradients along with the loss, and keeps nothing else."""

    @staticmethod
    def forward(
        ctx: Any,
        source: Tensor,
        target: Tensor,
        adj: ShardedMatrix,
        pull: Tensor,
        groups: Groups,
    ) -> Tensor:
        stored = gradient_dtype(common_dtype(source[:0], target[:0])[0])
        u, v = (UnitRows(as_type(x, stored)) for x in (source, target))
        push, u_grad, v_grad = _normaliser(u.rows, v.rows, groups, adj)
        loss = push - u.pull_back(u_grad, adj.times(v.rows), pull.unsqueeze(1))
        v.pull_back(v_grad, adj.transposed_times(u.rows))
        ctx.save_for_backward(u_grad, v_grad)
        return loss

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple:
        grads = (
            torch.mul(x, grad, out=new_empty(x.shape, x)) for x in ctx.saved_tensors
        )
        return *grads, None, None, None
