import json
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch_geometric.data import HeteroData

from torch_geometric_gcl import _check, _files
from torch_geometric_gcl.data import Split
from torch_geometric_gcl.models import ZOO, Model
from torch_geometric_gcl.pipeline.folder import RunFolder, default_folder
from torch_geometric_gcl.pipeline.run import Run, build
from torch_geometric_gcl.pipeline.settings import Settings, call, resolve
from torch_geometric_gcl.pipeline.source import fingerprint, open_source
from torch_geometric_gcl.training import Trainer

MAY_CHANGE = ('epochs', 'patience')  # When a run is resumed.


def train(
    model: str | type[Model],
    data: str | Path | HeteroData | Split,
    *,
    raw_dir: str | Path | None = None,
    out: str | Path | None = None,
    device: torch.device | str = 'cpu',
    resume: bool = False,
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
        data (str or Path or HeteroData or Split): A dataset's name, a file, a
            folder of split files, a graph, or graphs that are already split.
        raw_dir (str or Path, optional): A folder with the named dataset's
            files, to read instead of downloading them.
        out (str or Path, optional): The run folder. An existing run is never
            overwritten. (default: a new folder under :obj:`runs/`)
        device (torch.device or str, optional): Where to train.
            (default: :obj:`"cpu"`)
        resume (bool, optional): Goes on with the run in :obj:`out`, if there
            is one. Only :obj:`epochs` and :obj:`patience` may change.
            (default: :obj:`False`)
        progress (bool, optional): Whether to report on standard error.
            (default: :obj:`True`)
        callbacks (List[callable], optional): See
            :meth:`~torch_geometric_gcl.training.Trainer.fit`.
        **settings (optional): Keywords of the model, its task, the split and
            the :class:`~torch_geometric_gcl.training.Trainer`. A named dataset
            brings its own defaults.
    """
    cls = _check.lookup('model', model, ZOO) if isinstance(model, str) else model
    given = json.loads(json.dumps(settings, default=_plain))  # As they will load.
    source = open_source(data, raw_dir, cls.task)
    settings, digest = resolve(cls, source.dataset, given), fingerprint(source)

    name = cls.__name__
    folder = (
        default_folder(name, source.label, resume) if out is None else RunFolder(out)
    )
    if folder.is_taken():
        if not resume:
            raise FileExistsError(
                f"'{folder.path}' already exists: resume it (--resume), or choose "
                'another folder (--out)'
            )
        settings = _resumed_settings(folder, name, digest, given)

    if folder.data.exists():
        split = folder.read_split()
    elif isinstance(source.data, Split):
        split = source.data
    else:
        split = call(cls.task.make_split, settings, source.data)
    module, task = build(cls, split, settings, device)
    trainer = call(Trainer, settings)
    if progress:
        generated = ' (generated data)' if source.dataset == 'demo' else ''
        title = f"{name} on {source.label}{generated}, into '{folder.path}'"
        print(title, *task.describe(), sep='\n', file=sys.stderr)

    # The manifest comes first: with it, a folder can be resumed.
    folder.write_manifest(name, source.label, digest, settings)
    if not folder.data.exists():
        _files.save_tensors(split.to_dict(), folder.data)
    folder.metrics.unlink(missing_ok=True)
    history = trainer.fit(
        module,
        task,
        checkpoint=folder.checkpoint,
        progress=progress,
        callbacks=callbacks,
    )

    run = Run(folder.path, module, task, settings, history)
    _files.save_json(run.baseline, folder.baseline)
    _files.save_json(run.metrics, folder.metrics)
    _warn_if_beaten(run)
    return run


def _plain(value: Any) -> Any:
    if not hasattr(value, 'tolist'):
        raise TypeError(f'A setting must be a number, text or a list (got {value!r})')
    return value.tolist()


def _resumed_settings(
    folder: RunFolder, model: str, digest: str, given: Settings
) -> Settings:
    manifest = folder.read_manifest()
    saved = manifest['settings']
    changes = [
        f'{key}={saved.get(key)!r}'
        for key, value in given.items()
        if key not in MAY_CHANGE and saved.get(key) != value
    ]
    if manifest['model'] != model:
        changes = [f'the model {manifest["model"]}']
    if manifest['data_sha256'] != digest:
        changes.append('other data')
    if changes:
        raise ValueError(
            f"Cannot resume '{folder.path}': it was trained with {', '.join(changes)}"
        )
    return saved | given


def _warn_if_beaten(run: Run) -> None:
    part, name = 'valid' if run.metrics['valid'] else 'test', run.task.monitor
    if not run.metrics[part]:
        return
    ours, theirs = run.metrics[part][name], run.baseline[part][name]
    if ours < theirs if run.task.maximize else ours > theirs:
        warnings.warn(
            f'The model loses to {run.baseline["model"]} on {part} {name}: '
            f'{ours:.4f} against {theirs:.4f}',
            stacklevel=3,
        )
