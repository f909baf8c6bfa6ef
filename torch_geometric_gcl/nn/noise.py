import torch
from torch import Tensor

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check


class EmbeddingNoise(torch.nn.Module):
    r"""The augmentation of `SimGCL <https://arxiv.org/abs/2112.08679>`_, in
    training mode only: adds to each embedding a random vector of fixed length
    in its own orthant (see :func:`~torch_geometric_gcl.ops.perturb`).

    Args:
        noise (float, optional): The length. (default: :obj:`0.1`)

    Shapes:
        - **input:** :math:`(*, F)`
        - **output:** :math:`(*, F)`
    """

    def __init__(self, noise: float = 0.1) -> None:
        super().__init__()
        self.noise = check.non_negative('noise', noise)

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        return ops.perturb(x.reshape(-1, x.size(-1)), self.noise).view(x.shape)

    def extra_repr(self) -> str:
        return f'noise={self.noise}'
