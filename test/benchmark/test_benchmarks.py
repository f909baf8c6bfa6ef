"""The benchmarks at toy size. Nothing here asserts a speed."""

import json
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
import torch
from formulas import as_dense
from helpers import (
    ROOT,
    assert_near,
    build,
    by_user,
    pyg_root,
    real_data,
    shop,
    timed_log,
)
from visit_logs import baskets, clicks

import torch_geometric_gcl as gcl
from benchmark import (
    accuracy,
    block_races,
    commands,
    contrast,
    daily,
    fold_in,
    frontier,
    future,
    gpu,
    grace_races,
    linear,
    pipelines,
    plain,
    ranks,
    readme,
    recipe_pipelines,
    relations,
    results,
    scale,
    sequence_races,
    shares,
    speed,
    tables,
    visits,
    week,
)
from benchmark import text as titles
from benchmark.field import Field
from benchmark.graphs import power_law
from torch_geometric_gcl import models
from torch_geometric_gcl.ops.backends import cpp

pytestmark = pytest.mark.usefixtures('short_blends')

ONCE = ['--rounds', '1', '--burst', '0']
TOY_GPU = ['--device', 'cpu', '--scales', '0.004', *ONCE]


def measured(table):
    return {
        k: row['figures'] for k, row in results.load(results.MEASURED)[table].items()
    }


def test_speed():
    speed.main(['--generated', '0.004', *ONCE])
    assert len([x['ratio'] for x in measured('speed').values()]) >= len(speed.RACES)


def test_commands(monkeypatch):
    monkeypatch.setattr(commands, 'apart', lambda function, *args: function(*args))
    monkeypatch.setattr(commands, 'REPEATS', 1)
    monkeypatch.setattr(os, 'environ', os.environ.copy())
    Path('shop').mkdir()
    shop().to_csv('shop/log.csv', index=False)
    commands.main(['shop/log.csv'])
    rows = measured('commands shop')
    assert len(rows) == 6
    assert 0 < rows['train Auto']['kernels'] < 1


@pytest.fixture
def in_process(monkeypatch):
    monkeypatch.setattr(gpu, 'apart', lambda work, *args: work(*args))


def test_gpu_on_the_cpu(in_process):
    gpu.main([*TOY_GPU, '--minutes', '60'])
    checks = measured('gpu ops') | measured('gpu models')
    assert all(f'{name}, eager' in checks for name in models.ZOO)
    assert {figures['result'] for figures in checks.values()} == {'ok'}
    assert all(figures['ratio'] > 0 for figures in measured('gpu races').values())
    assert [x['recall'] > 0 for x in measured('gpu runs').values()] == [True] * 3


def test_gpu_goes_on_after_a_wrong_kernel_and_a_peer_without_memory(
    monkeypatch, in_process
):
    def too_large(*args, **options):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(cpp, 'softmax', lambda adj, x: x.clone())
    monkeypatch.setattr(plain, 'info_nce', too_large)
    with pytest.raises(SystemExit, match='Failed: softmax'):
        gpu.main([*TOY_GPU, '--only', 'races', 'ops'])
    races = measured('gpu races')
    assert races['InfoNCE, 0.004 x Yelp2018']['peers'] == {'dense': 'out of memory'}
    assert all('softmax' in figures['doubt'] for figures in races.values())


def test_gpus_headline_needs_neither_the_readers_nor_the_commands_libraries():
    Path('yelp2018').mkdir()
    for name, steps in (('train', range(8)), ('test', [8])):
        lines = ([user, *((user + n) % 40 for n in steps)] for user in range(40))
        text = ''.join(' '.join(map(str, line)) + '\n' for line in lines)
        Path(f'yelp2018/{name}.txt').write_text(text)
    lacking = dict.fromkeys(['duckdb', 'typer', 'rich', 'pandas', 'scipy', 'pyarrow'])
    line = [*TOY_GPU, '--only', 'headline', '--data-dir', '.', '--out', 'mine']
    Path('sitecustomize.py').write_text(f'import sys; sys.modules.update({lacking})')
    env = os.environ | {'PYTHONPATH': os.pathsep.join([os.getcwd(), str(ROOT)])}
    subprocess.run([sys.executable, '-m', 'benchmark.gpu', *line], check=True, env=env)
    *runs, step = results.load(Path('mine/results.json'))['gpu headline'].values()
    assert [x['figures']['recall'] > 0.9 for x in runs] == [True] * 2
    assert step['figures']['ratio'] > 0


def test_gpu_skips_what_it_has_no_time_for(in_process):
    with pytest.raises(SystemExit, match='Nothing was measured'):
        gpu.main([*TOY_GPU, '--minutes', '0'])
    assert all('skipped' in x['result'] for x in measured('gpu runs').values())


@pytest.mark.parametrize('name', ['SimGCL', 'XSimGCL'])
def test_a_plain_peer_computes_the_same_loss(monkeypatch, name):
    field = Field(power_law(0.004), 64)
    model, batch = models.ZOO[name](field.data, noise=0.0), field.batches[0]
    monkeypatch.setattr(torch, 'rand_like', torch.zeros_like)
    at = model.triplets(batch)
    theirs = getattr(plain, name.lower())(field.coo, at.table, at.rows.chunk(3))
    assert_near(sum(model.loss(batch).values()), theirs)


@pytest.mark.parametrize('name', ['SGL', 'NCL'])
def test_a_plain_peer_with_all_keys_computes_the_same_loss(name):
    field = Field(power_law(0.004), 64)
    options = {'num_clusters': 9} if name == 'NCL' else {}
    model, batch = models.ZOO[name](field.data, **options), field.batches[0]
    model.on_epoch_start(99)
    if name == 'SGL':
        views = (model.encoder.matrices(view, model.device) for view in model.views)
        rest = [[as_dense(adjs[0]).float().to_sparse() for adjs in views]]
    else:
        rest = model.centroids.chunk(2), model.cluster
    inputs = field.coo, model.embedding, next(field.triplets()), field.size[0], *rest
    assert_near(sum(model.loss(batch).values()), getattr(plain, name.lower())(*inputs))


def test_the_padded_peer_computes_the_same_loss():
    model, batches = build(models.ICLRec, dropout=0.0, num_clusters=3)
    model.on_epoch_start(1)
    batch, losses = next(iter(batches)), []
    for each in (model, sequence_races.padded(model)):
        torch.manual_seed(0)
        losses.append(torch.stack([*each.loss(batch).values()]))
    assert_near(*losses)


@pytest.mark.parametrize('mode', scale.MODES)
def test_scale(mode):
    scale.write_log(0.004, file := Path('log.csv'))
    assert scale.measure(file, mode, Path('run'))['nodes'] == 279


@pytest.fixture
def forking(monkeypatch):
    """It spares the processes their imports."""
    fork = partial(torch.multiprocessing.start_processes, start_method='fork')
    monkeypatch.setattr(torch.multiprocessing, 'spawn', fork)


@pytest.mark.slow
def test_ranks(forking):
    ranks.main(['--scales', '0.1'])
    table, batch = 6972 * 64 * 4 / 1e6, 3 * 2048 * 64 * 4 / 1e6
    wanted = {'alone': 4 * table, 'held': 2 * table, 'sent': batch, 'ddp': table}
    assert measured('ranks')['0.1'] == pytest.approx(wanted, rel=1e-3)


@pytest.mark.slow
def test_shares(forking, monkeypatch):
    monkeypatch.setattr(shares, 'apart', lambda work, *args: work(*args))
    monkeypatch.setattr(shares, 'hold_libraries', lambda: None)
    shares.main(['--scale', '0.1', '--ranks', '2'])
    alone, shared = measured('shares').values()
    assert shared['recall'] == pytest.approx(alone['recall'], abs=0.005)
    # Half of the items go in each of ten products, and a quarter of all nodes go to
    # their group and back, in bfloat16.
    rows = 10 * 3805 / 2 + 2 * 6972 / 4
    assert shared['sent'] == pytest.approx(rows * 64 * 2 / 1e6, rel=0.05)


def test_contrast():
    line = ['--data-dir', pyg_root('Cora'), '--seeds', '1', '--epochs', '5']
    contrast.main(['methods', *line, '--only', 'Neighbors'])
    [figures] = measured('pretraining').values()
    assert figures['test'] > figures['untrained'] > 60


def test_pipelines_for_links():
    Path('shop').mkdir()
    shop().to_csv('shop/log.csv.gz', index=False)
    line = ['--data-dir', '.', '--data', 'shop', '--seeds', '1', '--seconds', '0.02']
    pipelines.main(['links', *line])
    rows = measured('links')
    assert len(rows) == 9 and all(0 < x['test'] < 1 for x in rows.values())


@pytest.mark.parametrize('name', recipe_pipelines.PIPELINES)
def test_the_recipe_changes_what_a_pipeline_learns(name):
    pipeline, _, _, grid = recipe_pipelines.PIPELINES[name]
    graphs = [block_races.undirected(12, 30, 4) for _ in range(100)]
    graphs[0] = block_races.undirected(300, 900, 4)
    for n, graph in enumerate(graphs):
        graph.y = (
            torch.tensor([n % 2])
            if name == 'GIN'
            else torch.randint(2, (graph.num_nodes,))
        )
        for part, mask in enumerate(('train_mask', 'val_mask', 'test_mask')):
            graph[mask] = torch.arange(graph.num_nodes) % 3 == part
    scores = [
        pipelines.seeded(partial(pipeline, graphs, with_ours, 3), grid[0], [0])
        for with_ours in (False, False, True)
    ]
    assert scores[0] == scores[1] != scores[2]


def test_pipelines_blocks():
    pipelines.main(['blocks', '--edges', '500', '--nodes', '2000', *ONCE])
    rows = measured('blocks')
    assert rows['EdgeAddition/128 graphs']['ratio'] > 0
    assert rows['Sampling 128 seeds/2,000 nodes']['ms'] > 0


def test_the_plain_grace_computes_the_same_loss():
    u, v = torch.randn(2, 30, 8)
    assert_near(gcl.nn.NTXentLoss(grace_races.TAU)(u, v), grace_races.usual_loss(u, v))


def test_fold_in():
    fold_in.main(['--data', 'demo', '--epochs', '3'])
    [figures] = measured('new users').values()
    assert 0.5 < figures['folded'] / figures['trained'] < 1.5


def test_text():
    Path('online-retail').mkdir()
    log = shop(num_items=400).assign(quantity=1)
    log.to_csv('online-retail/log.csv.gz', index=False)
    items = ((f'i{n}', f'kind{n % 4} part{n}', n) for n in range(400))
    pd.DataFrame(items, columns=['item', 'title', 'price']).to_csv(
        'online-retail/items.csv.gz'
    )
    titles.main(
        [
            '--data-dir',
            '.',
            '--models',
            'EASE',
            '--seeds',
            '1',
            '--only',
            'titles by TF-IDF',
        ]
    )
    [figures] = measured('text').values()
    assert figures['new'] > figures['chance'] == 0.5


def test_accuracy():
    data_dir = str(real_data('lastfm').parent)
    accuracy.main(['--only', 'lastfm/popularity', '--data-dir', data_dir])
    [(name, found)] = measured('accuracy lastfm').items()
    published = results.load(results.PUBLISHED)['accuracy lastfm'][name]['figures']
    assert found['test'] == pytest.approx(published['test'])
    with pytest.raises(SystemExit):
        accuracy.main(['--only', 'lastfm/nobody'])


@pytest.mark.parametrize('page', tables.PAGES, ids=lambda page: page.name)
def test_the_pages_show_the_data_file(page):
    text, found = page.read_text('utf-8'), results.load(results.PUBLISHED)
    assert text == tables.filled(text, found), 'python -m benchmark.tables'
    found['speed']['XSimGCL step']['figures']['ratio'] += 1
    assert text != tables.filled(text, found)


def test_each_result_has_a_row_and_a_place():
    found = results.load(results.PUBLISHED)
    assert {(row.place, row.title, row.seeds) for row in accuracy.ROWS} >= {
        (name, title, row['figures']['seeds'])
        for name in found
        if 'accuracy' in name
        for title, row in found[name].items()
    }
    shown = tables.PLACE.findall(tables.PAGES[1].read_text('utf-8'))
    assert sorted(name for _, name, _ in shown) == sorted(found)


@pytest.mark.parametrize(
    ('scores', 'is_error', 'text'),
    [
        ([0.42, 0.64], False, '+6.0% ± 2.0'),
        ([0.42, 0.64], True, '**nothing** (-6.0% ± 2.0)'),
        ([0.38, 0.56], True, '+6.0% ± 2.0'),
        ([0.41, 0.65], False, '**nothing** (+6.0% ± 4.0)'),
        ([0.44], False, '+10.0%'),
        ([0.36], False, '**nothing** (-10.0%)'),
    ],
)
def test_the_gain_of_a_contrast(scores, is_error, text):
    ours, ablated = (
        {'test': sum(x) / len(x), 'by_seed': x}
        for x in (scores, [0.4, 0.6][: len(scores)])
    )
    assert tables.gain(ours, ablated, is_error) == text


def test_frontier(monkeypatch, capsys):
    monkeypatch.setattr(frontier, 'apart', lambda work, *args: work(*args))
    monkeypatch.setattr(os, 'environ', dict(os.environ))
    line = ['--data', 'demo', '--only', 'ALS', 'EASE', '--widths', '8']
    frontier.main(line)
    table = capsys.readouterr().out
    recalls = {k: x['recall'] for k, x in measured('frontier demo').items()}
    assert recalls.keys() == {'EASE', 'ALS/8'} and min(recalls.values()) > 0.2
    assert Path('runs/frontier/demo/frontier.png').stat().st_size > 10_000
    frontier.main(line)
    assert capsys.readouterr().out == table
    monkeypatch.setattr(frontier, 'machine', lambda: 'another back end')
    monkeypatch.setattr(
        frontier, 'measure', lambda *_: {'seconds': 7, 'recall': 1, 'settings': {}}
    )
    frontier.main(line)
    assert measured('frontier demo')['EASE']['seconds'] == 7


def test_the_readme_is_measured_again(monkeypatch, capsys):
    part = readme.PARTS['speed']
    toy = [f'{part.commands[0]} --generated 0.004 {" ".join(ONCE)}']
    monkeypatch.setitem(readme.PARTS, 'speed', part._replace(commands=toy))
    monkeypatch.setenv('PYTHONPATH', str(ROOT))
    readme.main(['--only', 'speed'])
    plan, _, here, published, *_ = capsys.readouterr().out.splitlines()
    assert f'about {part.minutes} minutes' in plan
    assert f'{measured("speed")["XSimGCL step"]["ratio"]:.1f}x' in here
    assert published.split(': ')[1] in (ROOT / 'README.md').read_text()


def test_a_clone_without_a_core_does_not_hide_the_installed_package():
    for folder in ('benchmark', 'torch_geometric_gcl'):
        Path(folder).mkdir()
    Path('torch_geometric_gcl/__init__.py').write_text('raise SystemExit(1)')
    shutil.copy(ROOT / 'benchmark/__init__.py', 'benchmark')
    Path('benchmark/try.py').write_text('import torch_geometric_gcl')
    installed = os.environ | {'PYTHONPATH': str(Path(gcl.__file__).parents[1])}
    subprocess.run([sys.executable, '-m', 'benchmark.try'], check=True, env=installed)


def save_log(name, log):
    Path(name).mkdir()
    log.to_csv(f'{name}/log.csv.gz', index=False)


@pytest.mark.parametrize(
    ('data', 'log', 'table', 'rows'),
    [
        ('retailrocket', clicks, 'click', ['Transitions', 'Auto']),
        (
            'online-retail',
            baskets,
            'basket',
            ['Cosine and own purchases, 1 given', 'Auto, 1 given'],
        ),
    ],
)
def test_visits(monkeypatch, data, log, table, rows):
    monkeypatch.setattr(visits, 'apart', lambda work, *args: work(*args))
    monkeypatch.setattr(os, 'environ', dict(os.environ))
    monkeypatch.setattr(visits, 'STEPS', 2)
    save_log(data, log())
    visits.main(['--data-dir', '.', '--data', data, '--only', 'counts', 'Auto'])
    theirs, ours = map(measured(f'{table} {data}').get, rows)
    assert ours['cases'] == theirs['cases'] > 100
    assert min(ours['recall'], theirs['recall']) > 0.5  # By chance, it is a sixth.


def test_daily(monkeypatch):
    monkeypatch.setattr(os, 'environ', dict(os.environ))
    short = {'HOUR': 86_400, 'HOURS': 3, 'WEEKS': 1}
    for name, value in (
        short | dict.fromkeys(['NEWS_DAY', 'FIRST_WEEK'], '2024-03-15')
    ).items():
        monkeypatch.setattr(daily, name, value)
    save_log('globo-full', shop())
    save_log('beauty-time', shop())
    daily.main(['--data-dir', '.'])
    rows = measured('hourly') | measured('weekly')
    assert len(rows) == 5 and all(0 < row['recall'] < 1 for row in rows.values())
    assert rows['A count of the last hour']['worst'] == 0


def test_future(monkeypatch):
    monkeypatch.setattr(future, 'apart', lambda work, *args: work(*args))
    monkeypatch.setattr(os, 'environ', dict(os.environ))
    monkeypatch.setattr(future.als, 'WIDTHS', [8])
    Path('shop').mkdir()
    shop().to_csv(file := Path('shop/log.csv.gz'), index=False)
    line = ['--data-dir', '.', '--data', 'shop']
    future.main([*line, '--only', 'Trending', 'ALS'])
    past, later = future.past_and_future(file)
    assert len(later) == pytest.approx(len(past) / 9, rel=0.05)
    # The benchmark also counts the targets that a user has had, which no list holds.
    new = later.merge(past[['user', 'item']], how='left', indicator=True)
    new = new[new['_merge'] == 'left_only']
    run = gcl.train('Trending', past, progress=False)
    with pytest.warns(UserWarning, match='Unknown user'):
        lists = by_user(run.stream(later['user'].unique(), 20, unknown_users='popular'))
    ours, theirs = future.scores(lists, new), run.evaluate(later)['later']
    for name in ('recall', 'ndcg'):
        assert ours[name] == pytest.approx(theirs[f'{name}@20'], abs=1e-6)
    found = measured('future shop')
    assert found['ALS']['recall'] < found['Trending']['recall'] < ours['recall']

    future.main([*line, '--copies', '4'])
    [figures] = measured('growth').values()
    assert (figures['rows'], figures['items']) == (4 * len(past), 160)


def test_linear(monkeypatch):
    monkeypatch.setattr(linear, 'apart', lambda work, *args: work(*args))
    monkeypatch.setattr(os, 'environ', dict(os.environ))
    linear.main(['--scales', '0.005', '--beside-als', '0.01'])
    assert [x['recall'] > 0 for x in measured('to the end').values()] == [True, True]
    [figures] = measured('linear').values()
    assert 0 < figures['training'] < figures['seconds']


@pytest.mark.parametrize('part', week.PARTS)
def test_week(part, monkeypatch, short_blends):
    data = gcl.datasets.Demo(num_users=40, num_items=60)[0]
    tags = zip(data.raw_ids['item'], data['item'].taste[:, None].tolist(), strict=True)
    Path('tags.json').write_text(json.dumps(dict(tags)))
    if part == 'warm_start':
        train, _, test, _ = gcl.data.split_edges(data, valid_ratio=0)
        key = train.target_edge_type
        data, train[key].edge_label_index = train, test[key].edge_label_index
    monkeypatch.setattr(week, 'dataset', lambda *_: data)
    monkeypatch.setattr(week, 'NUM_STARTS', 1)
    week.main(
        [part, '--models', 'XSimGCL', '--items', 'tags.json', '--tables', 'shuffled']
    )
    rows = measured(part.replace('_', ' ')).values()
    assert rows and all(x >= 0 for figures in rows for x in figures.values())


def test_the_rows_of_the_relations_share_their_targets():
    Path('data').mkdir()
    log = timed_log().drop(columns='rating').drop_duplicates(['user', 'item'])
    log['event'] = ['view', 'buy'] * (len(log) // 2) + ['buy'] * (len(log) % 2)
    log[:-20].to_csv('data/log.csv.gz', index=False)
    log[-20:][['user', 'item']].to_csv('data/test.csv.gz', index=False)
    (scratch := Path('scratch')).mkdir()
    rows = relations.retailrocket(Path('data'), scratch)
    full, alone = (
        rows[f'MultiViewGCL{x}'](seed=0, refit=False, progress=False)
        for x in ('', ' without the relation')
    )
    assert len(full.model.relations) == 2 and len(alone.model.relations) == 0
    assert alone.task.num_pairs <= (log['event'] == 'buy').sum() < full.task.num_pairs
    assert (
        full.task.targets['test'].shape == alone.task.targets['test'].shape == (2, 20)
    )
