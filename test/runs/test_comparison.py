import csv
from pathlib import Path
from statistics import fmean, stdev

import pytest
import torch
from helpers import pair_set, train, write_log

import torch_geometric_gcl as gcl
from torch_geometric_gcl.metrics import paired_test


def compare(models=('LightGCN', 'ItemKNN'), data='log.csv', **options):
    write_log(data, num_users=40)
    usual = {'epochs': 2, 'seeds': 2, 'cutoffs': [5], 'progress': False, 'out': 'all'}
    return gcl.compare(models, data, **usual | options)


def test_means_spreads_and_p_values():
    rows = {row['model']: row for row in compare().rows}
    assert [(name, row['seeds']) for name, row in rows.items()] == [
        ('LightGCN', 2),
        ('ItemKNN', 1),
        ('Popularity', 1),
    ]
    knn, *runs = map(gcl.Run.load, sorted(Path('all').iterdir()))
    assert all(run.model.edge_index.equal(knn.model.edge_index) for run in runs)
    recalls = [run.metrics['test']['recall@5'] for run in runs]
    assert rows['LightGCN']['recall@5'] == fmean(recalls)
    assert rows['LightGCN']['recall@5_std'] == stdev(recalls) > 0

    def by_user(*models):
        scores = [knn.task.user_scores(model, 'test') for model in models]
        order = sorted(
            range(len(users := scores[0][1])), key=lambda n: knn.users[users[n]]
        )
        return torch.stack([values[order] for *_, values in scores]).mean(0)

    scores = {
        'LightGCN': by_user(*(run.model for run in runs)),
        'ItemKNN': by_user(knn.model),
        'Popularity': by_user(gcl.models.Popularity(knn.task.split.train)),
    }
    [best] = [scores.pop(name) for name in rows if rows[name]['p_value'] is None]
    (low, first), (high, second) = sorted(
        (paired_test(best, x), name) for name, x in scores.items()
    )
    assert rows[first]['p_value'] == 2 * low
    assert rows[second]['p_value'] == max(2 * low, high)


def test_names_stay_text_in_every_format():
    model = type('=a_b|c', (gcl.models.ItemKNN,), {})
    result = compare([model], data='50%_#{x}&$.csv')
    assert r'| =a\_b\|c | 1 |' in result.table()
    latex = result.table('latex')
    assert r'50\%\_\#\{x\}\&\$' in latex and r'=a\_b\textbar{}c & 1 &' in latex
    assert next(csv.DictReader(result.table('csv').splitlines()))['model'] == "'=a_b|c"


def test_noise_is_added_to_training_alone():
    result = compare(['ItemKNN'], noise_ratios=[0.2])
    clean, noisy = (gcl.Run.load(path).task for path in sorted(Path('all').iterdir()))
    key = clean.edge_type
    old, new = (pair_set(task.split.train[key].edge_index) for task in (clean, noisy))
    assert old < new and 1.15 < len(new) / len(old) <= 1.2
    for ours, theirs in zip(noisy.split[1:3], clean.split[1:3], strict=True):
        assert ours[key].edge_label_index.equal(theirs[key].edge_label_index)
        assert not pair_set(ours[key].edge_label_index) & new
    result.plot('noise.svg')
    assert 'loss of accuracy' in Path('noise.svg').read_text()


@pytest.mark.parametrize(
    ('models', 'options', 'cause'),
    [
        (['SGL', 'RGCL'], {}, 'cannot share a split'),
        (['SGL'], {'nosie': 1}, "setting 'nosie'"),
        ({'SGL': {'test_ratio': 0.5}}, {}, 'same for all'),
        (['SGL'], {'test_ratio': 0}, 'needs a test split'),
        (['SGL', 'sgl'], {}, 'listed twice'),
        ([], {}, 'at least one'),
    ],
)
def test_bad_comparisons(models, options, cause):
    with pytest.raises(ValueError, match=cause):
        compare(models, **options)
    assert not Path('all').exists()


def test_labelled_variants_and_saved_runs():
    write_log('log.csv', num_users=40)
    saved = [train('LightGCN', cutoffs=[5], num_layers=depth) for depth in (0, 1)]
    rows = {
        'full': 'XSimGCL',
        '../plain': {'model': 'XSimGCL', 'contrast_weight': 0},
        'before': [saved[0], saved[1].path],
    }
    found = {row['model']: row for row in compare(rows).rows}
    assert list(found) == [*rows, 'Popularity']
    assert sum(row['p_value'] is None for row in found.values()) == 1
    recalls = [run.metrics['test']['recall@5'] for run in saved]
    assert found['before']['recall@5'] == fmean(recalls)
    weights = [
        gcl.Run.load(p).model.contrast_weight for p in sorted(Path('all').iterdir())
    ]
    assert [weight == 0 for weight in weights] == [True, True, False, False]
    with pytest.raises(ValueError, match="its own 'contrast_weight'"):
        compare({'../plain': 'XSimGCL'})


def test_saved_runs_must_share_the_split(cli):
    write_log('log.csv', num_users=40)
    train(seed=7, out='seven')
    line = 'compare old=seven quiet=XSimGCL --set quiet.noise=0 --seeds 1 '
    line += '--epochs 1 --out all'
    assert 'held out other pairs' in cli(f'{line} --data log.csv', status=1)
    assert "other 'cutoffs'" in cli(f'{line} --data seven --set cutoffs=[3]', status=1)
    assert '| old | 1 |' in cli(f'{line} --data seven')
    assert gcl.Run.load('all/quiet-7').settings['noise'] == 0
    assert 'listed twice' in cli('compare SGL sgl --data log.csv', status=1)
