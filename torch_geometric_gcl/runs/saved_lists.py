"""The lists behind a run's scores, which it saves so that a report only plots them."""

from collections.abc import Sequence

import torch

from torch_geometric_gcl._utils import disk
from torch_geometric_gcl.recommenders import Fit
from torch_geometric_gcl.storage.folder import RunFolder
from torch_geometric_gcl.tasks.kept_lists import UserLists


def save_lists(fit: Fit, parts: Sequence[str], folder: RunFolder) -> None:
    """Saves the lists that a fit's task has made for these parts."""
    content = {}
    for part in (part for part in parts if part in fit.task.targets):
        kept = fit.task.kept_lists.at(fit.task.lists.of(fit.model, part), part)
        if kept is not None:
            content[part] = [*map(torch.from_numpy, kept)]
    if content:
        disk.save_tensors(content, folder.lists)


def restore_lists(fit: Fit, part: str, folder: RunFolder) -> None:
    """Hands any saved lists of a part back to the fit's task."""
    saved = disk.load_tensors(folder.lists) if folder.lists.exists() else {}
    if part in saved:
        kept = UserLists(*(x.numpy() for x in saved[part]))
        fit.task.kept_lists.add(fit.task.lists.of(fit.model, part), part, kept)
