import pytest
from helpers import pair_set, train, write_log

from torch_geometric_gcl.models import XSimGCL
from torch_geometric_gcl.pipeline.plan import Plan
from torch_geometric_gcl.pipeline.source import Source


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
    new = train(data='grown.csv', warm_start='old', seed=1)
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
    plan = Plan(XSimGCL, Source('log.csv'), {}, 'new', False, 'old', False)
    assert plan.settings['embedding_dim'] == 256


def test_bad_warm_starts(old):
    with pytest.raises(ValueError, match=r"'embedding' has the shape \[60, 8\]"):
        train(data='grown.csv', warm_start='old', embedding_dim=16)
    with pytest.raises(ValueError, match='only with a warm start'):
        train(freeze=True)
    with pytest.raises(ValueError, match='RGCL cannot take a warm start'):
        train('RGCL', 'demo', warm_start='old')
