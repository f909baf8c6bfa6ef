"""Learning a blend's weights, and judging them on users that they have not learned."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from torch_geometric_gcl.recommenders.blend.examples import Examples
from torch_geometric_gcl.serving.blending import Evidence, Weights, network

HIDDEN, LEARNING_RATE = 32, 0.02
FINAL, TRIAL = (400, 64), (150, 32)  # The steps of a training, and the users of each.
# Each penalty is divided by the number of independent examples. So a small log gets
# little more than one weight for each signal, and without any all signals count alike.
PENALTIES = {
    'linear': 3,
    'by_context': 20,
    'hidden': 3,
    'hidden_by_context': 3,
    'output': 3,
}
NOISE = 0.3  # It keeps the network from knowing an item by its exact figures.
OLDER = 0.5  # The examples of each earlier period count this much less.
SAMPLE = 512  # So many users give the scales of the inputs.


class Table(NamedTuple):
    """Holds examples as the network takes them.

    Attributes:
        wanted: The share of each candidate in its user's hits.
        importance: How often each user is drawn.
    """

    features: Tensor
    context: Tensor
    items: Tensor
    wanted: Tensor
    importance: Tensor

    @classmethod
    def of(cls, examples: Examples, scales: Weights, width: int, factor: float) -> Self:
        """Recall would weigh a hit by 1 over its user's targets. The root of that lets
        the users with many say more, which gives steadier weights."""
        mixer, found = replace(examples.mixer, weights=scales), examples.evidence
        hits = torch.from_numpy(examples.hits).float()
        count, padding = hits.sum(1), (0, width - hits.size(1))
        features = torch.zeros(len(hits), width, len(scales['mean']))
        for start in range(0, len(hits), SAMPLE):
            some = Evidence(*(x[start : start + SAMPLE] for x in found))
            own = torch.from_numpy(mixer.features(some))
            features[start : start + SAMPLE, : own.size(1)] = own
        return cls(
            features,
            torch.from_numpy(mixer.context(found)),
            F.pad(torch.from_numpy(found.items), padding, value=-1),
            F.pad(hits / count.clamp(min=1).unsqueeze(1), padding),
            factor * count / torch.from_numpy(examples.num_targets).sqrt(),
        )

    def take(self, users: Tensor) -> Self:
        return type(self)(*(x.index_select(0, users) for x in self))

    @property
    def is_candidate(self) -> Tensor:
        return self.items >= 0

    @property
    def num_independent(self) -> float:
        """Where a few items have most hits, as the news of one day do, thousands of
        users are no more examples than those items are."""
        mass = (self.wanted * self.importance.unsqueeze(1)).view(-1)
        by_item = (self.items + 1).view(-1).bincount(mass)
        users, items = (
            x.sum() ** 2 / x.square().sum() for x in (self.importance, by_item)
        )
        return float(min(users, 2 * items))

    def scores(self, weights: Weights) -> Tensor:
        scores = network(weights, self.features, self.context)
        return scores.masked_fill(~self.is_candidate, -1e4)


def learn(periods: Sequence[Examples], seed: int) -> tuple[dict[str, Tensor], Tensor]:
    """Returns the weights that the examples of some periods give, oldest first, and
    how much of the spread of the scores is due to each member."""
    scales, width = _scales(periods[-1]), max(x.hits.shape[1] for x in periods)
    tables = (Table.of(x, scales, width, OLDER**n) for n, x in enumerate(periods[::-1]))
    table = Table(*map(torch.cat, zip(*tables, strict=True)))
    weights = _fit(table, *FINAL, seed)
    sample = table.take(_spread_out(len(table.wanted)))
    weights |= _offsets(sample, weights)
    weights |= {name: torch.from_numpy(x) for name, x in scales.items()}
    weights['reads_times'] = torch.tensor(periods[-1].mixer.period is not None)
    return weights, _shares(sample, weights, periods[-1])


def held_out_lists(examples: Examples, k: int, seed: int) -> Tensor:
    """Returns a list for each user of the sample, by the weights that the other half of
    the users gives."""
    table = Table.of(examples, _scales(examples), examples.hits.shape[1], 1)
    rows = torch.from_numpy(examples.rows)
    ranked = torch.full((int(examples.targets[0].max()) + 1, k), -1)
    for half in (0, 1):
        is_held = rows % 2 == half
        others = table._replace(importance=table.importance * ~is_held)
        weights = _fit(others, *TRIAL, seed)
        for at in is_held.nonzero().view(-1).split(SAMPLE):
            scores = table.take(at).scores(weights)
            best = scores.argsort(dim=1, descending=True, stable=True)[:, :k]
            ranked[rows[at], : best.size(1)] = table.items[at].gather(1, best)
    return ranked


@torch.enable_grad()
def _fit(table: Table, steps: int, batch_size: int, seed: int) -> dict[str, Tensor]:
    """Minimises the cross-entropy of a softmax over each user's candidates."""
    rng = torch.Generator().manual_seed(seed)
    size, known = table.features.size(2), table.context.size(1)
    prior = {
        'linear': torch.full((size,), 1 / size),
        'by_context': torch.zeros(known, size),
        'hidden': torch.zeros(size, HIDDEN),
        'hidden_by_context': torch.zeros(known, HIDDEN),
        'hidden_bias': torch.zeros(HIDDEN),
        'output': torch.zeros(HIDDEN),
    }
    if not (importance := table.importance).any():
        return prior
    weights = {name: x.clone() for name, x in prior.items()}
    weights['hidden'].normal_(std=size**-0.5, generator=rng)
    weights['hidden_by_context'].normal_(std=0.5 * known**-0.5, generator=rng)
    optimizer = torch.optim.Adam([x.requires_grad_() for x in weights.values()])
    count, steps = table.num_independent, min(steps, 30 + 2 * len(importance))
    drawn = importance.multinomial(steps * batch_size, replacement=True, generator=rng)
    for step, batch in enumerate(map(table.take, drawn.split(batch_size))):
        optimizer.param_groups[0]['lr'] = LEARNING_RATE * min(2 - 2 * step / steps, 1)
        optimizer.zero_grad()
        noise = NOISE * torch.randn(batch.features.shape[1:], generator=rng)
        batch.features.add_(noise)
        F.cross_entropy(batch.scores(weights), batch.wanted).backward()
        for name, penalty in PENALTIES.items():
            pull = 2 * penalty / count * (weights[name].detach() - prior[name])
            cast(Tensor, weights[name].grad).add_(pull)
        optimizer.step()
    return {name: x.detach() for name, x in weights.items()}


def _scales(examples: Examples) -> Weights:
    """A signal's unit is its usual size among the candidates that have any of it."""
    at, mixer = _spread_out(len(examples.rows)).numpy(), examples.mixer
    found = Evidence(*(x[at] for x in examples.evidence))
    is_candidate, context = found.items >= 0, examples.evidence.context
    sizes = np.abs(np.concatenate([found.values, mixer.table[found.items]], axis=2))
    present = (x[x > 1e-6 * x.max(initial=0)] for x in sizes[is_candidate].T)
    unit = np.array([np.median(x) if len(x) else 1 for x in present], np.float32)
    inputs = replace(mixer, weights={'unit': unit}).inputs(found)[is_candidate]
    scales = {'unit': unit}
    for prefix, x, least in (('', inputs, 0.02), ('context_', context, 0.3)):
        x = x if len(x) else np.zeros((1, x.shape[1]), np.float32)
        scales |= {f'{prefix}mean': x.mean(0), f'{prefix}spread': x.std(0).clip(least)}
    return scales


def _offsets(table: Table, weights: Weights) -> dict[str, Tensor]:
    """A softmax leaves each user's level free. These bring it near to where a score is
    the logarithm of a share, so that the scores of different users can be compared."""
    level = table.scores(weights).logsumexp(1)
    x = F.pad(table.context, (0, 1), value=1)
    solution = torch.linalg.solve(x.T @ x + torch.eye(x.size(1)), x.T @ -level)
    return {'offset_by_context': solution[:-1].clone(), 'offset': solution[-1:].clone()}


def _shares(table: Table, weights: Weights, examples: Examples) -> Tensor:
    owners, scores, parts = examples.owners, table.scores(weights), []
    columns = np.concatenate([owners, owners[: examples.mixer.num_personal]])
    count = table.is_candidate.sum(1, keepdim=True).clamp(min=1)
    for member in np.unique(owners):
        features = table.features * torch.from_numpy(columns != member)
        change = scores - table._replace(features=features).scores(weights)
        change = (change - change.sum(1, keepdim=True) / count) * table.is_candidate
        parts.append(change.norm())
    return F.normalize(torch.stack(parts) + 1e-6, p=1, dim=0)


def _spread_out(count: int) -> Tensor:
    return torch.arange(0, count, -(-count // SAMPLE) or 1)
