"""The training step as a GPU runs it: on the Triton kernels, without waiting."""

from functools import partial
from itertools import islice

import pytest
import torch
from helpers import LEARNED, assert_near, build

from torch_geometric_gcl import models, ops
from torch_geometric_gcl.training import replay
from torch_geometric_gcl.training.step import make_optimizer, train_step

# Each makes the host read a value, or a shape that depends on values.
WAITS = (
    'aten::_local_scalar_dense',
    'aten::_unique',
    'aten::bincount',
    'aten::equal',
    'aten::masked_select',
    'aten::nonzero',
    'aten::unique',
)
# These read on the CPU only.
EXEMPT = ('aten::_assert_async', 'aten::_fused_adam_', 'aten::repeat_interleave')


def start(cls, device, **options):
    torch.manual_seed(0)
    model, batches = build(cls, device, embedding_dim=8, **options)
    model.on_epoch_start(99)
    step = partial(train_step, model, make_optimizer(model, 0.01))
    return model, step, batches


def test_steps_on_triton_follow_the_reference(triton_device):
    def losses():
        model, step, loader = start(models.XSimGCL, triton_device)
        terms = [torch.stack([*step(batch).values()]) for batch in islice(loader, 4)]
        return torch.stack(terms), model.embedding

    actual = losses()
    with ops.use_backend('reference'):
        expected = losses()
    torch.testing.assert_close(actual[0], expected[0], rtol=1e-4, atol=0)
    assert_near(actual[1], expected[1], 1e-3)


def waits(work):
    def ancestors(event):
        return [event.name, *ancestors(event.cpu_parent)] if event else []

    with torch.profiler.profile() as profile:
        work()
    found = [ancestors(e) for e in profile.events() if e.name.startswith(WAITS)]
    return [path for path in found if not set(path) & set(EXEMPT)]


@pytest.mark.parametrize('cls', [cls for cls in LEARNED if cls.fixed_shapes])
def test_a_step_never_makes_the_host_wait(triton_device, monkeypatch, cls):
    _, step, loader = start(cls, triton_device)
    batches = iter(loader)
    with ops.use_backend('reference'):
        step(next(batches))
    monkeypatch.setattr('torch_geometric_gcl._utils.check.on_host', lambda value: False)
    assert waits(lambda: step(next(batches))) == []


def test_waiting_is_noticed():
    x = torch.arange(3)
    assert all(map(waits, [x.unique, x.sum().item, lambda: x[x > 0]]))


def test_a_replayed_step_trains_as_the_ordinary_one(monkeypatch):
    device = torch.device('cuda' if torch.cuda.is_available() else 'cpu')
    if device.type == 'cpu':  # Like a recording, this sees only its own batch.
        monkeypatch.setattr(replay, 'record', lambda work, device: work)

    def losses(wrap):
        _, step, loader = start(models.LightGCN, device)
        step, batches = wrap(step), [*loader, *loader]
        assert len(batches[-1]['user'].src_index) < 12
        return torch.stack([step(batch)['bpr'] for batch in batches])

    assert_near(losses(partial(replay.Replay, device=device)), losses(lambda s: s))


def test_a_replay_warms_up_on_a_side_stream():
    streams = []

    def step(batch):
        streams.append(torch.cpu.current_stream())
        return {}

    _, _, loader = start(models.LightGCN, 'cpu')
    main, run = torch.cpu.current_stream(), replay.Replay(step, torch.device('cpu'))
    for _ in range(replay.WARM_UP):
        run(next(iter(loader)))
    assert len(streams) == replay.WARM_UP and main not in streams
    assert torch.cpu.current_stream() is main
