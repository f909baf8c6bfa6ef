from pathlib import Path
from typing import ClassVar

import pytest
import torch
from helpers import assert_near, pair_set, train, write_log

from torch_geometric_gcl.data import read_interactions
from torch_geometric_gcl.models import MFBPR, LightGCL


@pytest.fixture
def old():
    write_log('log.csv')
    run = train(out='old', embedding_dim=8)
    write_log('grown.csv', num_users=26)
    with open('grown.csv', 'a') as file:  # These sort before the old ids.
        file.writelines(f'aa,sku-{n}\nann-{n},new\n' for n in range(8))
    return run


def rows(run):
    return dict(zip(run.users + run.items, run.model.embedding.detach(), strict=True))


def named(run, pairs):
    return {(run.users[user], run.items[item]) for user, item in pair_set(pairs)}


def test_frozen_ids_keep_their_rows_while_new_ones_learn(old):
    options = {'data': 'grown.csv', 'warm_start': 'old', 'weight_decay': 0.1}
    before = rows(old)
    start = rows(train(**options, learning_rate=1e-12))
    frozen = rows(train(**options, freeze=True))
    assert frozen.keys() > before.keys() | {'aa', 'new'}
    for name, row in frozen.items():
        assert row.allclose(start[name]) == (name in before)
        assert row.equal(before.get(name, row))


def test_nothing_that_the_old_run_learned_is_held_out(old):
    new = train(data='grown.csv', warm_start='old', seed=1, split='random')
    learned = named(old, old.model.edge_index)
    for part in new.task.split[1:3]:
        held_out = named(new, part[new.task.edge_type].edge_label_index)
        assert held_out and not held_out & learned


def test_a_frozen_run_resumes_frozen(old):
    train(data='grown.csv', warm_start='old', freeze=True, out='new', epochs=1)
    resumed = train(data='grown.csv', out='new', resume=True, epochs=3)
    unbroken = train(data='grown.csv', warm_start='old', freeze=True, epochs=3)
    assert resumed.model.embedding.equal(unbroken.model.embedding)


def test_an_automatic_width_stays_as_the_log_grows():
    write_log('log.csv')
    train('XSimGCL', out='old', embedding_dim='auto', epochs=1)
    with open('log.csv', 'a') as file:
        file.writelines(f'new-{n},sku-0\n' for n in range(2**16))
    run = train(warm_start='old', epochs=1, batch_size=2**17, max_anchors=64)
    assert run.model.embedding_dim == 256


def test_bad_warm_starts(old):
    with pytest.raises(ValueError, match=r"'embedding' has the shape \[60, 8\]"):
        train(data='grown.csv', warm_start='old', embedding_dim=16)
    with pytest.raises(ValueError, match='only with a warm start'):
        train(freeze=True)
    with pytest.raises(ValueError, match='RGCL cannot take a warm start'):
        train('RGCL', 'demo', warm_start='old')


class Biased(MFBPR):
    node_tables: ClassVar = {'bias': ('item',)}

    def __init__(self, data, **options):
        super().__init__(data, **options)
        self.bias = torch.nn.Parameter(torch.randn(self.num_items))
        self.by_user = torch.nn.Embedding(self.num_users, 2)
        self.across = torch.nn.Parameter(torch.randn(3, self.num_items, self.num_items))
        self.dense = torch.nn.Linear(20, 20)  # As wide as the old users are many.

    def loss(self, batch):
        squares = sum(weight.square().sum() for weight in self.parameters())
        return {**super().loss(batch), 'squares': squares}


def places(old, new, side):
    return torch.tensor([getattr(new, side).index(name) for name in getattr(old, side)])


def reversed_graph():
    """A graph keeps its numbering in a run, which here differs from the old run's."""
    header, *lines = Path('log.csv').read_text().splitlines(keepends=True)
    Path('reversed.csv').write_text(''.join([header, *lines[::-1]]))
    return read_interactions('reversed.csv')


@pytest.mark.parametrize('is_grown', [False, True])
def test_state_of_any_shape_follows_its_ids(old, is_grown):
    log = 'grown.csv' if is_grown else reversed_graph()
    old = train(Biased)
    with pytest.warns(UserWarning, match="'(across|by_user.weight)' is matched by id"):
        new = train(Biased, log, warm_start=old.path, freeze=True)
    user, item = places(old, new, 'users'), places(old, new, 'items')
    assert new.model.bias[item].equal(old.model.bias)
    assert new.model.by_user.weight[user].equal(old.model.by_user.weight)
    assert new.model.across[:, item][:, :, item].equal(old.model.across)
    assert_near(new.model.dense.weight, old.model.dense.weight, 0.5)


@pytest.mark.parametrize(
    ('model', 'name'),
    [
        ('AdaGCL', 'generator_embedding'),
        ('AdaGCL', 'initial'),
        ('LightGCL', 'low_rank.factor'),
    ],
)
def test_the_zoos_further_tables_follow_their_ids(old, model, name):
    old = train(model, valid_ratio=0, test_ratio=0)
    options = {'learning_rate': 1e-12, 'drop_missing': True}
    new = train(model, reversed_graph(), warm_start=old.path, **options)
    node = torch.cat([places(old, new, 'users'), places(old, new, 'items') + 20])
    assert not node.equal(node.sort().values)
    assert_near(new.model.state_dict()[name][node], old.model.state_dict()[name])


def test_a_low_rank_view_is_that_of_the_new_graph(old):
    new = train('LightGCL', 'grown.csv', warm_start=train('LightGCL').path)
    fresh = LightGCL(new.task.split.train).low_rank
    assert_near(
        new.model.low_rank(new.model.embedding), fresh(new.model.embedding), 0.05
    )


def test_another_model_or_preset_keeps_the_old_width(old):
    for model, options in (('SGL', {}), ('XSimGCL', {'preset': 'paper'})):
        new = train(model, warm_start='old', learning_rate=1e-12, **options)
        assert all(rows(new)[k].allclose(x) for k, x in rows(old).items())
