import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from torch_geometric_gcl import _check, _files
from torch_geometric_gcl.models import Model
from torch_geometric_gcl.pipeline.folder import RunFolder, default_folder
from torch_geometric_gcl.pipeline.run import Run, build
from torch_geometric_gcl.pipeline.scores import verdict
from torch_geometric_gcl.pipeline.settings import (
    Settings,
    as_saved,
    call,
    model_class,
    resolve,
)
from torch_geometric_gcl.pipeline.source import Source, fingerprint, make_split
from torch_geometric_gcl.pipeline.warm_start import WarmStart
from torch_geometric_gcl.training import Trainer

MAY_CHANGE = ('epochs', 'patience')  # When a run is resumed.


def train(
    model: str | type[Model],
    data: Any,
    *,
    raw_dir: str | Path | None = None,
    out: str | Path | None = None,
    device: torch.device | str = 'cpu',
    resume: bool = False,
    warm_start: str | Path | None = None,
    freeze: bool = False,
    progress: bool = True,
    callbacks: Sequence[Callable[[dict[str, Any]], None]] = (),
    **settings: Any,
) -> Run:
    r"""Splits the data, trains a model, scores it beside a trivial baseline and
    saves it all in a run folder.

    .. code-block:: python

        run = torch_geometric_gcl.train('XSimGCL', 'log.csv', out='runs/mine')
        print(run.metrics['test'], run.recommend('ann'))

    Args:
        model (str or type): A name from the zoo, or a subclass of
            :class:`~torch_geometric_gcl.models.Model`.
        data (Any): A dataset's name, a :class:`~torch_geometric.data.HeteroData`, a
            :class:`~torch_geometric_gcl.data.Split`, or whatever
            :func:`~torch_geometric_gcl.data.read_interactions` takes.
        raw_dir (str or Path, optional): A folder with the named dataset's
            files, to read instead of downloading them.
        out (str or Path, optional): The run folder. An existing run is never
            overwritten. (default: a new folder under :obj:`runs/`)
        device (torch.device or str, optional): Where to train.
            (default: :obj:`"cpu"`)
        resume (bool, optional): Goes on with the run in :obj:`out`, if there
            is one. Only :obj:`epochs` and :obj:`patience` may change.
            (default: :obj:`False`)
        warm_start (str or Path, optional): A run to take the settings and the first
            weights from. Users and items are matched by id, and no pair that it has
            learned is held out. (default: :obj:`None`)
        freeze (bool, optional): Whether the rows of its users and items must stay
            as they are. (default: :obj:`False`)
        progress (bool, optional): Whether to report on standard error.
            (default: :obj:`True`)
        callbacks (List[callable], optional): See
            :meth:`~torch_geometric_gcl.training.Trainer.fit`.
        **settings (optional): Keywords of the model, its task, the reader, the filter,
            the split and the :class:`~torch_geometric_gcl.training.Trainer`. A named
            dataset brings its own defaults.
    """
    cls, source, given = model_class(model), Source(data, raw_dir), as_saved(settings)
    name, settings = cls.__name__, resolve(cls, source.dataset, given)
    folder = (
        default_folder(name, source.label, resume) if out is None else RunFolder(out)
    )
    origin: dict[str, Any] | None = None
    if warm_start:
        origin = {'run': str(Path(warm_start).resolve()), 'freeze': freeze}
    if _check.flag('freeze', freeze) and not warm_start:
        raise ValueError("'freeze' (--freeze) goes only with a warm start")
    saved = None
    if folder.is_taken():
        if not resume:
            raise FileExistsError(
                f"'{folder.path}' already exists: resume it (--resume), or choose "
                'another folder (--out)'
            )
        saved = folder.read_manifest()
        origin = saved.get('warm_start')

    warm = None
    if origin and (origin['freeze'] or not folder.checkpoint.exists()):
        own = cls if RunFolder(origin['run']).read_manifest()['model'] == name else None
        warm = WarmStart(Run.load(origin['run'], model=own), cls)
        settings |= warm.settings() | given
    if saved is not None:
        _check_resume(folder, saved, name, given)
        settings |= saved['settings'] | given
    graph = source.read(cls.task, settings, given)
    digest = fingerprint(graph)
    if saved is not None and saved['data_sha256'] != digest:
        raise ValueError(
            f"Cannot resume '{folder.path}': it was trained with other data"
        )

    if folder.data.exists():
        split = folder.read_split()
    else:
        split = (
            warm.split(graph, settings)
            if warm
            else make_split(cls.task, graph, settings)
        )
    del graph
    module, task = build(cls, split, settings, device)
    old_rows = warm.load_into(module, split.train) if warm else {}
    trainer = call(Trainer, settings)
    if progress:
        generated = ' (generated data)' if source.dataset == 'demo' else ''
        title = f"{name} on {source.label}{generated}, into '{folder.path}'"
        print(title, *task.describe(), sep='\n', file=sys.stderr)

    # The manifest comes first: with it, a folder can be resumed.
    folder.write_manifest(name, source.label, digest, settings, origin)
    if not folder.data.exists():
        _files.save_tensors(split.to_dict(), folder.data)
    folder.metrics.unlink(missing_ok=True)
    history = trainer.fit(
        module,
        task,
        checkpoint=folder.checkpoint,
        progress=progress,
        callbacks=callbacks,
        frozen=old_rows if origin and origin['freeze'] else None,
    )

    run = Run(folder.path, module, task, settings, history)
    _files.save_json(run.baseline, folder.baseline)
    _files.save_json(run.metrics, folder.metrics)
    loses, sentence = verdict(run)
    if loses:
        warnings.warn(sentence, stacklevel=2)
    return run


def _check_resume(folder: RunFolder, saved: dict, model: str, given: Settings) -> None:
    changes = [
        f'{key}={saved["settings"].get(key)!r}'
        for key, value in given.items()
        if key not in MAY_CHANGE and saved['settings'].get(key) != value
    ]
    if saved['model'] != model:
        changes = [f'the model {saved["model"]}']
    if changes:
        raise ValueError(
            f"Cannot resume '{folder.path}': it was trained with {', '.join(changes)}"
        )
