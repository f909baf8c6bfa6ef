"""Counts what each of two processes holds and sends in a step of XSimGCL, with the
table shared out by columns, and under DistributedDataParallel."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
import torch.distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook

import torch_geometric_gcl as gcl
from benchmark.graphs import power_law
from benchmark.results import record
from torch_geometric_gcl._utils.ranks import ALONE, Ranks
from torch_geometric_gcl.training.parallel import ByColumns, ByRows, Whole
from torch_geometric_gcl.training.step import make_optimizer, train_step

SIZE = 2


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


def main(args: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--scales', nargs='+', type=float, default=[1, 10])
    scales = parser.parse_args(args).scales
    with TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(work, (Path(folder, 'store'), scales), SIZE)


if __name__ == '__main__':
    main()
