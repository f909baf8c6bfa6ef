import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch

from torch_geometric_gcl._utils import devices
from torch_geometric_gcl._utils.memory import naming_sizes
from torch_geometric_gcl._utils.ranks import Ranks, refuse_several
from torch_geometric_gcl.models import Model
from torch_geometric_gcl.pipeline.answering.run import Run
from torch_geometric_gcl.pipeline.answering.scores import verdict
from torch_geometric_gcl.pipeline.auto import Auto
from torch_geometric_gcl.pipeline.claiming import claimed
from torch_geometric_gcl.pipeline.making.auto_run import run_auto
from torch_geometric_gcl.pipeline.making.carrying_out import Options, carry_out
from torch_geometric_gcl.pipeline.making.plan import Plan
from torch_geometric_gcl.pipeline.making.source import Source
from torch_geometric_gcl.pipeline.making.warm_start import served_model
from torch_geometric_gcl.pipeline.settings import model_class


def train(
    model: str | type[Model],
    data: Any,
    *,
    raw_dir: str | Path | None = None,
    items: Any = None,
    out: str | Path | None = None,
    device: torch.device | str = 'cpu',
    resume: bool = False,
    warm_start: str | Path | None = None,
    freeze: bool = False,
    drop_missing: bool = False,
    refit: bool = False,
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
        model (str or type): :obj:`"Auto"`, a name from the zoo, a subclass of
            :class:`~torch_geometric_gcl.models.Model`, or :obj:`"module:Class"`.
        data (Any): A dataset's name, a :class:`~torch_geometric.data.HeteroData`, a
            :class:`~torch_geometric_gcl.data.Split`, or whatever
            :func:`~torch_geometric_gcl.data.read_interactions` takes.
        raw_dir (str or Path, optional): A folder with the named dataset's
            files, to read instead of downloading them.
        items (Any, optional): A table about the items, to learn from and to show (see
            :func:`~torch_geometric_gcl.data.add_item_table`).
        out (str or Path, optional): The run folder. An existing run is never
            overwritten, and a second writer is refused.
            (default: a new folder under :obj:`runs/`)
        device (torch.device or str, optional): Where to train; :obj:`"auto"` is the
            GPU, if there is one. (default: :obj:`"cpu"`)
        resume (bool, optional): Goes on with the run in :obj:`out`, if there
            is one. Only :obj:`epochs` and :obj:`patience` may change.
            (default: :obj:`False`)
        warm_start (str or Path, optional): A run to take the settings and the first
            weights from. Users and items are matched by id. Its pairs are kept, so
            :obj:`data` may be only the new rows, and none that it has learned is held
            out. Auto goes on with the model that it serves. (default: :obj:`None`)
        freeze (bool, optional): Whether the rows of its users and items must stay
            as they are. (default: :obj:`False`)
        drop_missing (bool, optional): Whether to drop its pairs that :obj:`data` lacks.
            (default: :obj:`False`)
        refit (bool, optional): After scoring, fits the chosen settings again on all
            rows, and serves that model. The metrics are those from before.
            (default: :obj:`False`)
        progress (bool, optional): Whether to report on standard error.
            (default: :obj:`True`)
        callbacks (List[callable], optional): See
            :meth:`~torch_geometric_gcl.training.Trainer.fit`.
        **settings (optional): Keywords of the model, its task, the reader, the filter,
            the split and the :class:`~torch_geometric_gcl.training.Trainer`. A named
            dataset brings its own defaults. A part, such as a transform, a loss or an
            encoder, is copied for the run. :obj:`preset` is :obj:`"fast"` or
            :obj:`"paper"`, and :obj:`minutes` is the time that Auto may take.
    """
    cls, started = model_class(model), time.perf_counter()
    if cls is Auto and warm_start:
        cls = model_class(served_model(warm_start))
        settings.pop('minutes', None)  # It is a limit on a search.

    def plan() -> Plan:
        source = data if isinstance(data, Source) else Source(data, raw_dir, items)
        name = f'{cls.__name__.lower()}-{source.label}'
        folder = stack.enter_context(claimed(out, name, resume))
        made = Plan(
            cls,
            source,
            settings,
            folder.path,
            resume,
            warm_start,
            freeze,
            refit,
            drop_missing,
        )
        stack.enter_context(naming_sizes(made.settings))
        return made

    options = Options(devices.chosen(device), progress, callbacks)
    with ExitStack() as stack:
        if cls is Auto:
            refuse_several('Auto')
            run = run_auto(plan(), options, started)
        else:
            run = carry_out(cls, plan, settings, options)
    loses, sentence = verdict(run)
    if loses and Ranks.current().rank == 0:
        warnings.warn(sentence, stacklevel=2)
    return run
