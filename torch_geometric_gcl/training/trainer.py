import math
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, Literal, cast

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor
from torch.optim.lr_scheduler import LRScheduler
from torch_geometric.data import HeteroData
from tqdm import tqdm

from torch_geometric_gcl._utils.config import Config
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.parking import any_parked, park
from torch_geometric_gcl._utils.ranks import Ranks
from torch_geometric_gcl.models import Model
from torch_geometric_gcl.ops.backends.buffers import release_spare, stepping
from torch_geometric_gcl.tasks import Task
from torch_geometric_gcl.tasks.base import Batches
from torch_geometric_gcl.training.checkpoint import restore, save, solve
from torch_geometric_gcl.training.history import History
from torch_geometric_gcl.training.parallel import Whole, choose
from torch_geometric_gcl.training.replay import Replay
from torch_geometric_gcl.training.schedule import make_schedule
from torch_geometric_gcl.training.seeding import seeded
from torch_geometric_gcl.training.step import (
    Step,
    freeze_rows,
    lowering,
    make_optimizer,
    train_step,
)

CHECK_EVERY = 32  # Steps between two looks at the loss; a GPU waits at each.


class Trainer(Config):
    r"""The training loop of every model: Adam, early stopping on validation, and a
    checkpoint after each epoch. It never reads the test split. Its attributes are its
    keywords."""

    epochs: PositiveInt = 300
    """The most epochs to run."""
    learning_rate: PositiveFloat = 1e-3
    """Adam's learning rate."""
    learning_rate_decay: Annotated[float, Field(ge=0, le=1)] = 1.0
    """The learning rate is multiplied by this after each epoch."""
    weight_decay: NonNegativeFloat = 0.0
    """Adam's weight decay."""
    patience: PositiveInt = 30
    """The training stops after so many epochs without a better validation score.
    Contrastive models can dip for 20 epochs before their real rise."""
    validate_every: PositiveInt = 1
    """The number of epochs between two validations."""
    seed: NonNegativeInt = 0
    """The seed of batches, negatives and views."""
    cuda_graph: bool = False
    """Whether a GPU records a step once per epoch and replays it, which saves the
    launches. It needs a model with fixed_shapes, and runs none of its Python."""
    decay_epochs: PositiveInt | None = None
    """The learning rate rises over the first 3% of so many epochs' steps, and then
    falls in a line. Any later epochs take 1% of it."""
    spectral_start: NonNegativeFloat = 0.0
    """If above 0, the table starts from the graph's singular vectors, with rows of this
    length."""
    precision: Literal['float32', 'bfloat16'] = 'float32'
    """With bfloat16, propagation moves half as many bytes, and a softmax over the
    graph multiplies in 16 bits. The weights, the sums and all answers keep 32."""

    def check(self, model: Model, task: Task) -> None:
        r"""Raises a :obj:`ValueError` if :meth:`fit` could not train this model."""
        if (
            self.spectral_start
            and model.is_trainable()
            and not hasattr(model, 'start_spectrally')
        ):
            raise InputError(
                f"{type(model).__name__} has no table for a 'spectral_start'"
            )
        if task.is_sampled:
            model.check_mode('sampled')
        choose(model, task, Ranks.current())

    def fit(
        self,
        model: Model,
        task: Task,
        *,
        checkpoint: str | Path | None = None,
        progress: bool = True,
        callbacks: Sequence[Callable[[dict[str, Any]], None]] = (),
        frozen: dict[str, Tensor] | None = None,
        serve: bool = False,
    ) -> History:
        r"""Trains :obj:`model` on its own device, and leaves it in evaluation
        mode with the weights of the best epoch. A model without a training loop is
        solved instead. If :mod:`torch.distributed` has a
        process group, all its ranks must call this, and share the work. Only rank 0
        then reads, writes, prints and calls back.

        Args:
            model (Model): The model, built on :obj:`task.split.train`.
            task (Task): The task.
            checkpoint (str or Path, optional): The file to save to after each
                epoch. If it exists, training goes on from it, and on the CPU
                ends with the very weights of an unbroken run.
            progress (bool, optional): Whether to show a bar and a line per
                epoch. (default: :obj:`True`)
            callbacks (List[callable], optional): Each is given the record of
                every epoch (see :class:`History`), once it is saved.
            frozen (Dict[str, torch.Tensor], optional): By the name of a parameter,
                the indices of rows, or a mask of entries, that must not move, by
                weight decay either.
            serve (bool, optional): Whether a ranking model is validated in its
                :meth:`~torch_geometric_gcl.models.RankingModel.serve` mode, and may
                stay so. The last validation's lists then need not be made again.
                (default: :obj:`False`)

        Raises:
            FloatingPointError: If a loss term or a weight is not finite. The
                checkpoint then still holds the last good epoch.
        """
        self.check(model, task)
        path = None if checkpoint is None else Path(checkpoint)
        way = choose(model, task, Ranks.current())
        if not model.is_trainable():
            solve(path if way.ranks.rank == 0 else None, model.eval())
            return History()
        dtype = getattr(torch, self.precision)
        is_new = way.ranks.from_first(not (path and path.exists()))

        def start() -> None:
            if self.spectral_start and is_new:
                with lowering(model.device, dtype):
                    cast(Any, model).start_spectrally(self.spectral_start)
                release_spare()

        if way.ranks.rank == 0 and not way.shares_start:
            start()
        serve &= way.ranks.size == 1 and hasattr(model, 'serve')
        if way.ranks.rank > 0:
            progress, callbacks = False, ()
        with way.sharing():
            if way.shares_start:
                start()
            optimizer = make_optimizer(
                model,
                self.learning_rate,
                self.weight_decay,
                dtype,
            )
            history, best = restore(path, way, optimizer)
            for name, rows in (frozen or {}).items():
                weight = model.get_parameter(name)
                freeze_rows(optimizer, weight, way.own_rows(weight, rows))
            batches, done = way.batches(), len(history.epochs)
            schedule = make_schedule(
                optimizer,
                len(batches),
                done,
                self.learning_rate_decay,
                self.decay_epochs,
            )
            while not self.is_done(history):
                epoch = len(history.epochs) + 1
                record = self._epoch(way, schedule, batches, epoch, progress, serve)
                if is_best := history.add(record, task.monitor, task.maximize):
                    best.clear()  # Frees the old copy first.
                    goes_on = not self.is_done(history)
                    for name, value in model.state_dict().items():
                        best[name] = value.to('cpu', copy=goes_on)
                if path is not None:
                    save(path, way, optimizer, history, best)
                if progress:
                    tqdm.write(_line(record, task.monitor, is_best), file=sys.stderr)
                for callback in callbacks:
                    callback(record)
            is_served = serve and done < history.best_epoch == len(history.epochs)
            if not is_served:
                model.load_state_dict(best)
        if not is_served:
            model.eval()
        return history

    def _epoch(
        self,
        way: Whole,
        schedule: LRScheduler,
        batches: Batches,
        epoch: int,
        progress: bool,
        serve: bool,
    ) -> dict[str, Any]:
        def step(batch: HeteroData) -> dict[str, Tensor]:
            return way.overall(train_step(way, schedule.optimizer, batch, dtype))

        dtype = getattr(torch, self.precision)
        model, start = way.model, time.perf_counter()
        replayable = model.fixed_shapes and model.device.type == 'cuda'
        replay = self.cuda_graph and replayable and way.ranks.size == 1
        with seeded(self.seed, epoch, model.device):
            run = Replay(step, model.device) if replay else step
            with stepping(len(batches)):
                loss = _train_epoch(model, run, schedule, batches, epoch, progress)
            model.eval().zero_grad()
            if epoch == self.epochs and any_parked():
                # Only the checkpoint still needs Adam's state.
                for moments in schedule.optimizer.state.values():
                    park(*moments.values(), parts=way.ranks.size)
            due = epoch % self.validate_every == 0
            valid = _validate(way, serve) if due else {}
        seconds = time.perf_counter() - start
        return {'epoch': epoch, 'loss': loss, 'valid': valid, 'seconds': seconds}

    def is_done(self, history: History) -> bool:
        done = len(history.epochs)
        just_validated = done > 0 and bool(history.epochs[-1]['valid'])
        stalled = just_validated and done - history.best_epoch >= self.patience
        return done >= self.epochs or stalled


def _validate(way: Whole, serve: bool) -> dict[str, float]:
    task, sign = way.task, 1 if way.task.maximize else -1
    if 'valid' in task.targets:
        way.model.calibrate(lambda: sign * task.validation_score(way.module))
    if serve:
        cast(Any, way.model).serve()
    return task.validate(way.module)


def _train_epoch(
    model: Model,
    step: Step,
    schedule: LRScheduler,
    batches: Batches,
    epoch: int,
    progress: bool,
) -> dict[str, float]:
    """Returns the mean of each term."""
    model.train()
    model.on_epoch_start(epoch)
    values: dict[str, list[float]] = defaultdict(list)
    unread: list[tuple[str, Tensor]] = []
    with tqdm(
        batches, f'epoch {epoch}', leave=False, disable=None if progress else True
    ) as bar:
        for done, batch in enumerate(bar, start=1):
            unread += step(batch).items()
            schedule.step()
            if done % CHECK_EVERY and done < len(batches):
                continue
            terms = torch.stack(
                [x.float().view(()).to(model.device) for _, x in unread]
            )
            for (name, _), term in zip(unread, terms.tolist(), strict=True):
                values[name].append(term)
                if not math.isfinite(term):
                    raise _diverged(f"The loss term '{name}'", epoch)
            unread.clear()
            bar.set_postfix({name: seen[-1] for name, seen in values.items()})
    model.zero_grad()
    for name, weight in model.named_parameters():
        if weight.numel() and not torch.stack(weight.aminmax()).isfinite().all():
            raise _diverged(f"The parameter '{name}'", epoch)
    return {name: fmean(seen) for name, seen in values.items()}


def _diverged(what: str, epoch: int) -> FloatingPointError:
    return FloatingPointError(
        f'{what} is not finite in epoch {epoch}; any checkpoint still holds the epoch '
        "before. Try a lower 'learning_rate', or a lower weight for that term"
    )


def _line(record: dict[str, Any], monitor: str, is_best: bool) -> str:
    parts = [f'epoch {record["epoch"]:>3}']
    parts += [f'{name} {value:.4g}' for name, value in record['loss'].items()]
    parts += [f'{record["seconds"]:.1f}s']
    if record['valid']:
        parts += [f'valid {monitor} {record["valid"][monitor]:.4f}' + ' *' * is_best]
    return '  '.join(parts)
