import torch
from torch import Tensor

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.transforms.base import RandomTransform
from torch_geometric_gcl.transforms.stores import Graph, feature_stores


class FeatureTransform(RandomTransform):
    """Replaces one attribute of the nodes by `_change` of it."""

    def __init__(
        self, attr: str, node_type: str | None, generator: torch.Generator | None
    ) -> None:
        super().__init__(generator)
        self.attr = attr
        self.node_type = node_type

    def forward(self, data: Graph) -> Graph:
        for store in feature_stores(data, self.attr, self.node_type).values():
            store[self.attr] = self._change(store[self.attr])
        return data

    def _change(self, x: Tensor) -> Tensor:
        raise NotImplementedError


class FeatureMasking(FeatureTransform):
    r"""Masks node features with probability :obj:`p`, as in `GRACE
    <https://arxiv.org/abs/2006.04131>`_. The rest is not rescaled.

    Args:
        p (float, optional): The probability of masking. (default: :obj:`0.1`)
        mode (str, optional): What is drawn: :obj:`"col"` for whole features,
            :obj:`"row"` for whole nodes, :obj:`"all"` for single entries.
            (default: :obj:`"col"`)
        fill_value (float, optional): The masked value. (default: :obj:`0`)
        attr (str, optional): The attribute. (default: :obj:`"x"`)
        node_type (str, optional): The one type to change.
            (default: all that have the attribute)
        generator (torch.Generator, optional): The source of randomness.
            (default: :obj:`None`)
    """

    def __init__(
        self,
        p: float = 0.1,
        mode: str = 'col',
        *,
        fill_value: float = 0,
        attr: str = 'x',
        node_type: str | None = None,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__(attr, node_type, generator)
        self.p = check.rate('p', p)
        self.mode = check.choice('mode', mode, ('col', 'row', 'all'))
        self.fill_value = fill_value

    def _change(self, x: Tensor) -> Tensor:
        shape = {
            'col': (1, *x.shape[1:]),
            'row': (len(x), *[1] * (x.dim() - 1)),
            'all': x.shape,
        }[self.mode]
        masked = self.draw(torch.rand, shape, device=x.device) < self.p
        return x.masked_fill(masked, self.fill_value)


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

    def _change(self, x: Tensor) -> Tensor:
        check.tensor(self.attr, x, 'float', x.shape)
        noise = self.draw(torch.randn, x.shape, dtype=x.dtype, device=x.device)
        return x.add(noise, alpha=self.std)
