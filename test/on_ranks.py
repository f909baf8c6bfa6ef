"""Starting real processes on the loopback interface."""

import multiprocessing
import os
import socket
import sys
from contextlib import nullcontext, suppress

import pytest
import torch
from helpers import assert_near, train

import torch_geometric_gcl as gcl

# An odd width and batch, so that the ranks' shares differ.
SMALL = {'embedding_dim': 10, 'batch_size': 131, 'cutoffs': [5], 'epochs': 3}


def on_ranks(count, work):
    """Runs `work(rank)` in the folder `rank-N`, so that ranks share no file. Gives
    each one's exit code, and leaves what it printed in `printed-N`."""
    with socket.socket() as probe:
        probe.bind(('127.0.0.1', 0))
        port = probe.getsockname()[1]

    def run(rank):
        group = {'RANK': rank, 'WORLD_SIZE': count, 'MASTER_PORT': port}
        os.environ.update({key: str(value) for key, value in group.items()})
        os.environ.update(MASTER_ADDR='127.0.0.1', GLOO_SOCKET_IFNAME='lo')
        with open(f'printed-{rank}', 'w', buffering=1) as printed:
            sys.stdout = sys.stderr = printed
            os.makedirs(f'rank-{rank}', exist_ok=True)
            os.chdir(f'rank-{rank}')
            try:
                work(rank)
            finally:
                sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__

    context = multiprocessing.get_context('fork')
    processes = [context.Process(target=run, args=(n,)) for n in range(count)]
    for process in processes:
        process.start()
    for process in processes:
        process.join(120)
        process.kill()  # If it hangs.
    return [process.exitcode for process in processes]


def together(count, *args, **options):
    def work(rank):
        run = train(*args, out='run', resume=True, **options)
        state = None
        with suppress(ValueError) if rank else nullcontext():  # It had only a shard.
            state = run.model.state_dict()
        torch.save([run.metrics, state], f'../result-{rank}')

    assert on_ranks(count, work) == [0] * count
    run = gcl.Run.load('rank-0/run')
    for rank in range(count):
        metrics, state = torch.load(f'result-{rank}')
        assert metrics == run.metrics == run.evaluate()
        if state is not None:
            torch.testing.assert_close(state, run.model.state_dict(), rtol=0, atol=0)
        assert rank == 0 or os.listdir(f'rank-{rank}') == []
    return run


def assert_follows(run, alone):
    for ours, theirs in zip(run.history.epochs, alone.history.epochs, strict=True):
        assert ours['loss'] == pytest.approx(theirs['loss'], rel=1e-4)
    ours, theirs = (torch.load(r.path / 'checkpoint.pt')['model'] for r in (run, alone))
    for name, weight in theirs.items():
        assert_near(ours[name], weight, 1e-3)
