"""Fitting any model of a run: by the trainer, and a blend member by member."""

import sys
from itertools import product
from pathlib import Path
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils.ranks import refuse_several
from torch_geometric_gcl.models import Blend, Model, RankingModel
from torch_geometric_gcl.ops.dense_ranking import BLOCK
from torch_geometric_gcl.pipeline.settings import SAMPLING, Settings, call, keywords
from torch_geometric_gcl.tasks import Recommender, Task
from torch_geometric_gcl.training import History, Trainer

#: What only a training loop reads.
LOOP = {*keywords(Trainer), *SAMPLING, 'batch_size', 'num_neighbors', 'replay'} - {
    'seed'
}


def learns(model: Model) -> bool:
    """Whether it, or a member of it, has a training loop."""
    return any(m.is_trainable() for m in model.modules() if isinstance(m, Model))


def member_file(checkpoint: Path, place: int) -> Path:
    return checkpoint.with_name(f'member-{place + 1}.pt')


def check(model: RankingModel, task: Task, settings: Settings) -> None:
    """Refuses what could not be fitted, before anything is written."""
    call(Trainer, settings).check(model, task)
    if isinstance(model, Blend):
        refuse_several('Blend')
        for member, own in _members(model, settings):
            check(member, call(member.task, own, task.split), own)


def fit(
    model: RankingModel,
    task: Task,
    settings: Settings,
    checkpoint: Path | None = None,
    **options: Any,
) -> History:
    """The `options` are those of `Trainer.fit`."""
    if isinstance(model, Blend) and not (checkpoint and checkpoint.exists()):
        progress = options.get('progress', True)
        for place, (member, own) in enumerate(_members(model, settings)):
            if progress:
                print(f'Fitting {own["model"]}', file=sys.stderr)
            # What is solved is saved with the blend alone.
            file = (
                member_file(checkpoint, place)
                if checkpoint and member.is_trainable()
                else None
            )
            fit(member, call(member.task, own, task.split), own, file, **options)
        if settings['shares'] is None and task.split.valid is not None:
            choose_shares(model, task)
        if progress:
            shares = zip(settings['members'], model.shares.tolist(), strict=True)
            print(
                'Shares:', ', '.join(f'{k} {x:.2f}' for k, x in shares), file=sys.stderr
            )
    return call(Trainer, settings).fit(model, task, checkpoint=checkpoint, **options)


def _members(blend: Blend, settings: Settings) -> list[tuple[Any, Settings]]:
    return list(zip(blend.members, settings['members'].values(), strict=True))


def choose_shares(blend: Blend, task: Task) -> None:
    """The best on validation, in tenths; for more than three members, in quarters."""
    count, lists = len(blend.members), _ShortLists(blend.serve())
    steps = 10 if count <= 3 else 4
    grid = [x for x in product(range(steps + 1), repeat=count) if sum(x) == steps]

    def value(tenths: tuple[int, ...]) -> float:
        blend.shares.copy_(torch.tensor(tenths) / steps)
        return task.validate(cast(Recommender, lists))[task.monitor]

    value(max(sorted(grid, key=max), key=value))  # A tie goes to the more even mix.


class _ShortLists:
    """Ranks a blend's short lists by its current shares. It scores them only once, for
    the users that each validation asks about."""

    def __init__(self, blend: Blend) -> None:
        self._blend, self._kept = blend, cast(list[Tensor], [])

    def __getattr__(self, name: str) -> Any:
        return getattr(self._blend, name)

    def recommend(
        self, users: Tensor, k: int, *, exclude: ops.CSR, candidates: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        if not self._kept:
            blocks = (
                self._blend.standardized(at, exclude) for at in users.split(BLOCK)
            )
            items, scores = zip(*blocks, strict=True)
            index = torch.cat(items)
            if candidates is not None:
                index = index.where(candidates[index], -1)
            self._kept = [index, torch.cat(scores, dim=1)]
        index, z = self._kept
        mixed = torch.tensordot(self._blend.shares, z, 1).masked_fill(
            index < 0, -torch.inf
        )
        best, at = mixed.topk(min(k, index.size(1)))
        padding = 0, k - best.size(1)
        return F.pad(best, padding, value=-torch.inf), F.pad(
            index.gather(1, at), padding, value=-1
        )
