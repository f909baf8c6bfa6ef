import inspect

import pytest
import torch
from helpers import (
    FEW_STEPS,
    KEY,
    LEARNED,
    ROOT,
    assert_near,
    build,
    first_batch,
    random_graph,
)

from torch_geometric_gcl import models, ops
from torch_geometric_gcl._utils.keywords import keywords
from torch_geometric_gcl.tasks import UserTask, WholeGraphTask
from torch_geometric_gcl.testing import check_model


@pytest.mark.parametrize('name', models.ZOO)
def test_contract(name):
    check_model(models.ZOO[name], **FEW_STEPS)


@pytest.mark.parametrize('name', models.ZOO)
def test_model_is_documented(name):
    cls = models.ZOO[name]
    assert name in models.__all__
    assert f'`{name}`' in (ROOT / 'docs' / 'models.md').read_text()
    text = inspect.getdoc(cls)
    if f'The keywords of :class:`{cls.__base__.__name__}`' in text:
        text += inspect.getdoc(cls.__base__)
    for keyword in keywords(cls):
        assert f'{keyword} (' in text


@pytest.mark.parametrize('cls', LEARNED)
def test_every_number_is_checked(cls):
    for name, default in keywords(cls).items():
        if type(default) in (int, float):
            for bad in ('3', float('nan')):
                with pytest.raises((TypeError, ValueError), match=f"'{name}'"):
                    build(cls, **{name: bad})


@pytest.mark.parametrize('cls', LEARNED)
def test_reset_parameters(cls):
    model = build(cls)[0]
    for weight in model.parameters():
        weight.detach().fill_(7)
    model.reset_parameters()
    assert all((weight != 7).all() for weight in model.parameters())


def test_users_and_items_each_have_their_own_xavier_scale():
    model = models.MFBPR(random_graph(13, 400))
    for table in model.by_type(model.embedding.detach()):
        assert table.std() == pytest.approx((2 / sum(table.shape)) ** 0.5, rel=0.1)


@pytest.mark.parametrize('cls', [x for x in LEARNED if x.task is not WholeGraphTask])
def test_a_batch_out_of_range_is_named(cls):
    model, batches = build(cls)
    batch = next(iter(batches))
    if batch.edge_types:
        users = batch[KEY].edge_label_index[0]
    else:
        users = batch['user']['n_id' if cls.task is UserTask else 'src_index']
    users[0] = model.num_users  # In the table, the row of an item.
    with pytest.raises(IndexError, match="'src_index'|'n_id'|'edge_label_index"):
        model.loss(batch)


@pytest.mark.parametrize('name', models.ZOO)
def test_predict_gives_the_scores_of_recommend(name):
    model, users = build(models.ZOO[name])[0].eval(), torch.arange(13)
    score, item = model.recommend(users, 2)
    pairs = torch.stack([users.repeat_interleave(2), item.flatten()])
    assert_near(model.predict(pairs), score.flatten())


def test_popularity_ranks_by_count():
    data = random_graph()
    user, item = data[KEY].edge_index
    nothing = ops.CSR(torch.empty(2, 0, dtype=torch.long), size=(13, 19))
    score, index = models.Popularity(data).recommend(user[:1], 19, exclude=nothing)
    assert_near(score[0], item.bincount().sort(descending=True).values)
    assert_near(score[0], item.bincount()[index[0]])


def test_a_loss_compiles_without_a_graph_break():
    data = random_graph()
    model, batch = models.XSimGCL(data, noise=0.0), first_batch(data)
    expected = model.loss(batch)
    actual = torch.compile(model.loss, backend='aot_eager', fullgraph=True)(batch)
    for name, value in expected.items():
        assert_near(actual[name], value)
