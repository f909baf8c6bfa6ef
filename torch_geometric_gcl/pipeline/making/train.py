import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from torch_geometric_gcl import _files
from torch_geometric_gcl._ranks import joined
from torch_geometric_gcl.data import Split
from torch_geometric_gcl.models import Model
from torch_geometric_gcl.pipeline.answering.run import Run, build
from torch_geometric_gcl.pipeline.answering.scores import verdict
from torch_geometric_gcl.pipeline.folder import RunFolder
from torch_geometric_gcl.pipeline.making.plan import Plan
from torch_geometric_gcl.pipeline.making.source import Source
from torch_geometric_gcl.pipeline.parts import OwnPart
from torch_geometric_gcl.pipeline.settings import as_saved, call, model_class
from torch_geometric_gcl.training import Trainer
from torch_geometric_gcl.training.parallel import choose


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
    saves it all in a run folder. Under :obj:`torchrun`, the processes share the work
    and each returns the run; only rank 0 reads, writes and prints.

    .. code-block:: python

        run = torch_geometric_gcl.train('XSimGCL', 'log.csv', out='runs/mine')
        print(run.metrics['test'], run.recommend('ann'))

    Args:
        model (str or type): A name from the zoo, a subclass of
            :class:`~torch_geometric_gcl.models.Model`, or :obj:`"module:Class"`.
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
            dataset brings its own defaults. A part, such as a transform, a loss or an
            encoder, is copied for the run.
    """
    cls = model_class(model)
    with joined(device) as (ranks, device):
        shared = None
        if ranks.rank == 0:
            source = data if isinstance(data, Source) else Source(data, raw_dir)
            plan = Plan(cls, source, settings, out, resume, warm_start, freeze)
            module, task, frozen = plan.start(device)
            # These two refuse what they cannot do, before anything is written.
            choose(module, task, ranks)
            call(Trainer, plan.settings)
            if progress:
                print(*plan.lines, *task.describe(), sep='\n', file=sys.stderr)
            plan.write()
            shared = plan.folder.path, plan.settings, frozen
        own = {k: v for k, v in as_saved(settings).items() if isinstance(v, OwnPart)}
        path, settings, frozen = ranks.from_first(shared)
        settings |= own
        if ranks.size > 1:
            split = ranks.from_first(None if ranks.rank else task.split.to_dict())
            if ranks.rank > 0:
                module, task = build(cls, Split.from_dict(split), settings, device)

        folder = RunFolder(path)
        history = call(Trainer, settings).fit(
            module,
            task,
            checkpoint=folder.checkpoint,
            progress=progress,
            callbacks=callbacks,
            frozen=frozen,
        )
        run = Run(path, module, task, settings, history)
        with task.among(ranks):
            run.baseline, run.metrics = run._score_baseline(), run.evaluate()
    if ranks.rank == 0:
        _files.save_json(run.baseline, folder.baseline)
        _files.save_json(run.metrics, folder.metrics)
        loses, sentence = verdict(run)
        if loses:
            warnings.warn(sentence, stacklevel=2)
    return run
