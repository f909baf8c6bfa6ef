"""Saving the bundle that a finished run's commands answer from."""

import gc
from contextlib import suppress
from dataclasses import replace

from torch_geometric_gcl._utils.spilling import spilling
from torch_geometric_gcl.recommenders import Fit
from torch_geometric_gcl.runs.export import bundle_of
from torch_geometric_gcl.storage.bundle import save_bundle
from torch_geometric_gcl.storage.folder import RunFolder
from torch_geometric_gcl.training.parallel import ByUsers, Whole


def save_answers(fit: Fit, way: Whole, run: RunFolder, stage: str) -> None:
    """All ranks must call it, and the first one writes."""
    if isinstance(way, ByUsers):
        _save_from_shares(fit, way, run, stage)
    elif way.ranks.rank == 0:
        with suppress(NotImplementedError):  # The model needs torch.
            save_bundle(bundle_of(fit), run.path)


def _save_from_shares(fit: Fit, way: ByUsers, run: RunFolder, stage: str) -> None:
    """The ranks work out the vectors together. The first collects them in temporary
    files, and takes the users' ids and items from the graphs that it has saved."""
    fit.model.eval()
    gc.collect()  # The last scorer has a copy of all items.
    with way.scoring():
        scorer = fit.model.serve().scorer().on_first_rank()  # type: ignore[attr-defined]
        if scorer is not None:
            with spilling(fit.task.num_pairs):
                task = fit.recommender.task_for(run.stage(stage).read_split())
                content = bundle_of(replace(fit, task=task), scorer)
            save_bundle(content, run.path)
        way.ranks.from_first(None)  # The others wait for it without a time-out.
    fit.model.serve()
