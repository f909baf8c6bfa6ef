"""Contrast with keys that are kept from earlier batches."""

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.nn.losses import row_weights, weighted_mean


class KeyMemory(torch.nn.Module):
    """Holds unit `keys`, each of a node. A subclass says which are drawn and kept."""

    keys: Tensor
    needs_keys = False

    def __init__(self, size: int, channels: int, temperature: float) -> None:
        super().__init__()
        self.channels = channels
        self.temperature = check.positive('temperature', temperature)
        self.register_buffer(
            'keys', F.normalize(torch.randn(size, check.count('channels', channels)))
        )

    def forward(
        self, query: Tensor, key: Tensor, node: Tensor, *, weight: Tensor | None = None
    ) -> Tensor:
        check.tensor('query', query, 'float', (None, self.keys.size(1)))
        check.tensor('key', key, 'float', query.shape)
        check.tensor('node', node, 'index', (len(query),), query.device)
        query, key = F.normalize(query), F.normalize(key)
        slot, owner = self._draw(node)
        barred = (owner == node.unsqueeze(1)) | (owner < 0)
        negative = (query @ self.keys[slot].T).masked_fill(barred, -torch.inf)
        logits = torch.cat([(query * key).sum(1, keepdim=True), negative], dim=1)
        if self.training:
            self._keep(key.detach().to(self.keys.dtype), node.long())
        terms = -(logits / self.temperature).log_softmax(1)[:, 0]
        return weighted_mean(terms, row_weights(query, None, weight))

    def _draw(self, node: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the slots of the negatives, and the node of each, or -1 if empty."""
        raise NotImplementedError

    def _keep(self, key: Tensor, node: Tensor) -> None:
        raise NotImplementedError


class MemoryBank(KeyMemory):
    r"""The contrast from `"Unsupervised Feature Learning via Non-Parametric
    Instance Discrimination" <https://arxiv.org/abs/1805.01978>`_. Each node has a
    unit vector :math:`\mathbf{m}`, random at first. A batch draws some of them as
    negatives, and an anchor skips its own. The loss is the mean of

    .. math::
        -\ln \frac{e^{\cos(\mathbf{q}, \mathbf{k}) / \tau}}{e^{\cos(\mathbf{q},
        \mathbf{k}) / \tau} + \sum_{\mathbf{m}} e^{\cos(\mathbf{q}, \mathbf{m}) / \tau}}

    In training mode, each node's vector then moves half way to its key.

    Args:
        num_nodes (int): The number of nodes.
        channels (int): The width.
        num_keys (int, optional): How many to draw, at most all.
            (default: :obj:`4096`)
        temperature (float, optional): :math:`\tau`. (default: :obj:`0.07`)

    Shapes:
        - **input:** query :math:`(B, F)`, key :math:`(B, F)`, and the node of each
          row :math:`(B)`, where rows of one node must have one key; :obj:`weight` as in
          :class:`Contrast` *(optional)*
        - **output:** a scalar
    """

    def __init__(
        self,
        num_nodes: int,
        channels: int,
        num_keys: int = 4096,
        temperature: float = 0.07,
    ) -> None:
        super().__init__(check.count('num_nodes', num_nodes), channels, temperature)
        self.num_nodes, self.num_keys = num_nodes, check.count('num_keys', num_keys)

    def _draw(self, node: Tensor) -> tuple[Tensor, Tensor]:
        check.in_range('node', node, len(self.keys))
        slot = torch.randperm(len(self.keys), device=node.device)[: self.num_keys]
        return slot, slot

    def _keep(self, key: Tensor, node: Tensor) -> None:
        self.keys[node] = F.normalize(self.keys[node] + key)


class KeyQueue(KeyMemory):
    r"""The contrast from `"Momentum Contrast for Unsupervised Visual
    Representation Learning" <https://arxiv.org/abs/1911.05722>`_: the loss of
    :class:`MemoryBank`, against the latest keys of other nodes. In training mode,
    a batch's keys then replace the oldest.

    Args:
        channels (int): The width.
        num_keys (int, optional): The length of the queue.
            (default: :obj:`4096`)
        temperature (float, optional): :math:`\tau`. (default: :obj:`0.07`)

    Shapes:
        - **input:** query :math:`(B, F)`, key :math:`(B, F)`, and the node of each
          row :math:`(B)`; :obj:`weight` as in :class:`Contrast` *(optional)*
        - **output:** a scalar
    """

    owner: Tensor

    def __init__(
        self, channels: int, num_keys: int = 4096, temperature: float = 0.07
    ) -> None:
        super().__init__(check.count('num_keys', num_keys), channels, temperature)
        self.register_buffer('owner', torch.full((num_keys,), -1))
        self.num_keys = num_keys

    def on_warm_start(self, same_graph: bool) -> None:
        r"""Empties the queue, whose nodes may have been numbered otherwise."""
        self.owner.fill_(-1)

    def _draw(self, node: Tensor) -> tuple[Tensor, Tensor]:
        return torch.arange(len(self.owner), device=node.device), self.owner

    def _keep(self, key: Tensor, node: Tensor) -> None:
        for kept, new in ((self.keys, key), (self.owner, node)):
            kept.copy_(torch.cat([kept, new])[-len(kept) :])
