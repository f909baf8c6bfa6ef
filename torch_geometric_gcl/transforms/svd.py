import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data.containers import Graph
from torch_geometric_gcl.data.degrees import normalized_weight
from torch_geometric_gcl.data.relations import target_edge_type
from torch_geometric_gcl.ops.svd import OVERSAMPLING, truncated_svd, width_for
from torch_geometric_gcl.transforms.base import RandomTransform
from torch_geometric_gcl.transforms.blocks import stacks_of
from torch_geometric_gcl.transforms.shares import Graphs
from torch_geometric_gcl.transforms.stores import find_relations


class SVDView(RandomTransform):
    r"""The low-rank view of `LightGCL <https://arxiv.org/abs/2302.08191>`_, by
    `randomised SVD <https://arxiv.org/abs/0909.4061>`_ of a relation's matrix:

    .. math::
        \mathbf{D}_s^{-1/2} \mathbf{R} \mathbf{D}_t^{-1/2} \approx
        (\mathbf{P} \boldsymbol{\Sigma}) \, \mathbf{Q}^{\top}

    The view would be dense, so it is never formed. The source nodes get
    :math:`\mathbf{P} \boldsymbol{\Sigma}` as :obj:`svd_source`, and the target
    nodes :math:`\mathbf{Q}` as :obj:`svd_target`. The messages to the targets
    are :obj:`svd_target @ (svd_source.T @ x)`. An :obj:`edge_weight` counts.

    Args:
        rank (int, optional): The rank :math:`q`. Columns beyond the size of the
            matrix are zero. (default: :obj:`5`)
        edge_type (Tuple[str, str, str] or str, optional): The relation.
            (default: inferred)
        normalize (bool, optional): If :obj:`False`, does not divide by the
            degrees. (default: :obj:`True`)
        num_iterations (int, optional): The number of power iterations.
            (default: :obj:`4`)
        generator (torch.Generator, optional): The source of randomness.
            (default: :obj:`None`)

    Shapes:
        - **output:** :obj:`svd_source` :math:`(|\mathcal{V_s}|, q)`,
          :obj:`svd_target` :math:`(|\mathcal{V_t}|, q)`
    """

    dense_limit = 1024

    def __init__(
        self,
        rank: int = 5,
        *,
        edge_type: EdgeType | str | None = None,
        normalize: bool = True,
        num_iterations: int = 4,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__(generator)
        self.rank = check.count('rank', rank)
        self.edge_type = edge_type
        self.normalize = check.flag('normalize', normalize)
        self.num_iterations = check.count('num_iterations', num_iterations, 0)

    def _view(self, data: Graph) -> Graph:
        edge_type, hetero = self.edge_type, isinstance(data, HeteroData)
        if hetero and edge_type is None:
            edge_type = target_edge_type(data)
        [(store, source, target, index), *_], sizes = find_relations(data, edge_type)
        size = sizes[source], sizes[target]
        weight = store.get('edge_weight', torch.ones_like(index[0])).detach().float()
        if self.normalize:
            weight = normalized_weight(index, weight, size, bipartite=True)
        graph = Graphs.of_nodes(
            data, {source: size[0], target: size[1]}, index.device
        ).of
        if graph is None:
            left, right = self._factors(ops.CSR(index, weight, size=size))
        else:
            start = len(graph) - size[1]  # The targets' place among all nodes.
            index = index + index.new_tensor([[0], [start]])
            left, right = self._factors_by_graph(index.long(), weight, graph)
            left, right = left[: size[0]], right[start:]
        (data[source] if hetero else data).svd_source = left
        (data[target] if hetero else data).svd_target = right
        return data

    def _factors(self, matrix: ops.CSR) -> tuple[Tensor, Tensor]:
        shape = matrix.shape[1], width_for(matrix.shape, self.rank)
        start = self.draw(torch.randn, *shape, device=matrix.device)
        left, sigma, right = truncated_svd(
            matrix, self.rank, self.num_iterations, start
        )
        return left * sigma, right

    def _factors_by_graph(
        self, index: Tensor, weight: Tensor, graph: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Returns both factors of a square matrix, whose blocks are the graphs."""
        left, right = weight.new_zeros(2, len(graph), self.rank)
        for stack in stacks_of(graph):
            matrix = stack.dense(index, weight, len(graph))
            shape = *stack.nodes.shape, min(self.rank + OVERSAMPLING, matrix.size(1))
            basis = self.draw(torch.randn, shape, device=matrix.device)
            for _ in range(self.num_iterations + 1):
                basis = torch.linalg.qr(matrix.mT @ (matrix @ basis)).Q
            _, sigma, turn = torch.linalg.svd(matrix @ basis, full_matrices=False)
            is_real = sigma > 1e-5 * sigma[:, :1]
            basis = (basis @ turn.mT * is_real.unsqueeze(1))[..., : self.rank]
            basis = F.pad(basis, (0, self.rank - basis.size(2)))
            nodes = stack.nodes[stack.is_node]
            left[nodes], right[nodes] = (
                x[stack.is_node] for x in (matrix @ basis, basis)
            )
        return left, right
