import os
from pathlib import Path

import pytest
import torch
from helpers import KEY, random_graph, small_demo, train

from torch_geometric_gcl.data import split_edges
from torch_geometric_gcl.models import MFBPR, XSimGCL
from torch_geometric_gcl.tasks import RankingTask
from torch_geometric_gcl.training import Trainer


class Scripted(RankingTask):
    """Its validation scores are given, and it keeps the weights that it saw."""

    def __init__(self, scores):
        super().__init__(split_edges(random_graph()))
        self.scores, self.seen = iter(scores), []

    def evaluate(self, model, part):
        self.seen.append(model.embedding.detach().clone())
        return {self.monitor: next(self.scores)}


def fit(task, cls=XSimGCL, checkpoint=None, **options):
    torch.manual_seed(0)
    model = cls(task.split.train)
    history = Trainer(**options).fit(model, task, checkpoint=checkpoint, progress=False)
    return model.embedding.detach(), history


def test_early_stopping_survives_a_dip_and_keeps_the_best():
    task = Scripted([0.03, 0.06, 0.085] + [0.055] * 19 + [0.1, 0.25] + [0.2] * 99)
    weights, history = fit(task)
    assert (history.best_epoch, len(history.epochs)) == (24, 54)
    assert weights.equal(task.seen[23])
    assert history.epochs[0]['loss'].keys() == {'bpr', 'contrast', 'l2'}


def test_validating_now_and_then():
    _, history = fit(Scripted([0.2, 0.1, 0.1]), validate_every=3, patience=4)
    assert (history.best_epoch, len(history.epochs)) == (3, 9)


def test_a_resumed_run_keeps_its_best_epoch_and_its_patience():
    scores = [0.1, 0.3, 0.2, 0.2, 0.2, 0.9]
    task = Scripted(scores)
    expected, unbroken = fit(task, patience=3)
    task.scores = iter(scores)
    fit(task, checkpoint='state.pt', epochs=3, patience=3)
    actual, resumed = fit(task, checkpoint='state.pt', patience=3)
    assert actual.equal(expected) and task.seen[4].equal(task.seen[-1])
    assert (resumed.best_epoch, len(resumed.epochs)) == (2, 5)
    assert resumed.epochs[-1]['loss'] == unbroken.epochs[-1]['loss']


def test_the_learning_rate_decays_across_a_resume():
    task, options = (
        Scripted([0.1] * 3),
        {'learning_rate': 0.01, 'learning_rate_decay': 0.1},
    )
    task.batch_size = 10**6  # One step, in which Adam moves by about the rate.
    fit(task, MFBPR, 'state.pt', epochs=2, **options)
    fit(task, MFBPR, 'state.pt', epochs=3, **options)
    moves = torch.stack(task.seen).diff(dim=0).abs().amax((1, 2))
    assert moves.tolist() == pytest.approx([1e-3, 1e-4], rel=0.02)


def test_the_test_split_chooses_nothing():
    data, runs = random_graph(30, 40), []
    pairs = data[KEY].edge_index
    for test in (pairs[:, :20], pairs[:, 20:40]):
        data[KEY].edge_index, data[KEY].edge_label_index = pairs[:, 40:], test
        runs.append(fit(RankingTask(split_edges(data)), patience=2))
    assert runs[0][0].equal(runs[1][0])
    assert len(runs[0][1].epochs) == len(runs[1][1].epochs)


def test_the_seed_counts_and_the_callers_generator_is_left_alone():
    task = RankingTask(split_edges(random_graph()))
    assert not fit(task, epochs=1, seed=1)[0].equal(fit(task, epochs=1, seed=2)[0])
    model, state = MFBPR(task.split.train), torch.get_rng_state()
    Trainer(epochs=1).fit(model, task, progress=False)
    assert torch.get_rng_state().equal(state)


class Exploding(MFBPR):
    def on_epoch_start(self, epoch):
        self.extra = torch.tensor(torch.inf if epoch == 3 else 0.0)

    def loss(self, batch):
        return {**super().loss(batch), 'extra': self.extra}


def test_a_non_finite_loss_is_named_and_the_checkpoint_kept():
    with pytest.raises(FloatingPointError, match="'extra' is not finite in epoch 3"):
        fit(Scripted([0.1] * 9), Exploding, 'state.pt')
    state = torch.load('state.pt', weights_only=True)
    assert len(state['history']['epochs']) == 2
    assert state['model']['embedding'].isfinite().all()


def test_a_failed_save_leaves_the_old_checkpoint(monkeypatch):
    task = Scripted([0.1] * 9)
    fit(task, checkpoint='state.pt', epochs=1)
    before = Path('state.pt').read_bytes()

    def fail(value, file):
        file.write(b'half')
        raise OSError('No space left on device')

    monkeypatch.setattr(torch, 'save', fail)
    with pytest.raises(OSError, match='No space'):
        fit(task, checkpoint='state.pt', epochs=2)
    assert Path('state.pt').read_bytes() == before
    assert os.listdir() == ['state.pt']


@pytest.mark.parametrize('name', ['XSimGCL', 'SGL', 'AdaGCL', 'SASRec'])
def test_bfloat16_trains_nearly_alike_and_keeps_float32_weights(name):
    wide, narrow = (
        train(name, small_demo(name), precision=x) for x in ('float32', 'bfloat16')
    )
    losses = [sum(run.history.epochs[-1]['loss'].values()) for run in (wide, narrow)]
    assert losses[0] != losses[1] == pytest.approx(losses[0], rel=0.02)
    assert {x.dtype for x in narrow.model.parameters()} == {torch.float32}
