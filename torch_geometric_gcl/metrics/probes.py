"""How well a simple classifier does on frozen vectors."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError

PENALTIES = tuple(10.0**power for power in range(-3, 4))
FOLDS, INNER_FOLDS = 10, 5


def linear_probe(
    x: Tensor, y: Tensor, split: Sequence[Tensor] | None = None, seed: int = 0
) -> dict[str, float]:
    r"""Returns the accuracy of a logistic regression on frozen vectors, as
    :obj:`"valid"` and :obj:`"test"`. It needs the :obj:`[probe]` extra.

    The rows are scaled to unit length. Validation chooses the inverse penalty from
    :math:`10^{-3}, \dots, 10^3`, and no test label takes part in any choice. Choose
    your own settings by :obj:`"valid"` too.

    Args:
        x (torch.Tensor): The vectors.
        y (torch.Tensor): Their classes.
        split (List[torch.Tensor], optional): The masks or the indices of the training,
            validation and test rows. (default: the means over ten stratified folds,
            each of which is validated on five folds of the other nine)
        seed (int, optional): That of the folds. (default: :obj:`0`)

    Shapes:
        - **input:** x :math:`(N, F)`, y :math:`(N)`
    """
    linear = check.extra('sklearn.linear_model', 'probe').LogisticRegression
    vectors = torch.nn.functional.normalize(_checked(x))
    return _probe(lambda c: linear(C=c, max_iter=2000), vectors, y, split, seed)


def svm_probe(
    x: Tensor, y: Tensor, split: Sequence[Tensor] | None = None, seed: int = 0
) -> dict[str, float]:
    r"""Does what :func:`linear_probe` does, by a support vector machine with a Gaussian
    kernel, as `InfoGraph <https://arxiv.org/abs/1908.01000>`_ scores graphs. The
    vectors are taken as they are. Its time grows with the square of the training rows.
    """
    machine = check.extra('sklearn.svm', 'probe').SVC
    return _probe(lambda c: machine(C=c), _checked(x), y, split, seed)


def _checked(x: Tensor) -> Tensor:
    check.tensor('x', x, 'float', (None, None))
    if not x.isfinite().all():
        raise InputError("'x' must be finite")
    return x.detach().cpu().double()


def _probe(
    make: Callable[[float], Any],
    vectors: Tensor,
    classes: Tensor,
    split: Sequence[Tensor] | None,
    seed: int,
) -> dict[str, float]:
    check.tensor('y', classes, 'index', (len(vectors),))
    x, y = vectors.numpy(), classes.cpu().numpy()

    def score(penalty: float, train: np.ndarray, rows: np.ndarray) -> float:
        return float(make(penalty).fit(x[train], y[train]).score(x[rows], y[rows]))

    def chosen(train: np.ndarray, inner: list, test: np.ndarray) -> tuple[float, float]:
        valid = {c: fmean(score(c, *fold) for fold in inner) for c in PENALTIES}
        best = max(valid, key=valid.__getitem__)
        return valid[best], score(best, train, test)

    if split is None:
        outer = _folds(np.arange(len(y)), y, FOLDS, seed)
        scores = [chosen(a, _folds(a, y, INNER_FOLDS, seed), b) for a, b in outer]
    else:
        train, valid, test = _parts(split, len(y))
        scores = [chosen(train, [(train, valid)], test)]
    return dict(
        zip(('valid', 'test'), map(fmean, zip(*scores, strict=True)), strict=True)
    )


def _folds(rows: np.ndarray, y: np.ndarray, count: int, seed: int) -> list:
    folds = check.extra('sklearn.model_selection', 'probe').StratifiedKFold
    parts = folds(count, shuffle=True, random_state=seed).split(rows, y[rows])
    return [(rows[train], rows[held]) for train, held in parts]


def _parts(split: Sequence[Tensor], size: int) -> list[np.ndarray]:
    if len(split) != 3:
        raise InputError("'split' must hold the training, validation and test rows")
    parts = []
    for part in split:
        is_mask = getattr(part, 'dtype', None) == torch.bool
        check.tensor(
            'split', part, *(('bool', (size,)) if is_mask else ('index', (None,)))
        )
        parts.append((part.nonzero().view(-1) if is_mask else part.unique()).cpu())
        check.in_range('split', parts[-1], size)
    joined = torch.cat(parts)
    if len(joined.unique()) < len(joined) or not all(map(len, parts)):
        raise InputError(
            "The parts of 'split' must not be empty, and must share no row"
        )
    return [part.numpy() for part in parts]
