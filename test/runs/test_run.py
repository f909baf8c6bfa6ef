import json
import tomllib
from pathlib import Path

import pytest
import torch
from helpers import KEY, ROOT, graph, resolve, train, write_log

import torch_geometric_gcl as gcl


def test_from_a_log_to_answers_in_its_own_ids():
    seen = write_log('log.csv')
    run = train(out='run')
    Path('log.csv').unlink()
    loaded = gcl.Run.load('run')
    lines = loaded.recommend('ann-3', k=100)
    assert lines == run.recommend(['ann-3'], k=100)
    assert {line.item for line in lines} == set(run.items) - seen['ann-3']
    assert [line.rank for line in lines] == list(range(1, len(lines) + 1))
    saved = json.loads(Path('run/metrics.json').read_text())
    assert saved == loaded.evaluate()
    assert saved.keys() == {'valid', 'test', 'best_epoch'}
    with pytest.raises(ValueError, match="Unknown user 'bob'"):
        run.recommend('bob')


def test_one_seed_gives_one_result():
    write_log('log.csv')
    first, again, other = (train(seed=seed) for seed in (1, 1, 2))
    assert first.metrics == again.metrics != other.metrics
    assert [run.path.name for run in (first, again)] == ['xsimgcl-log', 'xsimgcl-log-2']


def test_without_validation_every_epoch_runs():
    write_log('log.csv')
    run = train(valid_ratio=0, epochs=5, patience=1)
    assert run.metrics['valid'] == {} and run.metrics['best_epoch'] == 5


def test_a_user_without_history_gets_popular_items():
    data = graph([[0, 2], [1, 2], [1, 1]], 3, 4)
    run = train(data=data, valid_ratio=0, test_ratio=0, edge_type=KEY)
    with pytest.warns(UserWarning, match='most popular'):
        assert [line.item for line in run.recommend(2, k=2)] == ['2', '1']


def test_a_run_is_never_overwritten_or_mixed():
    write_log('log.csv')
    train(out='run')
    before = {file: file.read_bytes() for file in Path('run').iterdir()}
    with pytest.raises(FileExistsError, match='--resume'):
        train(out='run')
    with pytest.raises(ValueError, match='trained with noise='):
        train(out='run', resume=True, noise=0.9)
    with pytest.raises(ValueError, match='the model XSimGCL'):
        train('SimGCL', out='run', resume=True)
    write_log('log.csv', num_users=21)
    with pytest.raises(ValueError, match='other data'):
        train(out='run', resume=True)
    assert {file: file.read_bytes() for file in Path('run').iterdir()} == before


def test_an_interrupted_run_opens_and_resumes():
    def interrupt(record):
        raise KeyboardInterrupt

    write_log('log.csv')
    with pytest.raises(KeyboardInterrupt):
        train(out='run', epochs=3, callbacks=[interrupt])
    assert gcl.Run.load('run').metrics['best_epoch'] == 1
    resumed = gcl.train('XSimGCL', 'log.csv', out='run', resume=True, progress=False)
    assert resumed.model.embedding.equal(train(epochs=3).model.embedding)


@pytest.mark.parametrize('name', ['run.json', 'data.pt', 'checkpoint.pt'])
def test_a_damaged_file_is_named(name):
    write_log('log.csv')
    file = train(out='run').path / name
    file.write_bytes(file.read_bytes()[:100])
    with pytest.raises(ValueError, match=f'{name}.* is damaged'):
        gcl.Run.load('run')


def test_a_newer_format_is_refused():
    Path('run.json').write_text('{"format": 99}')
    with pytest.raises(ValueError, match='format 99.*upgrade'):
        gcl.Run.load('.')


def test_nothing_is_users_by_items():
    pairs = torch.stack([torch.arange(100).repeat(10), torch.randperm(10**5)[:1000]])
    data = graph(pairs.T, 10**5, 10**5)  # A dense matrix would take 40 GB.
    with torch.profiler.profile(profile_memory=True) as profile:
        train(data=data, epochs=1, embedding_dim=4)
    assert max(event.cpu_memory_usage for event in profile.events()) < 2**26


@pytest.mark.parametrize(
    'file',
    sorted((ROOT / 'torch_geometric_gcl/settings/presets').iterdir()),
    ids=lambda file: file.name,
)
def test_presets_name_real_settings(file):
    assert file.stem in ('default', 'fast', *gcl.datasets.DATASETS)
    kind = {'preset': 'fast' if file.stem == 'fast' else 'paper'}
    for name, preset in tomllib.loads(file.read_text()).items():
        shared = {'all': 'XSimGCL', 'data': 'XSimGCL', 'encoder': 'SoftmaxGCL'}
        cls = getattr(gcl.models, shared.get(name, name))
        found = resolve(cls, file.stem, kind)
        assert name in ('all', 'encoder') or found == resolve(
            cls, file.stem, kind | preset
        )
        assert preset.keys() <= found.keys()
