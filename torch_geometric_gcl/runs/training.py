import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal

import torch

from torch_geometric_gcl._utils import check, devices
from torch_geometric_gcl._utils.errors import InputError, InputTypeError
from torch_geometric_gcl._utils.memory import naming_sizes
from torch_geometric_gcl._utils.parking import parking
from torch_geometric_gcl._utils.ranks import joined
from torch_geometric_gcl.models import Model
from torch_geometric_gcl.nn.hetero_encoder import is_hetero_encoder
from torch_geometric_gcl.recommenders import (
    FitContext,
    recommender_of,
)
from torch_geometric_gcl.runs.fits import Training
from torch_geometric_gcl.runs.job import Job
from torch_geometric_gcl.runs.reports.scores import verdict
from torch_geometric_gcl.runs.run import Run
from torch_geometric_gcl.runs.source import Source
from torch_geometric_gcl.serving.catalogue import Ids, listed
from torch_geometric_gcl.settings.layers import as_saved
from torch_geometric_gcl.settings.parts import OwnPart
from torch_geometric_gcl.storage.folder import RunFolder, stages_of
from torch_geometric_gcl.storage.lock import locked_run_folder


def train(
    model: str | type[Model] | torch.nn.Module,
    data: Any,
    *,
    raw_dir: str | Path | None = None,
    items: Any = None,
    relations: Any = None,
    out: str | Path | Literal[False] | None = None,
    device: torch.device | str = 'cpu',
    resume: bool = False,
    warm_start: Run | str | Path | None = None,
    freeze: bool = False,
    drop_missing: bool = False,
    forget: Ids | None = None,
    refit: bool | None = None,
    progress: bool = True,
    callbacks: Sequence[Callable[[dict[str, Any]], None]] = (),
    **settings: Any,
) -> Run:
    r"""Splits the data, trains a model, scores it beside a trivial baseline, fits it
    again on all rows and saves it all in a run folder. Under :obj:`torchrun`, the
    processes share the work and each returns the run; only rank 0 reads, writes and
    prints.

    .. code-block:: python

        run = torch_geometric_gcl.train('XSimGCL', 'log.csv', out='runs/mine')
        print(run.metrics['test'], run.recommend('ann'))

    Args:
        model (str or type): :obj:`"Auto"`, a name from the zoo, a subclass of
            :class:`~torch_geometric_gcl.models.Model`, or :obj:`"module:Class"`. It may
            also be an encoder of your own over a graph's node types, of which a copy
            is trained as the :obj:`encoder` of
            :class:`~torch_geometric_gcl.models.SoftmaxGCL`.
        data (Any): A dataset's name, a :class:`~torch_geometric.data.HeteroData`, a
            :class:`~torch_geometric_gcl.data.Split`, or whatever
            :func:`~torch_geometric_gcl.data.read_interactions` takes.
        raw_dir (str or Path, optional): A folder with the named dataset's
            files, to read instead of downloading them.
        items (Any, optional): A table about the items, to learn from and to show (see
            :func:`~torch_geometric_gcl.data.add_item_table`).
        relations (Any, optional): A further relation or a file of vectors, or a list
            of them, or a dictionary by name (see
            :func:`~torch_geometric_gcl.data.add_relation`).
        out (str or Path or bool, optional): The run folder. An existing run is never
            overwritten, and a second writer is refused. With :obj:`False`, the files
            are temporary, and last as long as the returned run.
            (default: a new folder under :obj:`runs/`)
        device (torch.device or str, optional): Where to train; :obj:`"auto"` is the
            GPU, if there is one. (default: :obj:`"cpu"`)
        resume (bool, optional): Goes on with the run in :obj:`out`, if there
            is one. Only :obj:`epochs` and :obj:`patience` may change.
            (default: :obj:`False`)
        warm_start (Run or str or Path, optional): A run to take the settings and first
            weights from. The rows of :obj:`data` are appended to its log, and the
            scores are those that its lists had on the new rows. Auto goes on with the
            model that it serves. (default: :obj:`None`)
        freeze (bool, optional): Whether the rows of its users and items must stay
            as they are. (default: :obj:`False`)
        drop_missing (bool, optional): Whether to drop its rows that :obj:`data` lacks.
            (default: :obj:`False`)
        forget (str or List[str], optional): Users that a warm start leaves out, so that
            no file of the new run holds their ids, rows or vectors.
        refit (bool, optional): Whether to fit the chosen settings again on all rows
            after scoring, and serve that model. (default: yes, unless the data is
            published or split already)
        progress (bool, optional): Whether to report on standard error.
            (default: :obj:`True`)
        callbacks (List[callable], optional): See
            :meth:`~torch_geometric_gcl.training.Trainer.fit`. The records of a later
            fit have its name under :obj:`"fit"`.
        **settings (optional): Keywords of the model, its task, the reader,
            the split and the :class:`~torch_geometric_gcl.training.Trainer`. A named
            dataset brings its own defaults. A part, such as a transform, a loss or an
            encoder, is copied for the run. :obj:`preset` is :obj:`"fast"` or
            :obj:`"paper"`, and :obj:`minutes` is the time that Auto may take.
    """
    if isinstance(model, torch.nn.Module):
        if isinstance(model, Model) or not is_hetero_encoder(model):
            raise InputTypeError(
                "'model' must be a name, a subclass of Model, or an encoder that takes "
                f'the node types apart, as to_hetero makes (got {model._get_name()})'
            )
        model, settings = 'SoftmaxGCL', {'encoder': model, **settings}
    forgotten = set(listed(forget))
    origin = _origin_of(warm_start, freeze, drop_missing, forgotten)
    refit = refit if refit is None else check.flag('refit', refit)
    recommender, started = recommender_of(model), time.perf_counter()

    with ExitStack() as stack:
        ranks, device = stack.enter_context(joined(devices.chosen(device)))
        stack.enter_context(parking())
        stack.enter_context(devices.running_on(device))
        job = None
        if ranks.rank == 0:
            source = data
            if not isinstance(data, Source):
                source = Source(data, raw_dir, items, relations)
            name = f'{recommender.name.lower()}-{source.label}'
            folder = stack.enter_context(locked_run_folder(out, name, resume))
            job = Job(
                recommender, source, settings, folder, resume, origin, refit, forgotten
            )
            recommender = job.recommender
        own = as_saved({k: x for k, x in settings.items() if k != 'members'})
        parts = {k: x for k, x in own.items() if isinstance(x, OwnPart)}
        plan = None
        if job is not None:
            plan = folder.path, job.manifest, recommender.name, recommender.settings
        path, manifest, name, saved = ranks.from_first(plan)
        if job is None:
            folder = RunFolder(path)
            recommender = recommender_of(model if name == recommender.name else name)
            recommender = recommender.with_settings(saved | parts)
        stack.enter_context(naming_sizes(saved))
        context = FitContext(
            device,
            start=job.start if job else None,
            progress=progress,
            callbacks=callbacks,
            started=started,
            num_refits=len(stages_of(manifest)) - 1,
        )
        run = Training(recommender, job, folder, manifest, context, parts).run()
    loses, sentence = verdict(run)
    if loses and ranks.rank == 0:
        warnings.warn(sentence, stacklevel=2)
    return run


def _origin_of(
    warm_start: Run | str | Path | None,
    freeze: bool,
    drop_missing: bool,
    forgotten: set[str],
) -> dict[str, Any] | None:
    """Checks the options of a warm start, and returns what a manifest says of it."""
    flags = {'freeze': freeze, 'drop_missing': drop_missing, 'forget': bool(forgotten)}
    for name, value in flags.items():
        if check.flag(name, value) and not warm_start:
            raise InputError(
                f"'{name}' (--{name.replace('_', '-')}) goes only with a warm start"
            )
    if not warm_start:
        return None
    folder = warm_start.path if isinstance(warm_start, Run) else Path(warm_start)
    path = str(folder.resolve())
    origin = {'run': path, 'freeze': freeze, 'drop_missing': drop_missing}
    return origin | ({'forgets': len(forgotten)} if forgotten else {})
