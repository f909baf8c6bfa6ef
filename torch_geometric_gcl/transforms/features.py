import torch
from torch import Tensor

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data.containers import Graph, NodeType
from torch_geometric_gcl.transforms.base import RandomTransform
from torch_geometric_gcl.transforms.stores import (
    feature_stores,
    node_groups,
)


class FeatureTransform(RandomTransform):
    """Replaces one attribute of the nodes by `_change` of it, and leaves the edges in
    whatever form they have."""

    def __init__(
        self, attr: str, node_type: str | None, generator: torch.Generator | None
    ) -> None:
        super().__init__(generator)
        self.attr = attr
        self.node_type = node_type

    def forward(self, data: Graph) -> Graph:
        for name, store in feature_stores(data, self.attr, self.node_type).items():
            store[self.attr] = self._change(store[self.attr], data, name)
        return data

    def _change(self, x: Tensor, data: Graph, node_type: NodeType) -> Tensor:
        raise NotImplementedError


class FeatureNoise(FeatureTransform):
    r"""Adds Gaussian noise to node features, as `SimCLR
    <https://arxiv.org/abs/2002.05709>`_ does to images:
    :math:`x' = x + \sigma \xi` with :math:`\xi \sim \mathcal{N}(0, 1)`. For the
    noise of SimGCL, see :class:`~torch_geometric_gcl.nn.EmbeddingNoise`.

    Args:
        std (float, optional): :math:`\sigma`. (default: :obj:`0.1`)
        attr (str, optional): The attribute. (default: :obj:`"x"`)
        node_type (str, optional): The one type to change.
            (default: all that have the attribute)
        generator (torch.Generator, optional): The source of randomness.
            (default: :obj:`None`)
    """

    def __init__(
        self,
        std: float = 0.1,
        *,
        attr: str = 'x',
        node_type: str | None = None,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__(attr, node_type, generator)
        self.std = check.non_negative('std', std)

    def _change(self, x: Tensor, data: Graph, node_type: NodeType) -> Tensor:
        check.tensor(self.attr, x, 'float', x.shape)
        noise = self.draw(torch.randn, x.shape, dtype=x.dtype, device=x.device)
        return x.add(noise, alpha=self.std)


class FeatureShuffle(FeatureTransform):
    r"""Shuffles the features among the nodes and keeps the edges, the corruption of
    `Deep Graph Infomax <https://arxiv.org/abs/1809.10341>`_. A row stays within its
    graph of a batch, and within its :obj:`node_type`.

    The result is a negative, and no view of the same nodes. Give it to
    :class:`~torch_geometric_gcl.nn.GraphContrast` as the :obj:`corruption`.

    Args:
        attr (str, optional): The attribute. (default: :obj:`"x"`)
        node_type (str, optional): The one type to change.
            (default: all that have the attribute)
        generator (torch.Generator, optional): The source of randomness.
            (default: :obj:`None`)
    """

    def __init__(
        self,
        *,
        attr: str = 'x',
        node_type: str | None = None,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__(attr, node_type, generator)

    def _change(self, x: Tensor, data: Graph, node_type: NodeType) -> Tensor:
        group = node_groups(data, node_type, len(x), x.device)
        drawn = self.draw(torch.randperm, len(x), device=x.device)
        source = torch.empty_like(drawn)
        source[group.argsort(stable=True)] = drawn[group[drawn].argsort(stable=True)]
        return x.index_select(0, source)
