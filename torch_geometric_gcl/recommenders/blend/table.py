"""A blend's examples as its network takes them, on the device of the run."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from torch_geometric_gcl.ops.scoring import kernels_for
from torch_geometric_gcl.recommenders.blend.examples import Examples
from torch_geometric_gcl.scoring.evidence import Evidence, Mixer
from torch_geometric_gcl.scoring.kernels import Kernels
from torch_geometric_gcl.scoring.network import Weights, conditioned

OLDER = 0.5  # The examples of each earlier period count this much less.
SAMPLE = 512  # So many users give the scales of the inputs.
BEYOND = 1.0  # In spreads, how far a shared input may leave the range of those users.


class Table(NamedTuple):
    """Holds a row for each user.

    Attributes:
        features: The standardised inputs (B, F, K).
        items: The candidates, where -1 is none.
        wanted: The share of each candidate in its user's hits.
        importance: How often each user is drawn.
    """

    features: Tensor
    context: Tensor
    items: Tensor
    wanted: Tensor
    importance: Tensor

    @classmethod
    def of(
        cls, periods: Sequence[Examples], scales: Weights, device: torch.device
    ) -> Self:
        """Takes some periods, oldest first. Recall would weigh a hit by 1 over its
        user's targets. The root of that lets the users with many say more, which gives
        steadier weights."""
        kernels = kernels_for(device)
        weights = {name: kernels.array(x) for name, x in scales.items()}
        size = sum(len(x.candidates.hits) for x in periods)
        width = max(_longest_row(x) for x in periods)
        out = cls(
            torch.zeros(size, len(scales['mean']), width, device=device),
            torch.zeros(size, len(scales['context_mean']), device=device),
            torch.full((size, width), -1, dtype=torch.int32, device=device),
            torch.zeros(size, width, device=device),
            torch.zeros(size, device=device),
        )
        start = 0
        for age, examples in enumerate(reversed(periods)):
            mixer = Mixer(kernels, kernels.array(examples.table), weights)
            own, counts = _longest_row(examples), examples.num_targets
            for first in range(0, len(counts), kernels.block):
                at = np.arange(first, min(first + kernels.block, len(counts)))
                (items, values, *rest), _, hits, _ = examples.candidates.take(at)
                arrays = map(kernels.array, (values[..., :own], *rest))
                found, hits = Evidence(items[:, :own], *arrays), hits[:, :own]
                count, rows = hits.sum(1), slice(start + first, start + first + len(at))
                out.features[rows, :, :own] = torch.as_tensor(mixer.features(found))
                out.context[rows] = torch.as_tensor(mixer.context(found))
                out.items[rows, :own] = torch.from_numpy(found.items).to(device)
                share = (hits / count[:, None]).astype(np.float32)
                out.wanted[rows, :own] = torch.from_numpy(share).to(device)
                weight = (OLDER**age * count / counts[at] ** 0.5).astype(np.float32)
                out.importance[rows] = torch.from_numpy(weight).to(device)
            start += len(counts)
        return out

    def take(self, users: Tensor) -> Self:
        return type(self)(*(x.index_select(0, users) for x in self))

    def among(self, is_named: Tensor) -> Self:
        """Keeps the marked candidates. A user who loses all hits is never drawn."""
        wanted = self.wanted * is_named
        return self._replace(
            items=self.items.where(is_named, -1),
            wanted=F.normalize(wanted, p=1),
            importance=self.importance * wanted.sum(1),
        )

    @property
    def is_candidate(self) -> Tensor:
        return self.items >= 0

    @property
    def num_independent(self) -> float:
        """Counts the examples. Where a few items have most hits, as the news of one day
        do, thousands of users are no more examples than those items are."""
        user, place = self.wanted.nonzero().T
        mass = self.wanted[user, place] * self.importance[user]
        by_item = self.items[user, place].cpu().bincount(mass.cpu())
        users, items = (
            float(x.sum() ** 2 / x.square().sum()) for x in (self.importance, by_item)
        )
        return min(users, 2 * items)

    def scores(self, weights: Weights) -> Tensor:
        """Scores each candidate. What is none gets a very low score."""
        kernels = kernels_for(self.features.device)
        inputs = self.features, *conditioned(weights, self.context)
        scores = torch.as_tensor(kernels.network(*map(kernels.array, inputs)))
        return scores.masked_fill(~self.is_candidate, -1e4)


def scales_of(examples: Examples) -> Weights:
    """Returns what standardises the inputs. A signal's unit is its usual size among the
    candidates that have any of it."""
    everyone = examples.candidates.evidence
    found = Evidence(*(x[spread_out(len(x))] for x in everyone))
    is_candidate = found.items >= 0
    personal = found.values.swapaxes(0, 1)[:, is_candidate]
    sizes = np.abs([*personal, *examples.table[found.items[is_candidate]].T])
    present = (x[x > 1e-6 * x.max(initial=0)] for x in sizes)
    unit = np.array([np.median(x) if len(x) else 1 for x in present], np.float32)

    ones = np.ones(len(unit) + len(personal), np.float32)
    unscaled = {'unit': unit, 'mean': 0 * ones, 'spread': ones}
    inputs = Mixer(Kernels(), examples.table, unscaled).features(found)
    scales, inputs = {'unit': unit}, inputs.swapaxes(0, 1)[:, is_candidate]
    for prefix, x, least, beyond in (
        ('', inputs, 0.02, BEYOND),
        ('context_', everyone.context.T, 0.3, 0),
    ):
        x = x if x.size else np.zeros((len(x), 1), np.float32)
        scales[f'{prefix}mean'] = x.mean(1)
        scales[f'{prefix}spread'] = x.std(1).clip(least)
        scales[f'{prefix}lowest'] = x.min(1) - beyond * scales[f'{prefix}spread']
        scales[f'{prefix}highest'] = x.max(1) + beyond * scales[f'{prefix}spread']
    return scales


def feature_owners(examples: Examples) -> np.ndarray:
    """Returns the member of each feature."""
    return np.concatenate([examples.owners, examples.owners[: examples.num_personal]])


def spread_out(count: int) -> np.ndarray:
    """Returns at most `SAMPLE` of so many places, evenly apart."""
    return np.arange(0, count, -(-count // SAMPLE) or 1)


def _longest_row(examples: Examples) -> int:
    return int((examples.candidates.evidence.items >= 0).sum(1).max(initial=1))
