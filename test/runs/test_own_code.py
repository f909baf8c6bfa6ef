"""Parts and subclasses in a run."""

import json
import sys
from pathlib import Path

import pytest
import torch
import torch_geometric.transforms as PyG
from helpers import resolve, train, write_log
from torch_geometric.nn import GATConv, GCNConv, GINConv, SAGEConv

import torch_geometric_gcl as gcl
from torch_geometric_gcl import nn
from torch_geometric_gcl import transforms as T
from torch_geometric_gcl._utils import disk
from torch_geometric_gcl.models import XSimGCL
from torch_geometric_gcl.settings.layers import as_saved

MINE = """
from pathlib import Path
import torch_geometric_gcl as gcl
Path('imported').touch()

class Mine(gcl.models.SGL):
    pass

class Thin(gcl.transforms.EdgeDropout):
    pass
"""


@pytest.fixture(autouse=True)
def log(isolated, monkeypatch):
    write_log('log.csv')
    Path('mine.py').write_text(MINE)
    monkeypatch.setattr(sys, 'path', [*sys.path])
    yield
    sys.modules.pop('mine', None)


@pytest.mark.parametrize(
    ('part', 'text'),
    [
        (T.EdgeAddition(0.2), 'EdgeAddition(p=0.2)'),
        ('EdgeAddition(0.2)', 'EdgeAddition(p=0.2)'),
        (
            PyG.Compose([T.NodeDropout(exact=True), PyG.TwoHop()]),
            'Compose(transforms=[NodeDropout(exact=True), TwoHop()])',
        ),
        (nn.View(T.EdgeDropout(), 0.1), 'View(graph=EdgeDropout(), noise=0.1)'),
        (
            nn.Contrast(nn.KeyQueue(4, 9), item_weight=2),
            'Contrast(loss=KeyQueue(channels=4, num_keys=9), item_weight=2.0)',
        ),
        (
            SAGEConv(4, 4, 'max', bias=False),
            "SAGEConv(in_channels=4, out_channels=4, aggr='max', bias=False)",
        ),
        (
            nn.ConvEncoder(GATConv(-1, 2, 2), 'elu'),
            'ConvEncoder(conv=GATConv(in_channels=-1, out_channels=2, heads=2), '
            "act='elu')",
        ),
        (
            GCNConv(4, 4, aggr='mean'),
            "GCNConv(in_channels=4, out_channels=4, aggr='mean')",
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_part_is_saved_as_the_call_that_makes_it(part, text):
    assert as_saved({'part': part})['part'] == text


def test_a_part_that_a_call_cannot_make_again_is_ones_own():
    edited = T.EdgeDropout()
    edited.more = 3
    for part in (edited, GINConv(torch.nn.Linear(4, 4)), PyG.Compose([lambda x: x])):
        assert as_saved({'part': part})['part'].part is part
    with pytest.raises(ValueError, match='generator of its own'):
        as_saved({'part': T.EdgeDropout(generator=torch.Generator())})


def test_a_run_of_parts_saves_resumes_and_loads(cli):
    parts = {
        'augmentation': T.EdgeAddition(0.2),
        'contrast': nn.Discriminator(8, 8),
        'ranking_loss': nn.BatchSoftmaxLoss(0.3),
        'encoder': SAGEConv(8, 8),
        'embedding_dim': 8,
    }
    unbroken = train('SGL', **parts, epochs=3, valid_ratio=0)
    train('SGL', **parts, epochs=1, valid_ratio=0, out='run')
    with pytest.raises(
        ValueError, match=r"trained with augmentation='EdgeAddition\(p=0.2"
    ):
        train('SGL', augmentation=T.EdgeAddition(0.3), out='run', resume=True)
    cli(
        'train SGL --data log.csv --out run --resume --epochs 3 '
        '--set augmentation=EdgeAddition(0.2)'
    )
    loaded = gcl.Run.load('run')
    torch.testing.assert_close(
        loaded.model.state_dict(), unbroken.model.state_dict(), rtol=0, atol=0
    )
    assert loaded.recommend('ann-1') == unbroken.recommend('ann-1')
    assert 'ranking' in loaded.history.epochs[0]['loss']
    assert 'contrast_keys' in loaded.settings_from["SGL's fast recipe"]


def test_a_part_of_ones_own_must_be_given_again():
    def reverse(data):
        return T.EdgeDropout(0.5)(data)

    run = train('SGL', augmentation=reverse, out='run')
    for again in (
        lambda: gcl.Run.load('run'),
        lambda: train('SGL', out='run', resume=True),
    ):
        with pytest.raises(
            ValueError, match="'augmentation' is .*reverse.*give the part"
        ):
            again()
    with pytest.raises(ValueError, match="The run's 'augmentation' is"):
        gcl.Run.load('run', parts={'augmentation': T.EdgeDropout()})
    loaded = gcl.Run.load('run', parts={'augmentation': reverse})
    assert loaded.recommend('ann-1') == run.recommend('ann-1')
    assert (
        len(
            train(
                'SGL', augmentation=reverse, out='run', resume=True, epochs=3
            ).history.epochs
        )
        == 3
    )


@pytest.mark.parametrize(
    'text',
    [
        'mine:Thin()',
        'Compose([mine:Thin()])',
        'Compose([mine.Thin()])',
        'View(open("imported", "w"))',
        'View(__import__("mine"))',
    ],
)
def test_a_folder_cannot_have_code_run(text):
    file = train('SGL').path / 'run.json'
    manifest = json.loads(file.read_text())
    manifest['settings']['augmentation'] = text
    for changed in (
        manifest,
        manifest | {'model': 'mine:Mine', 'model_code': 'mine:Mine'},
    ):
        disk.save_json(changed, file)  # A forger mends the checksum too.
        with pytest.raises(ValueError, match="of your own|Cannot make 'augmentation'"):
            gcl.Run.load(file.parent)
    assert not Path('imported').exists()


def test_every_command_takes_a_class_from_the_current_folder(cli):
    few, thin = '--data log.csv --epochs 1', 'augmentation=mine:Thin(0.3)'
    assert cli('info mine:Mine') == cli('info SGL')
    cli(f'train mine:Mine {few} --out run --set {thin}')
    assert 'Best of 1' in cli(f'tune mine:Mine {few} --trials 1')
    own = f'--model mine:Mine --part {thin}'
    table = cli(f'compare mine:Mine run {few} --seeds 1 --set Mine.num_layers=1 {own}')
    assert '| Mine | 1 |' in table and '| run | 1 |' in table
    for line in (
        'evaluate run',
        'recommend run --all',
        'similar run --item sku-1',
        'explain run --item sku-1 --user ann-9',
        'export run',
        'report run',
    ):
        assert 'holds mine:Mine' in cli(line, status=1)
        assert '--part augmentation=' in cli(f'{line} --model mine:Mine', status=1)
        assert cli(f'{line} {own}')
    assert "no 'Other'" in cli('info mine:Other', status=1)
    assert 'current folder' in cli('info nowhere:Mine', status=1)


class Same(XSimGCL):
    pass


class Passing(Same):
    def __init__(self, data, *, more=1, **kwargs):
        super().__init__(data, **kwargs)


class Quiet(XSimGCL):
    def __init__(self, data, *, noise=0.0, **kwargs):
        super().__init__(data, noise=noise, temperature=0.7, **kwargs)


@pytest.mark.parametrize('cls', [Same, Passing])
def test_a_subclass_trains_as_its_parent_does(cls, capsys):
    run = train(cls, 'demo', num_layers=1, progress=True)
    assert run.model.embedding.equal(
        train('XSimGCL', 'demo', num_layers=1).model.embedding
    )
    assert "Settings from XSimGCL's preset for demo: " in capsys.readouterr().err
    origins = gcl.Run.load(run.path, model=cls).settings_from
    assert 'noise' in origins["XSimGCL's preset for demo"]
    assert sorted(origins['the caller']) == ['epochs', 'num_layers']
    assert run.model.parallel_modes() == XSimGCL.parallel


def test_what_a_subclass_decides_stays():
    run = train(Quiet, 'demo')
    assert (run.model.noise, run.model.contrast.temperature) == (0, 0.7)
    assert 'temperature' not in run.settings
    assert (
        run.settings['learning_rate'] == resolve(XSimGCL, 'demo', {})['learning_rate']
    )
    with pytest.raises(ValueError, match="Quiet sets 'temperature' itself"):
        train(Quiet, temperature=0.1)


def test_a_model_takes_no_preset_of_the_model_that_it_extends():
    assert resolve(gcl.models.NCL, 'yelp2018', {}) == resolve(gcl.models.NCL, None, {})


def test_parts_can_be_tuned():
    space = {'augmentation': [T.EdgeAddition(0.2), 'ND']}
    result = gcl.tune('SGL', 'log.csv', space=space, trials=3, epochs=1, progress=False)
    assert train('SGL', **result.settings).metrics['valid']['recall@20'] == result.value
