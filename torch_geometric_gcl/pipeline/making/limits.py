"""What is refused before a training starts."""

import torch

from torch_geometric_gcl._utils import devices, disk
from torch_geometric_gcl._utils.memory import check_fits
from torch_geometric_gcl._utils.ranks import Ranks
from torch_geometric_gcl.data import Split, target_edge_type
from torch_geometric_gcl.data.relations import count_nodes
from torch_geometric_gcl.pipeline.folder import RunFolder
from torch_geometric_gcl.pipeline.making.fitting import member_file
from torch_geometric_gcl.pipeline.settings import Settings, call
from torch_geometric_gcl.tasks import Task
from torch_geometric_gcl.tasks.pairs import BYTES_PER_PLACE
from torch_geometric_gcl.training import History, Trainer


def check_sizes(settings: Settings, split: Split, device: torch.device | str) -> None:
    """Each bound is the least that any model needs. A value of the wrong type is left
    to the part that takes it."""
    device = devices.available(device)
    for member in settings.get('members', {}).values():
        check_sizes(member, split, device)
    key = target_edge_type(split.train, settings.get('edge_type'))
    width, negatives, batch = (
        value if isinstance(value := settings.get(name), int) else 1
        for name in ('embedding_dim', 'num_negatives', 'batch_size')
    )
    items, ranks = count_nodes(split.train, key[2]), Ranks.current().size
    rows = (
        items if 'max_length' in settings else items + count_nodes(split.train, key[0])
    )
    # The table, its gradient and Adam's two moments.
    check_fits('embedding_dim', width, rows * width * max(16 / ranks, 4), device)
    batch = min(batch, split.train[key].edge_index.size(1))
    check_fits('num_negatives', negatives, batch * negatives * (8 + 4 * width), device)
    cutoffs = settings.get('cutoffs')
    if isinstance(cutoffs, list) and all(isinstance(k, int) for k in cutoffs):
        for part in (part for part in split[1:3] if part is not None):
            places = len(part[key].edge_label_index[0].unique()) * max([0, *cutoffs])
            check_fits('cutoffs', cutoffs, places * BYTES_PER_PLACE)


def check_not_overshot(folder: RunFolder, settings: Settings, task: Task) -> None:
    """A resumed run cannot give the result of one that would have stopped sooner."""
    if not folder.manifest.exists():
        return
    old = folder.read_manifest()['settings']
    trainings = [(folder.checkpoint, old, settings)] + [
        (member_file(folder.checkpoint, place), old['members'][label], own)
        for place, (label, own) in enumerate(settings.get('members', {}).items())
    ]
    for file, before, now in trainings:
        lower = [
            f'{k}={before[k]}' for k in ('epochs', 'patience') if now[k] < before[k]
        ]
        if not lower or not file.exists():
            continue
        records = disk.load_tensors(file)['history']['epochs']
        trainer, history = call(Trainer, now), History()
        for record in records:
            if trainer._is_done(history):
                raise ValueError(
                    f"'{folder.path}' was trained with {', '.join(lower)} and has run "
                    f'{len(records)} epochs, where these settings stop after '
                    f'{len(history.epochs)}: choose another folder (--out)'
                )
            history.add(record, task.monitor, task.maximize)
