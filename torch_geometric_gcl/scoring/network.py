"""The small network of a blend. Each function takes arrays and tensors alike."""

from typing import Any

import numpy as np

Weights = dict[str, Any]


def conditioned(weights: Weights, context: Any) -> tuple[Any, Any, Any, Any]:
    """Returns the arguments of `forward` after its features, for contexts (B, C)."""
    shares = weights['linear'] + context @ weights['by_context']
    shift = context @ weights['hidden_by_context'] + weights['hidden_bias']
    return shares, shift, weights['hidden'], weights['output']


def forward(features: Any, shares: Any, shift: Any, hidden: Any, output: Any) -> Any:
    """Maps the features (B, F, K) of some users' candidates to scores (B, K). It adds a
    linear term, whose `shares` (B, F) depend on the user, to one hidden layer."""
    layer = features.swapaxes(1, 2) @ hidden
    layer += shift[:, None]
    layer = layer.clip(min=0) if isinstance(layer, np.ndarray) else layer.relu_()
    return (shares[:, None] @ features)[:, 0] + layer @ output
