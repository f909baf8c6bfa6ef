import torch
from torch import Tensor

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError


def paired_test(x: Tensor, y: Tensor, num_draws: int = 9999, seed: int = 0) -> float:
    r"""Returns the two-sided p-value of Fisher's randomisation test, as `Smucker et
    al. <https://doi.org/10.1145/1321440.1321528>`_ advise for retrieval: how often
    the mean of :math:`x - y` is as far from 0 when its signs are drawn at random.
    The observed signs count as one more draw.

    Args:
        x (torch.Tensor): One model's score for each user.
        y (torch.Tensor): Another's, for the same users.
        num_draws (int, optional): The number of draws. (default: :obj:`9999`)
        seed (int, optional): Their seed. (default: :obj:`0`)

    Shapes:
        - **input:** x :math:`(U)`, y :math:`(U)`
    """
    check.tensor('x', x, 'float', (None,))
    check.tensor('y', y, 'float', x.shape)
    gap = x.cpu().double() - y.cpu().double()
    if not gap.isfinite().all():
        raise InputError("'x' and 'y' must be finite")
    gap, generator = gap[gap != 0], torch.Generator().manual_seed(seed)
    observed, beyond = gap.sum().abs() - 1e-9 * gap.abs().sum(), 0
    draws = torch.arange(check.count('num_draws', num_draws))
    for block in draws.split(max(2**22 // max(len(gap), 1), 1)):
        flipped = gap.new_empty(len(block), len(gap)).random_(2, generator=generator)
        beyond += int(((gap.sum() - 2 * flipped @ gap).abs() >= observed).sum())
    return (beyond + 1) / (num_draws + 1)
