"""What a blend's weights learn from: candidates at a cut, and which of them came
true."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from torch_geometric_gcl.models import Blend
from torch_geometric_gcl.serving.blending import Evidence, Mixer
from torch_geometric_gcl.serving.histories import Histories
from torch_geometric_gcl.serving.lists import Request
from torch_geometric_gcl.tasks.rankers import as_matrix
from torch_geometric_gcl.tasks.top_k import TopKTask

USERS = 6000  # Unless 'valid_users' is set, a sample of so many gives the examples.


@dataclass(frozen=True, eq=False)
class Examples:
    """Holds the users who have a target among their candidates. The others score 0
    under any weights.

    Attributes:
        mixer: The blend at that cut, without weights.
        owners: The member of each signal.
        evidence: The candidates of each user.
        named_by: A bit for each member that has named a candidate.
        hits: A mask of the candidates that are targets.
        rows: The place of each of these users among all of the sample.
        targets: Pairs of such a place and a target.
    """

    mixer: Mixer
    owners: np.ndarray
    evidence: Evidence
    named_by: np.ndarray
    hits: np.ndarray
    rows: np.ndarray
    targets: torch.Tensor

    @classmethod
    @torch.no_grad()
    def collect(cls, blend: Blend, task: TopKTask, part: str) -> Self:
        """Asks a blend with any weights about the users of a held-out part, as its
        lists would."""
        pairs = task.sample(part, task.config.valid_users or USERS)
        users, row = (x.numpy() for x in pairs[0].unique(return_inverse=True))
        wanted = Histories.grouped(row, pairs[1].numpy(), len(users))
        lists, k = task.lists.of(blend, part), max(task.cutoffs)
        barred, mask = lists.exclusions(users, Request(k)), lists.allowed(None)
        allowed = None if mask is None else torch.from_numpy(mask).to(blend.device)
        mixer, owners, blocks = blend.mixer, np.array(blend.panel.owners), []
        for is_asked in (True, False):
            if not len(at := np.flatnonzero(lists.is_asked(users) == is_asked)):
                continue
            if is_asked:
                who = torch.from_numpy(users[at]).to(blend.device)
                rows = lists.ranker.trained(users[at])
                exclude = task.lists.matrix(barred.by_user, blend.device)
            else:
                who, rows = None, lists.histories(users[at])
                exclude = as_matrix(barred.take(at).rows(), blend.num_items)
            exclude = exclude.to(blend.device)
            for signals, own in blend.nominations(who, rows, exclude, allowed):
                some, at = at[: len(own)], at[len(own) :]
                items = mixer.candidates(nominees := mixer.nominees(signals, k))
                named_by = np.zeros(items.shape, np.int32)
                for signal, named in zip(mixer.nominators, nominees, strict=True):
                    named_by |= _among(items, named, blend.num_items) << owners[signal]
                hits = _among(items, wanted.take(some).padded(), blend.num_items)
                block = *mixer.evidence(signals, own, items), named_by, hits, some
                blocks.append([x[hits.any(1)] for x in block])
        width = max(block[0].shape[1] for block in blocks)
        fills = -1, 0, 0, None, 0, False, None
        *evidence, named_by, hits, places = (
            np.concatenate([x if fill is None else _padded(x, width, fill) for x in xs])
            for fill, *xs in zip(fills, *blocks, strict=True)
        )
        targets = torch.stack([torch.from_numpy(row), pairs[1]])
        return cls(mixer, owners, Evidence(*evidence), named_by, hits, places, targets)

    @property
    def num_targets(self) -> np.ndarray:
        return self.targets[0].bincount().numpy()[self.rows]

    def of_members(self, members: list[int]) -> Self:
        """Returns the examples of the blend that has only these members."""
        kept, found = np.isin(self.owners, members), self.evidence
        personal, shared = np.split(kept, [self.mixer.num_personal])
        is_named = self.named_by & sum(1 << n for n in members) > 0
        table = self.mixer.table[:, shared]
        return replace(
            self,
            mixer=replace(self.mixer, table=table, num_personal=int(personal.sum())),
            owners=self.owners[kept],
            evidence=Evidence(
                np.where(is_named, found.items, -1),
                found.values[..., personal],
                found.relative[..., personal],
                found.context,
            ),
            hits=self.hits & is_named,
        )


def _among(items: np.ndarray, others: np.ndarray, num_items: int) -> np.ndarray:
    """Marks the items that the same row of `others` has. The item -1 is in none."""
    has, row = np.zeros((len(items), num_items + 1), bool), np.arange(len(items))
    has[row[:, None], others.clip(max=num_items)], has[:, -1] = True, False
    return has[row[:, None], items]


def _padded(x: np.ndarray, width: int, fill: int) -> np.ndarray:
    padding = [(0, 0), (0, width - x.shape[1]), (0, 0)][: x.ndim]
    return np.pad(x, padding, constant_values=fill)
