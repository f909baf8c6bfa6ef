import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Batch, HeteroData

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.containers import Graph
from torch_geometric_gcl.data.degrees import normalized_weight
from torch_geometric_gcl.ops.nearest import nearest_rows
from torch_geometric_gcl.transforms.base import ViewTransform
from torch_geometric_gcl.transforms.blocks import stacks_of
from torch_geometric_gcl.transforms.stores import feature_stores, replace_edges


class SimilarityGraph(ViewTransform):
    r"""The k-nearest-neighbour graph of `MCCLK
    <https://arxiv.org/abs/2204.08807>`_ and `LATTICE
    <https://arxiv.org/abs/2104.09036>`_, without the matrix of all similarities.

    Each node receives an edge from the :obj:`k` nodes of its type whose features
    have the largest cosine :math:`S_{ij}`, itself among them. With :math:`D` the
    sums of what is kept, the :obj:`edge_weight` is :math:`S_{ij} / \sqrt{D_i
    D_j}`, or 0 where a sum is not positive. A
    :class:`~torch_geometric.data.HeteroData` gets the relation
    :obj:`(node_type, "similar", node_type)`; a :class:`~torch_geometric.data.Data`
    has its edges replaced.

    Args:
        k (int, optional): The neighbours of each node; all, if there are fewer.
            (default: :obj:`10`)
        attr (str, optional): The attribute. (default: :obj:`"x"`)
        node_type (str, optional): The one type to connect.
            (default: all that have the attribute)
    """

    dense_limit, adds = 1024, ('edge_weight',)

    def __init__(
        self, k: int = 10, *, attr: str = 'x', node_type: str | None = None
    ) -> None:
        self.k = check.count('k', k)
        self.attr = attr
        self.node_type = node_type

    def _view(self, data: Graph) -> Graph:
        for name, store in feature_stores(data, self.attr, self.node_type).items():
            x = store[self.attr].detach()
            check.tensor(self.attr, x, 'float', (None, None))
            if not x.isfinite().all():
                raise InputError(f"'{self.attr}' must be finite")
            if isinstance(data, Batch):
                index, cosine = self._within_graphs(x, store.batch)
            else:
                index, cosine = self._among_all(x)
            edges = (
                data[name, 'similar', name]
                if isinstance(data, HeteroData)
                else data.stores[0]
            )
            replace_edges(data, edges, index, similarity_weight(index, cosine, len(x)))
        return data

    def _among_all(self, x: Tensor) -> tuple[Tensor, Tensor]:
        k = max(min(self.k, len(x)), 1)
        cosine, source = map(torch.flatten, nearest_rows(x, k, with_itself=True))
        target = torch.arange(len(source), device=x.device) // k
        return torch.stack([source, target]), cosine

    def _within_graphs(self, x: Tensor, graph: Tensor) -> tuple[Tensor, Tensor]:
        unit = F.normalize(x.to(torch.promote_types(x.dtype, torch.float32)))
        found = [(graph.new_empty(2, 0), unit.new_empty(0))]
        for stack in stacks_of(graph):
            rows = unit[stack.nodes]
            found.append(stack.best(rows @ rows.mT, self.k))
        entries, cosines = zip(*found, strict=True)
        return torch.cat(entries, 1).flip(0), torch.cat(cosines)


def similarity_weight(edge_index: Tensor, cosine: Tensor, size: int) -> Tensor:
    return normalized_weight(edge_index.flip(0), cosine, (size, size), bipartite=False)
