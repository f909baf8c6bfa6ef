"""Learning a blend's weights."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from torch_geometric_gcl._utils.devices import one_thread
from torch_geometric_gcl.ops.backends import cpp, reference
from torch_geometric_gcl.ops.backends.reference import Choices
from torch_geometric_gcl.ops.dispatch import backend_for
from torch_geometric_gcl.recommenders.blend.examples import Examples
from torch_geometric_gcl.recommenders.blend.table import (
    Table,
    feature_owners,
    scales_of,
    spread_out,
)
from torch_geometric_gcl.scoring.network import Weights, conditioned

HIDDEN = 32
FINAL_RATE, TRIAL_RATE = 0.01, 0.02  # A lower one depends less on the seed.
FINAL, TRIAL = (400, 64), (120, 32)  # The steps of a training, and the users of each.
# Each penalty is divided by the number of independent examples. So a small log gets
# little more than one weight for each signal, and without any all signals count alike.
PENALTIES = {
    'linear': 3,
    'by_context': 20,
    'hidden': 3,
    'hidden_by_context': 3,
    'hidden_bias': 0,
    'output': 3,
}
NOISE = 0.2  # It keeps the network from knowing an item by its exact figures.


class Learned(NamedTuple):
    """Holds the weights, and how much of the scores' spread is due to each member."""

    weights: dict[str, Tensor]
    shares: Tensor


def learn(periods: Sequence[Examples], seed: int, device: torch.device) -> Learned:
    """Learns from the examples of some periods, oldest first."""
    periods = [examples.with_hits() for examples in periods]
    scales, latest = scales_of(periods[-1]), periods[-1]
    table = Table.of(periods, scales, device)
    weights = fit_network(table, seed)
    sample = table.take(torch.from_numpy(spread_out(len(table.items))).to(device))
    shares = _shares(sample, weights, feature_owners(latest), latest.num_members)
    weights |= _offsets(sample, weights, len(latest.table))
    weights |= {name: torch.from_numpy(x) for name, x in scales.items()}
    on_host = {name: x.cpu() for name, x in weights.items()}
    return Learned(on_host | latest.marks, shares.cpu())


@one_thread()
def fit_network(
    table: Table, seed: int, is_trial: bool = False, used: Tensor | None = None
) -> Weights:
    """Minimises the cross-entropy of a softmax over each user's candidates. With a mask
    of the `used` features, it learns from those alone."""
    steps, batch_size = TRIAL if is_trial else FINAL
    rate = TRIAL_RATE if is_trial else FINAL_RATE
    device, rng = table.features.device, torch.Generator().manual_seed(seed)
    size, width = table.features.shape[1:]
    used = torch.ones(size) if used is None else used.float()
    prior, start = _prior_and_start(used, table.context.size(1), rng)
    if not table.importance.any():
        return {name: x.to(device) for name, x in prior.items()}

    # One flat tensor holds all weights, so that a step takes few calls.
    def flat(weights: Weights) -> Tensor:
        return torch.cat([x.flatten() for x in weights.values()]).to(device)

    def named(weights: Tensor) -> Weights:
        parts = weights.split([x.numel() for x in prior.values()])
        return {k: x.view(prior[k].shape) for k, x in zip(prior, parts, strict=True)}

    weights, centre = flat(start), flat(prior)
    penalty = flat({k: torch.full_like(x, PENALTIES[k]) for k, x in prior.items()})
    pull = 2 * penalty / table.num_independent
    is_free = {name: torch.ones_like(x) for name, x in prior.items()}
    is_free['linear'], is_free['by_context'] = used, is_free['by_context'] * used
    is_free['hidden'] *= used.unsqueeze(1)
    free = flat(is_free)

    steps = min(steps, 30 + 2 * len(table.importance))
    drawn = table.importance.cpu().multinomial(steps * batch_size, True, generator=rng)
    noise = (NOISE * torch.randn(size, width + steps, generator=rng)).to(device)
    backend = cpp if backend_for(table.features) is cpp else reference
    optimizer, own = torch.optim.Adam([weights]), named(weights)
    known = table.features, table.is_candidate, table.wanted
    for step, users in enumerate(drawn.to(device).split(batch_size)):
        choices = Choices(*known, users, noise[:, step : step + width])
        context = table.context[users]
        _, shares, shift, hidden, output = backend.network_loss(
            choices, *conditioned(own, context)
        )
        gradients = {
            'linear': shares.sum(0),
            'by_context': context.T @ shares,
            'hidden': hidden,
            'hidden_by_context': context.T @ shift,
            'hidden_bias': shift.sum(0),
            'output': output,
        }
        weights.grad = free * flat(gradients) + pull * (weights - centre)
        optimizer.param_groups[0]['lr'] = rate * min(2 - 2 * step / steps, 1)
        optimizer.step()
    return {name: x.clone() for name, x in own.items()}


def _prior_and_start(
    used: Tensor, context_size: int, rng: torch.Generator
) -> tuple[Weights, Weights]:
    """Returns the weights that the penalties pull to, and those to start from."""
    size, count = len(used), float(used.sum())
    prior = {
        'linear': used / count,
        'by_context': torch.zeros(context_size, size),
        'hidden': torch.zeros(size, HIDDEN),
        'hidden_by_context': torch.zeros(context_size, HIDDEN),
        'hidden_bias': torch.zeros(HIDDEN),
        'output': torch.zeros(HIDDEN),
    }
    start = {name: x.clone() for name, x in prior.items()}
    start['hidden'].normal_(std=count**-0.5, generator=rng).mul_(used.unsqueeze(1))
    start['hidden_by_context'].normal_(std=0.5 * context_size**-0.5, generator=rng)
    return prior, start


def _offsets(table: Table, weights: Weights, num_items: int) -> dict[str, Tensor]:
    """Returns the weights that set each user's level, which a softmax leaves free. They
    bring a score near to the logarithm of an item's share over that of chance."""
    lack = math.log(num_items) - table.scores(weights).logsumexp(1).cpu()
    x = F.pad(table.context.cpu(), (0, 1), value=1)
    solution = torch.linalg.solve(x.T @ x + torch.eye(x.size(1)), x.T @ lack)
    return {'offset_by_context': solution[:-1].clone(), 'offset': solution[-1:].clone()}


def _shares(table: Table, weights: Weights, owners: np.ndarray, size: int) -> Tensor:
    """Returns how far the scores move without each member, with a sum of 1."""
    scores, parts = table.scores(weights), []
    count = table.is_candidate.sum(1, keepdim=True).clamp(min=1)
    for member in range(size):
        others = torch.from_numpy(owners != member).to(scores.device)
        without = table._replace(features=table.features * others.unsqueeze(1))
        change = scores - without.scores(weights)
        change = (change - change.sum(1, keepdim=True) / count) * table.is_candidate
        parts.append(change.norm())
    return F.normalize(torch.stack(parts) + 1e-6, p=1, dim=0)
