"""Counts what each of two processes holds and sends in a step of XSimGCL, with the
table shared out by columns, and under DistributedDataParallel. It then measures the
peak memory of each rank that trains SoftmaxGCL on its share of the users."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
import torch.distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook

import torch_geometric_gcl as gcl
from benchmark.graphs import power_law
from benchmark.linear import FIXED
from benchmark.memory import resident_peak
from benchmark.results import record
from benchmark.scale import FewUsers, apart, import_all, write_log
from torch_geometric_gcl._utils.ranks import ALONE, Ranks
from torch_geometric_gcl.training.parallel import ByColumns, ByRows, Whole
from torch_geometric_gcl.training.step import make_optimizer, train_step

SIZE, WAYS = 2, ('columns', 'users')


def one_step(way: Whole) -> tuple[int, int]:
    """The bytes of the table, its gradient and Adam's state, and those sent. Of two
    ranks, each sends its whole input to a gather or a reduction."""
    with (
        way.sharing(),
        patch.object(dist, 'all_gather', wraps=dist.all_gather) as gather,
        patch.object(dist, 'all_reduce', wraps=dist.all_reduce) as reduce,
    ):
        if isinstance(way, ByRows):  # Its own reduction, but where it can be seen.
            way._loss.register_comm_hook(None, allreduce_hook)
        optimizer, table = make_optimizer(way.model), way.model.embedding
        train_step(way, optimizer, next(iter(way.batches())))
        held = table, table.grad, *optimizer.state[table].values()
        calls = *gather.call_args_list, *reduce.call_args_list
        sent = sum(call.args[-1].nbytes for call in calls)
        return sum(x.untyped_storage().nbytes() for x in held), sent


def work(rank: int, store: Path, scales: list[float]) -> None:
    torch.set_num_threads(1)
    dist.init_process_group('gloo', store.as_uri(), rank=rank, world_size=SIZE)
    ranks = Ranks.current()
    for scale in scales:
        task, cells = gcl.tasks.RankingTask(gcl.data.Split(power_law(scale))), []
        for kind, among in ((Whole, ALONE), (ByColumns, ranks), (ByRows, ranks)):
            model = gcl.models.XSimGCL(task.split.train)
            cells.append(one_step(kind(model, task, among)))
        (alone, _), (shard, gathered), (_, reduced) = cells
        if rank == 0:
            sizes = {'alone': alone, 'held': shard, 'sent': gathered, 'ddp': reduced}
            record('ranks', f'{scale:g}', {k: x / 1e6 for k, x in sizes.items()})
    dist.destroy_process_group()


def train_on_users(
    rank: int, size: int, folder: Path, scale: float, width: int
) -> None:
    """The memory is counted beyond the imports. The first rank reads and cuts the whole
    log, so the peak from the start of the training on is measured apart."""
    peaks, sent = [], []

    class SoftmaxGCL(gcl.models.SoftmaxGCL):
        task = type('Few', (FewUsers, gcl.tasks.WholeGraphTask), {})

        def start_spectrally(self, *args) -> None:
            peaks.append(resident_peak())
            Path('/proc/self/clear_refs').write_text('5')
            super().start_spectrally(*args)

        def on_epoch_start(self, epoch: int) -> None:
            sent.clear()

        def calibrate(self, validate) -> None:
            figures['sent'] = sum(sent) / settings['num_steps'] / 1e6
            super().calibrate(validate)

    def all_reduce(x: torch.Tensor, reduce=dist.all_reduce, **options) -> None:
        sent.append(2 * (size - 1) / size * x.nbytes)  # As in a ring.
        reduce(x, **options)

    torch.set_num_threads(1)
    import_all()
    store = (folder / f'store-{size}').as_uri()
    dist.init_process_group('gloo', store, rank=rank, world_size=size)
    imports, figures = resident_peak(), {}
    settings = FIXED | {'num_steps': 3, 'embedding_dim': width}
    options = {'out': folder / f'run-{size}', 'refit': False, 'progress': False}
    with patch.object(dist, 'all_reduce', all_reduce):
        run = gcl.train(SoftmaxGCL, folder / 'log.csv', **options, **settings)
    figures |= {
        'recall': run.metrics['test']['recall@20'],
        'training': (resident_peak() - imports) / 1e9,
        'peak': (max(*peaks, resident_peak()) - imports) / 1e9,
    }
    if size == 1:
        (folder / 'alone').write_text(str(figures['peak']))
    figures['share'] = figures['peak'] / float((folder / 'alone').read_text())
    record('shares', f'{scale:g}, {width}, rank {rank} of {size}', figures, settings)
    dist.destroy_process_group()


def main(args: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--scales', nargs='+', type=float, default=[1, 10])
    parser.add_argument('--only', nargs='+', choices=WAYS, default=WAYS)
    parser.add_argument('--ranks', type=int, default=4, help='that share the users')
    parser.add_argument('--width', type=int, default=FIXED['embedding_dim'])
    options = parser.parse_args(args)
    spawn = torch.multiprocessing.spawn
    if 'columns' in options.only:
        with TemporaryDirectory() as folder:
            spawn(work, (Path(folder, 'store'), options.scales), SIZE)
    for scale in options.scales if 'users' in options.only else ():
        with TemporaryDirectory() as folder:
            apart(write_log, scale, Path(folder, 'log.csv'))
            for size in (1, options.ranks):
                spawn(train_on_users, (size, Path(folder), scale, options.width), size)


if __name__ == '__main__':
    main()
