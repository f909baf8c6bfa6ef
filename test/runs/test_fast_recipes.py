import tomllib

import pytest
import torch
from helpers import ROOT, build, graph, resolve, train, write_log

import torch_geometric_gcl as gcl
from torch_geometric_gcl.settings.sizes import by_size
from torch_geometric_gcl.testing import check_model
from torch_geometric_gcl.training.schedule import make_schedule
from torch_geometric_gcl.training.step import make_optimizer

XSimGCL = gcl.models.XSimGCL
FAST = tomllib.loads(
    (ROOT / 'torch_geometric_gcl/settings/presets/fast.toml').read_text()
)


@pytest.mark.parametrize('name', [name for name in FAST if name in gcl.models.ZOO])
def test_each_recipe_keeps_the_contract(name):
    check_model(gcl.models.ZOO[name], preset='fast', embedding_dim=16, batch_size=512)


@pytest.mark.parametrize(
    ('dataset', 'asked', 'got'),
    [
        (None, None, 'fast'),
        ('sports', None, 'fast'),
        ('lastfm', None, 'paper'),
        ('lastfm', 'fast', 'fast'),
        (None, 'paper', 'paper'),
    ],
)
def test_which_preset_a_run_gets(dataset, asked, got):
    settings = resolve(XSimGCL, dataset, {'preset': asked} if asked else {})
    assert settings['preset'] == got
    assert (
        bool(settings['decay_epochs'])
        == bool(settings['spectral_start'])
        == (got == 'fast')
    )


def test_paper_is_what_the_first_release_ran():
    saved = gcl.Run.load(ROOT / 'test/released/format-1/SGL').settings
    given = {
        key: saved[key]
        for key in ('embedding_dim', 'epochs', 'batch_size', 'cutoffs', 'encoding')
    }
    assert (
        resolve(
            gcl.models.SGL,
            None,
            given | {'preset': 'paper', 'split': 'random', 'min_rating': None},
        ).items()
        >= saved.items()
    )


def test_mistaken_presets(cli):
    write_log('log.csv')
    assert "'preset' must be 'fast' or" in cli('info SGL --preset quick', status=1)
    with pytest.warns(UserWarning, match='RCL has no fast recipe'):
        train('RCL', preset='fast')
    with pytest.raises(ValueError, match="SimCLR has no table for a 'spectral_start'"):
        train('SimCLR', 'demo', spectral_start=1)
    with pytest.warns(UserWarning, match="draws no negatives.*'negatives'"):
        train(ranking_loss='BatchSoftmaxLoss()', negatives='hard')


def test_an_epoch_of_a_large_graph_has_no_more_steps():
    def steps(count):
        data = graph(torch.zeros(count, 2), count // 20, count // 20)
        settings = by_size(resolve(XSimGCL, None, {}), data)
        assert settings['epochs'] == settings['decay_epochs'] == 3
        return -(-count // settings['batch_size'])

    assert steps(10**6) == steps(4 * 10**6) == 140


def test_the_schedule_rises_falls_and_resumes():
    def rates(done):
        optimizer = make_optimizer(build(gcl.models.MFBPR)[0], 2.0)
        schedule = make_schedule(optimizer, 50, done, 1.0, 2)
        for _ in range(150 - 50 * done):
            yield optimizer.param_groups[0]['lr']
            optimizer.step()
            schedule.step()

    wanted = [2 / 3, 4 / 3, 2, *(2 * n / 97 for n in range(97, 0, -1)), *[0.02] * 50]
    assert [*rates(0)] == pytest.approx(wanted)
    assert [*rates(1)] == pytest.approx(wanted[50:])


def test_a_spectral_start_ranks_well_before_any_step_and_spares_a_warm_start():
    options = {'epochs': 1, 'learning_rate': 1e-12, 'embedding_dim': 16}
    cold, warm = (
        train('LightGCN', 'demo', spectral_start=x, **options) for x in (0, 2)
    )
    assert warm.metrics['valid']['recall@20'] > 1.2 * cold.metrics['valid']['recall@20']
    assert warm.model.embedding.norm(dim=1).median().item() == pytest.approx(
        2, rel=0.05
    )
    again = train('LightGCN', 'demo', warm_start=cold.path, preset='fast', **options)
    assert again.model.embedding.allclose(cold.model.embedding, atol=1e-6)


def test_a_sample_chooses_the_epoch_and_all_users_are_reported():
    sampled, whole = (
        train(data='demo', epochs=1, valid_users=n, split='random') for n in (100, None)
    )
    assert sampled.metrics == whole.metrics
    assert whole.history.epochs[0]['valid'] == whole.metrics['valid']
    hits = 100 * sampled.history.epochs[0]['valid']['hit_ratio@20']
    assert hits == pytest.approx(round(hits), abs=1e-3) and 0 < hits < 100
