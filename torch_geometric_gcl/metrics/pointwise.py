"""Measures of a score for each (user, item) row."""

import torch
from torch import Tensor

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError


def _checked(prediction: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    check.tensor('prediction', prediction, 'float', (None,))
    check.tensor('target', target.float(), 'float', prediction.shape)
    return prediction.detach().cpu().double(), target.cpu().double()


def rating_metrics(prediction: Tensor, target: Tensor) -> dict[str, float]:
    r"""Returns the mean squared error :obj:`"mse"`, its root :obj:`"rmse"` and
    the mean absolute error :obj:`"mae"`.

    Args:
        prediction (torch.Tensor): The predicted ratings :math:`(N)`.
        target (torch.Tensor): The true ratings :math:`(N)`.
    """
    error = torch.sub(*_checked(prediction, target))
    mse = float(error.square().mean())
    return {'mse': mse, 'rmse': mse**0.5, 'mae': float(error.abs().mean())}


def click_metrics(prediction: Tensor, target: Tensor) -> dict[str, float]:
    r"""Returns, over all rows at once, :obj:`"auc"`, the chance that a click
    outscores a row without one (a tie counts half), and :obj:`"f1"`, for
    predicting a click where :math:`\sigma(\text{logit}) \ge 0.5`.

    Args:
        prediction (torch.Tensor): The logits :math:`(N)`.
        target (torch.Tensor): The labels :math:`(N)`, both 0 and 1.
    """
    logit, label = _checked(prediction, target)
    if label.unique().tolist() != [0, 1]:
        raise InputError("'target' must hold both labels, 0 and 1, and no other")
    clicks, others = logit[label == 1], logit[label == 0].sort().values
    beaten = sum(
        torch.searchsorted(others, clicks, right=ties).sum() for ties in (False, True)
    )
    return {
        'auc': float(beaten) / (2 * len(clicks) * len(others)),
        'f1': 2 * int((clicks >= 0).sum()) / (int((logit >= 0).sum()) + len(clicks)),
    }
