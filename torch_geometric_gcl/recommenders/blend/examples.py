"""What a blend's weights learn from: candidates at a cut, and which came true."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np
import torch

from torch_geometric_gcl.data.split import SERVED
from torch_geometric_gcl.models import Blend
from torch_geometric_gcl.models.ranking.asking import scorer_of
from torch_geometric_gcl.recommenders.blend.candidates import Candidates, bits_of
from torch_geometric_gcl.scoring.evidence import Evidence
from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.kernels import as_numpy, joined
from torch_geometric_gcl.scoring.reranker import Reranker
from torch_geometric_gcl.serving.lists import Group
from torch_geometric_gcl.tasks.kept_lists import UserLists
from torch_geometric_gcl.tasks.top_k import TopKTask

USERS = 6000  # Unless 'valid_users' is set, a sample of so many gives the examples.


@dataclass(frozen=True, eq=False)
class Examples:
    """Holds the candidates of a sample of the users of one held-out part.

    Attributes:
        table: The signals that are the same for all users.
        owners: The member of each personal signal, and then of each column. The
            blend's own counters are all numbered `num_members`.
        marks: Those of the blend's weights that say which signals these are.
        listable: A mask of the items that the blend knew anything about.
        users: The users of the sample.
        targets: Pairs of a place in the sample and a target.
    """

    candidates: Candidates
    table: np.ndarray
    owners: np.ndarray
    num_members: int
    marks: dict[str, torch.Tensor]
    listable: np.ndarray
    users: np.ndarray
    targets: torch.Tensor

    @classmethod
    def collect(cls, blend: Blend, task: TopKTask, part: str, count: int) -> Self:
        """Asks a blend with any weights about so many users or cases of a held-out
        part, as its lists would."""
        pairs = task.sample(part, count)
        users, row = (x.numpy() for x in pairs[0].unique(return_inverse=True))
        wanted = Histories.grouped(row, pairs[1].numpy(), len(users))
        lists, (askers, request) = task.lists_at(blend, part), task.request(part, users)
        barred, mask = lists.exclusions(askers, request), lists.allowed(None)
        scorer = cast(Reranker, scorer_of(blend).asked(task.question))
        plan, k = blend.plan(task.question), request.k
        owners = np.array(plan.owners).clip(max=plan.num_members)
        weights = blend.weights_for(task.question)

        def blocks_of(group: Group) -> list[Candidates]:
            def block(at: np.ndarray) -> Candidates:
                places, scores = group.at[at], scorer(group.query.take(at))
                nominees = scores.nominees(k, barred.take(places), mask)
                bits = [1 << owners[signals[0]] for signals, _ in scorer.nominators]
                items = scorer.merged(nominees)
                found = Evidence(*map(as_numpy, scores.evidence(items)))
                named_by = bits_of(items, nominees, bits, scorer)
                hits = bits_of(items, [wanted.take(places).padded()], [1], scorer) > 0
                return Candidates(found, named_by, hits, places)

            return scorer.in_blocks(block, np.arange(len(group.at)), scorer.block)

        groups = (
            group for group in lists.groups(askers, request.basket) if len(group.at)
        )
        return cls(
            Candidates.joined([x for group in groups for x in blocks_of(group)]),
            scorer.table,
            owners,
            plan.num_members,
            {k: x.cpu() for k, x in weights.items() if k in Blend.marks},
            lists.listable,
            users,
            torch.stack([torch.from_numpy(row), pairs[1]]),
        )

    @property
    def num_personal(self) -> int:
        return self.candidates.evidence.values.shape[1]

    @property
    def num_targets(self) -> np.ndarray:
        return self.targets[0].bincount().numpy()[self.candidates.places]

    def with_hits(self) -> Self:
        """Keeps the users who have a target among their candidates. The others score 0
        under any weights, and so teach nothing."""
        has_hit = self.candidates.hits.any(1)
        if has_hit.all():
            return self
        return replace(self, candidates=self.candidates.take(np.flatnonzero(has_hit)))

    def is_named_by(self, members: Sequence[int]) -> np.ndarray:
        """Marks the candidates that any of these members has named."""
        bits = sum(1 << n for n in self.with_counters(members))
        return self.candidates.named_by & bits > 0

    def with_counters(self, members: Sequence[int]) -> list[int]:
        return [*members, self.num_members]

    def of_members(self, members: Sequence[int]) -> Self:
        """Returns the examples of the blend that has only these members."""
        is_kept = np.isin(self.owners, self.with_counters(members))
        if is_kept.all():
            return self
        personal, shared = np.split(is_kept, [self.num_personal])
        return replace(
            self,
            candidates=self.candidates.only(self.is_named_by(members), personal),
            table=self.table[:, shared],
            owners=np.searchsorted(members, self.owners[is_kept]),
            num_members=len(members),
        )

    def hand_lists_to(self, task: TopKTask, part: str, blend: Blend) -> None:
        """Ranks the candidates by the blend's weights, which spares the task a search
        for these users. A user without any item is left to it, and ranks all items."""
        lists, k = task.lists_at(blend, part), max(task.cutoffs)
        scorer, found = lists.scorer, self.candidates
        is_same = (
            np.array_equal(lists.listable, self.listable) and task.protocol == SERVED
        )
        has_items = np.flatnonzero(found.evidence.context[:, 0] == 0)
        if not (isinstance(scorer, Reranker) and is_same and len(has_items)):
            return

        def best(at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            items, *rest = (x[at] for x in found.evidence)
            evidence = Evidence(items, *map(scorer.kernels.array, rest))
            return scorer.kernels.best_candidates(
                items, scorer.mixer.scores(evidence), k
            )

        ranked = joined(scorer.in_blocks(best, has_items, scorer.kernels.block))[1]
        users = self.users[found.places[has_items]]
        task.kept_lists.add(lists, part, UserLists(users, ranked))
