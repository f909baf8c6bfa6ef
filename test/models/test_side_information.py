import oracles
import pytest
import torch
import torch.nn.functional as F
from formulas import ITEMS, USERS, check_terms, mean
from helpers import KEY, assert_near, build, dense, planted, random_graph, resolve

from torch_geometric_gcl import models


def matrix(index, size):
    return dense(index, torch.ones(index.size(1)), size)


def linear(w, name, x):
    return x @ w[f'{name}.weight'].T + w.get(f'{name}.bias', 0)


@pytest.mark.parametrize('use_reviews', [True, False])
@pytest.mark.parametrize('form', ['paper', 'code'])
def test_rgcl(use_reviews, form):
    options = {
        'form': form,
        'drop_rate': 0.3,
        'review_weight': 0.6,
        'contrast_weight': 0.4,
    }
    model, batches = build(
        models.RGCL, embedding_dim=5, use_reviews=use_reviews, **options
    )
    batch, (user, item) = next(iter(batches)), model.edge_index
    rows, kind = batch[KEY], model.rating.unique(return_inverse=True)[1]
    review = model.review.double() if use_reviews else None
    scale = (user.bincount()[user] * item.bincount()[item]).double() ** -0.5

    def encode(w, p):
        out, tables = [], w['embedding'].split([USERS, ITEMS])
        for n, (target, source) in enumerate([(user, item), (item, user)]):
            kept = F.dropout(torch.ones(len(user)), p)
            if form == 'code':
                message = tables[1 - n].unflatten(1, (-1, 5))[source, kind]
            else:
                matrices = w[f'convs.{n}.node_weight'][kind]
                message = torch.einsum('ed,edf->ef', tables[1 - n][source], matrices)
            if use_reviews:
                a, b = (
                    (w[f'convs.{n}.gate_weight'][kind] @ review[..., None])
                    .sigmoid()
                    .unbind(1)
                )
                message = b * message + a * torch.einsum(
                    'ed,edf->ef', review, w[f'convs.{n}.review_weight'][kind]
                )
            m = (F.one_hot(target, len(tables[n])).T * kept * scale) @ message
            out.append(
                linear(w, f'outputs.{n}', F.gelu(m) * F.dropout(torch.ones(m.shape), p))
            )
        return out

    def features(w, z, pairs):
        joined = torch.cat([z[0][pairs[0]], z[1][pairs[1]]], dim=1)
        h = linear(w, 'pair.1', linear(w, 'hidden', joined).relu())
        if form == 'code':
            return h, linear(w, 'head', h).softmax(1) @ model.rating.unique().double()
        return h, model.rating.double().mean() + linear(w, 'head', h)[:, 0]

    def oracle(w):
        views = [encode(w, 0.3) for _ in range(2)]
        passes = [features(w, z, rows.edge_label_index) for z in views]
        terms = {
            'mse': mean([(r - rows.edge_label).square().mean() for _, r in passes])
        }
        if form == 'code':
            hot = F.one_hot(kind)[rows.input_id]
            odds = [linear(w, 'head', h).softmax(1) for h, _ in passes]
            terms = {
                'cross_entropy': mean([-(p * hot).sum(1).log().mean() for p in odds])
            }
        if use_reviews:
            own, critic = review[rows.input_id], w['review_critic.weight']
            terms['review'] = 0.6 * mean(
                [oracles.discriminate(h, critic, own) for h, _ in passes]
            )
        sides = zip(*views, strict=True)
        terms['contrast'] = 0.4 * mean(
            [oracles.discriminate(a, w['node_critic.weight'], b) for a, b in sides]
        )
        return terms

    assert model.edge_index[:, rows.input_id].equal(rows.edge_label_index)
    check_terms(model, batch, oracle)
    w = {name: x.double() for name, x in model.named_parameters()}
    expected = features(w, encode(w, 0.0), rows.edge_label_index)[1]
    assert_near(model.predict(rows.edge_label_index), expected.clamp(1, 5))


@pytest.mark.parametrize(('step', 'classes'), [(0.5, 9), (0.01, 10)])
def test_half_stars_and_continuous_ratings(step, classes):
    data = planted(models.RGCL.task, random_graph(30, 40))
    data[KEY].rating = 1 + (torch.arange(data.num_edges) * step) % (4 + step)
    model = models.RGCL(models.RGCL.task.make_split(data).train)
    assert model.rating_class.unique().tolist() == list(range(classes))
    assert model.rating_class[model.rating.argsort()].diff().min() == 0


def test_the_bias_model_solves_its_least_squares():
    model = build(models.UserItemBias, shrinkage=2.0)[0]
    design = torch.cat(
        list(map(F.one_hot, model.edge_index, (USERS, ITEMS))), 1
    ).double()
    rest = model.rating.double() - model.rating.mean()
    bias = torch.linalg.solve(
        design.T @ design + 2 * torch.eye(USERS + ITEMS), design.T @ rest
    )
    assert_near(model.predict(model.edge_index), model.rating.mean() + design @ bias)


@pytest.mark.parametrize('negative_edges', [False, True])
@pytest.mark.parametrize('hide_batch', [True, False])
def test_mcclk(hide_batch, negative_edges):
    options = {
        'negative_edges': negative_edges,
        'num_similar': 3,
        'num_semantic_layers': 2,
        'contrast_weight': 0.7,
        'l2_weight': 0.2,
    }
    model, batches = build(
        models.MCCLK, embedding_dim=5, hide_batch=hide_batch, **options
    )
    model.embedding.detach().mul_(3)
    batch, (index, types, node) = (
        next(iter(batches)),
        (model.triple_index, model.triple_type, model.item_node),
    )
    (user, item), label = batch[KEY].edge_label_index, batch[KEY].edge_label
    assert (
        len(node.unique()) == ITEMS and node.max() == len(model.embedding) - USERS - 1
    )
    assert index.flip(0).roll(len(types) // 2, 1).equal(index) and types.max() == 3

    edges = model.edge_index
    if negative_edges:
        edges = torch.cat([each[KEY].edge_label_index for each in batches], dim=1)

    def views(w, clicks):
        e_u, entities = w['embedding'].split([USERS, len(w['embedding']) - USERS])
        graph = w['relation_conv.relation'], index, types, torch.ones(len(types))
        attended, meaning = [entities], entities
        for _ in range(2):
            attended.append(
                oracles.knowledge_layer(attended[-1], attended[-1], *graph, 'attention')
            )
            meaning = oracles.knowledge_layer(meaning, meaning, *graph, 'mean')
        cosine = F.normalize(meaning[node]) @ F.normalize(meaning[node]).T
        kept = cosine * matrix(model.similar_index.flip(0), cosine.shape)
        assert_near(kept.sum(1), cosine.topk(3).values.sum(1), 1e-4)
        factor = torch.where(kept.sum(1) > 0, kept.sum(1).clamp(min=1e-9) ** -0.5, 0)
        semantic = sum(
            oracles.layers([factor[:, None] * kept * factor] * 2, entities[node])
        )
        adj = oracles.symmetric(oracles.normalized(clicks))
        user_c, item_c = sum(
            oracles.layers([adj] * 2, torch.cat([e_u, entities[node]]))
        ).split([USERS, ITEMS])
        average = clicks / clicks.sum(1, keepdim=True).clamp(min=1)
        user_g = e_u + average @ attended[0][node] + average @ attended[1][node]
        return user_g, sum(attended)[node], user_c, item_c, semantic

    def oracle(w):
        def one_way(name, x, y, rows):
            head = f'heads.{name}_head'
            x, y = (
                F.normalize(
                    linear(
                        w, f'{head}.2', F.elu(linear(w, f'{head}.0', z[rows.unique()]))
                    )
                )
                for z in (x, y)
            )
            across, within = (x @ y.T / 0.6).exp(), (x @ x.T / 0.6).exp()
            return (
                -(across.diag() / (across.sum(1) + within.sum(1) - within.diag()))
                .log()
                .mean()
            )

        def both_ways(name, x, y, rows):
            return (one_way(name, x, y, rows) + one_way(name, y, x, rows)) / 2

        clicks = matrix(edges, (USERS, ITEMS))
        if hide_batch:
            clicks[user, item] = 0
        u_g, i_g, u_c, i_c, i_s = views(w, clicks)
        p = (u_g @ i_g.T + u_c @ (i_c + i_s).T)[user, item].sigmoid()
        rows = torch.cat([u_g[user], u_c[user], i_g[item], (i_c + i_s)[item]])
        overall = both_ways('user', u_g, u_c, user) + both_ways(
            'item', i_g, i_c + i_s, item
        )
        return {
            'bce': -(label * p.log() + (1 - label) * (1 - p).log()).mean(),
            'l2': 0.2 * rows.square().sum() / (2 * len(user)),
            'local': 0.7 * 0.2 * one_way('local', i_s, i_c, item),
            'global': 0.7 * 0.8 * overall,
        }

    check_terms(model, batch, oracle, 2e-4)
    w = {name: x.double() for name, x in model.named_parameters()}
    u_g, i_g, u_c, i_c, i_s = views(w, matrix(edges, (USERS, ITEMS)))
    users, items = model()
    assert_near(users @ items.T, u_g @ i_g.T + u_c @ (i_c + i_s).T)


@pytest.mark.parametrize('overlap', [True, False])
def test_midgn(overlap):
    options = {
        'num_layers': 2,
        'num_intents': 3,
        'contrast_weight': 0.7,
        'l2_weight': 0.2,
    }
    model, batches = build(models.MIDGN, embedding_dim=6, overlap=overlap, **options)
    batch, count = next(iter(batches)), len(model.item_embedding)
    u, bundles = batch['user'].src_index, batch['bundle']
    i, j = bundles.dst_pos_index + USERS, bundles.dst_neg_index + USERS
    members = (
        matrix(model.to_users, (count, USERS)).T,
        matrix(model.to_bundles, (count, ITEMS)).T,
    )
    assert members[1][-1].sum() == 0  # An empty bundle.
    cross = oracles.symmetric(matrix(model.edge_index, (USERS, ITEMS)))
    if overlap:
        unit = F.normalize(members[1])
        cross = cross + torch.block_diag(torch.eye(USERS), unit @ unit.T)

    def oracle(w):
        tables = zip(w['embedding'].split([USERS, ITEMS]), members, strict=True)
        e = torch.cat(
            [
                mean(oracles.routing(w['item_embedding'], x, m, 3, 2, 2))
                for x, m in tables
            ]
        )
        v = oracles.normalized(cross) @ e
        h = torch.cat([e, v], dim=1)

        def contrast(node):
            logits = e[node].view(3, 2) @ v[node].view(3, 2).T
            return F.cross_entropy(logits, torch.arange(3))

        return {
            'bpr': oracles.bpr(h[u], h[i], h[j]),
            'contrast': 0.35
            * sum(mean([*map(contrast, side.unique())]) for side in (u, i)),
            'l2': 0.2 * h[torch.cat([u, i, j])].square().sum() / (2 * len(u)),
        }

    check_terms(model, batch, oracle)


@pytest.mark.parametrize(
    ('name', 'advice'),
    [
        ('RGCL', "a 'rating' column"),
        ('MCCLK', 'A knowledge graph is needed'),
        ('MIDGN', 'same type of items'),
    ],
)
def test_a_graph_that_lacks_something_is_told_what(name, advice):
    with pytest.raises(ValueError, match=advice):
        models.ZOO[name](random_graph())


def test_bad_side_information_is_named():
    data = models.RGCL.task.make_split(planted(models.RGCL.task)).train
    del data[KEY].edge_attr
    with pytest.raises(ValueError, match="'review' column.*use_reviews=false"):
        models.RGCL(data)
    data = planted(models.MCCLK.task)
    data['describes'].edge_type[0] = -1
    with pytest.raises(IndexError, match="'edge_type'"):
        models.MCCLK(data)
    with pytest.raises(ValueError, match="'num_intents' .4. must divide"):
        build(models.MIDGN, embedding_dim=6)


def test_mcclk_in_the_form_of_the_code():
    options = {'num_similar': 3, 'contrast_weight': 0.7, 'l2_weight': 0.2}
    model, batches = build(
        models.MCCLK, embedding_dim=5, form='code', hide_batch=False, **options
    )
    model.embedding.detach().mul_(3)
    model.on_epoch_start(1)
    batch, node, (tail, head) = next(iter(batches)), model.item_node, model.triple_index
    (user, item), label = batch[KEY].edge_label_index, batch[KEY].edge_label
    clicks = matrix(model.edge_index, (USERS, ITEMS))
    average = clicks / clicks.sum(1, keepdim=True).clamp(min=1)

    def nearest(x):
        cosine = (F.normalize(x) @ F.normalize(x).T).detach()
        kept = cosine * (cosine >= cosine.topk(3).values[:, -1:])
        return kept * (kept.sum(1)[:, None] * kept.sum(1)) ** -0.5

    def oracle(w):
        e_u, e = w['embedding'].split([USERS, len(w['embedding']) - USERS])
        relation, users, entities = w['relation_conv.relation'], [e_u], [e]
        r, into = relation[model.triple_type], F.one_hot(head, len(e)).T
        for _ in range(2):
            x = entities[-1]
            logit = (x[head] * r).square().sum(1) * (x[tail] * r).square().sum(1)
            odds = into * logit.exp()
            shares = odds / odds.sum(1, keepdim=True).clamp(min=1)
            entities.append(F.normalize(shares @ (r * x[tail])))
            interest = (users[-1] @ relation.T).softmax(1) @ relation
            users.append(F.normalize(average @ x[node] * (1 + interest)))
        u_g, i_g, e_i = sum(users), sum(entities)[node], e[node]
        i_s = F.normalize((nearest(e_i) + nearest(i_g)) @ e_i)
        layers = oracles.layers([oracles.symmetric(average)] * 2, torch.cat([e_u, e_i]))
        u_c, i_c = mean(layers).split([USERS, ITEMS])

        def one_way(name, x, y, rows):
            first, second = (f'heads.{name}_head.{n}' for n in (0, 2))
            x, y = (
                F.normalize(
                    linear(w, second, linear(w, first, z[rows.unique()]).relu())
                )
                for z in (x, y)
            )
            across, within = (x @ y.T / 0.6).exp(), (x @ x.T / 0.6).exp()
            others = across.sum(1) + within.sum(1) - within.diag()
            return (others / across.diag()).log().mean()

        sides = ('user', e_u, u_c, user), ('item', e_i, i_c, item)
        ways = [
            one_way(name, *pair, rows)
            for name, x, y, rows in sides
            for pair in ((x, y), (y, x))
        ]
        left, right = (
            torch.cat([u_g, u_c], 1)[user],
            torch.cat([i_g, i_c + i_s], 1)[item],
        )
        p = (left * right).sum(1).sigmoid()
        return {
            'bce': -(label * p.log() + (1 - label) * (1 - p).log()).mean(),
            'l2': 0.2 * (left.square().sum() + right.square().sum()) / (2 * len(user)),
            'local': 0.7 * one_way('local', i_s, i_c, item),
            'global': 0.7 * sum(ways) / 2,
        }

    check_terms(model.eval(), batch, oracle)
    assert model.train().loss(batch)['bce'] != model.loss(batch)['bce']  # Its dropout.


def test_a_setting_of_the_papers_mcclk_brings_that_form():
    with pytest.raises(ValueError, match="'local_ratio' has no effect"):
        build(models.MCCLK, form='code', local_ratio=0.5)
    forms = [
        resolve(models.MCCLK, 'music', x)['form'] for x in ({}, {'local_ratio': 0.5})
    ]
    assert forms == ['code', 'paper']
