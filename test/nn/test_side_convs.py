"""The layers for reviews, knowledge graphs and intents, against dense float64."""

import oracles
import pytest
import torch
from helpers import KEY, assert_matches, assert_near, random_index
from torch.func import functional_call
from torch_geometric.nn import HeteroConv, MessagePassing

from torch_geometric_gcl import nn

sizes = pytest.mark.parametrize('size', [(6, 9), (9, 6)])
COUNT = 25


@pytest.fixture(params=['message', 'cpp', 'triton'])
def check(request):
    """Holds a layer against `oracle(source, target, *parameters)`."""
    device = (
        request.getfixturevalue('triton_device') if request.param == 'triton' else 'cpu'
    )

    def run(conv, oracle, pair, *args):
        conv.fuse, weights = request.param != 'message', dict(conv.named_parameters())
        args = [arg if arg is None else arg.to(device) for arg in args]

        def ours(source, target, *values):
            named = dict(zip(weights, values, strict=True))
            return (
                functional_call(conv, named, ((source, target), *args))
                + 0 * target.sum()
            )

        def expected(source, target, *values):
            return oracle(source, target, *values) + 0 * target.sum()

        assert_matches(ours, expected, *pair, *weights.values(), device=device)

    return run


@sizes
@pytest.mark.parametrize('edge_dim', [None, 4])
def test_review_conv(check, size, edge_dim):
    index, rating = random_index(*size, COUNT), torch.randint(3, (COUNT,))
    review, weight = edge_dim and torch.randn(COUNT, edge_dim), torch.rand(COUNT)

    def oracle(x, _, v, w=None, gates=None):
        out = [torch.zeros(7, dtype=torch.float64)] * size[1]
        for e, ((j, i), r) in enumerate(zip(index.T, rating, strict=True)):
            message = x[j] @ v[r]
            if edge_dim:
                a, b = (gates[r] @ review[e].double()).sigmoid()
                message = a * (review[e].double() @ w[r]) + b * message
            degrees = (index[0] == j).sum() * (index[1] == i).sum()
            out[i] = out[i] + weight[e] * message / degrees.double().sqrt()
        return torch.stack(out)

    pair = torch.randn(size[0], 5), torch.randn(size[1], 2)
    check(nn.ReviewConv(5, 7, 4, edge_dim), oracle, pair, index, rating, review, weight)


@sizes
@pytest.mark.parametrize('kind', ['mean', 'attention', 'attention alone'])
def test_knowledge_convs(check, size, kind):
    index, types = random_index(*size[::-1], COUNT).flip(0), torch.randint(3, (COUNT,))
    weight = torch.randint(3, (COUNT,)).float() * (index[1] != 1)

    def oracle(source, target, relation):
        return oracles.knowledge_layer(
            source, target, relation, index, types, weight, kind
        )

    conv = (
        nn.RelationAwareConv(5, 4)
        if kind == 'mean'
        else nn.PathAttentionConv(5, 4, kind == 'attention')
    )
    check(conv, oracle, [torch.randn(n, 5) for n in size], index, types, weight)


@sizes
@pytest.mark.parametrize(('width', 'rounds'), [(2, 1), (2, 3), (6, 2)])
def test_intent_routing_conv(check, size, width, rounds):
    member = torch.rand(size) < 0.4
    member[0], member[:, 0] = False, False

    def oracle(source, target):
        return oracles.routing(source, target, member.T.double(), 3, rounds, 1)[1]

    pair = torch.randn(size[0], width), torch.randn(size[1], 6)
    check(nn.IntentRoutingConv(3, rounds), oracle, pair, member.nonzero().T)


@pytest.mark.parametrize('fuse', [True, False])
def test_stacked_routing(fuse):
    member, conv = torch.rand(6, 9) < 0.4, nn.IntentRoutingConv(3)
    conv.fuse = fuse
    assert_matches(
        lambda *pair: torch.stack(conv.route(pair, member.nonzero().T, 3)),
        lambda *pair: torch.stack(oracles.routing(*pair, member.T.double(), 3, 2, 3)),
        torch.randn(6, 2),
        torch.randn(9, 6),
    )


def layers(count):
    """Each layer of width 32, with what it takes for `count` edges."""
    types, review = {'edge_type': torch.randint(3, (count,))}, torch.randn(count, 32)
    return [
        (nn.ReviewConv(32, 32, 3, 32), {**types, 'edge_attr': review}),
        (nn.RelationAwareConv(32, 3), types),
        (nn.PathAttentionConv(32, 3), types),
        (nn.IntentRoutingConv(2), {}),
    ]


@pytest.mark.parametrize('which', range(4))
@pytest.mark.parametrize('count', [0, COUNT])
def test_in_hetero_conv_and_after_a_change_of_graph(which, count):
    (conv, extras), index = layers(count)[which], random_index(6, 9, count)
    x = {'user': torch.randn(6, 32), 'item': torch.randn(9, 32)}
    named = {f'{name}_dict': {KEY: value} for name, value in extras.items()}
    assert isinstance(conv, MessagePassing)
    for _ in range(2):
        conv.fuse = True
        out = HeteroConv({KEY: conv})(x, {KEY: index}, **named)['item']
        conv.fuse = False
        assert_near(out, conv((x['user'], x['item']), index, **extras))
        index[1] = index[1].roll(1)
        extras.get('edge_type', index[0]).remainder_(2)


@pytest.mark.parametrize('which', range(4))
@pytest.mark.parametrize('fuse', [True, False])
def test_no_messages_are_kept_for_backward(which, fuse):
    (conv, extras), kept = layers(3000)[which], []
    conv.fuse, x = fuse, torch.randn(20, 32, requires_grad=True)
    with torch.autograd.graph.saved_tensors_hooks(kept.append, lambda _: None):
        conv(x, random_index(20, 20, 3000), **extras)
    own = [t for t in kept if t.data_ptr() != extras.get('edge_attr', x).data_ptr()]
    assert (max(t.numel() for t in own) < 3000 * 8) == fuse


def test_the_discriminator():
    loss = nn.Discriminator(3, 4)
    x, y = torch.randn(6, 3), torch.randn(6, 4)
    torch.manual_seed(1)
    actual = loss(x, y)
    torch.manual_seed(1)
    assert_near(
        actual, oracles.discriminate(x.double(), loss.weight.double(), y.double())
    )


def test_bad_input_is_named():
    x, index, types = torch.ones(3, 4), torch.tensor([[0], [1]]), torch.tensor([2])
    with pytest.raises(IndexError, match=r"'edge_type' must lie in \[0, 2\)"):
        nn.RelationAwareConv(4, 2)(x, index, types)
    with pytest.raises(IndexError, match="'edge_index"):
        nn.PathAttentionConv(4, 3)(x, index + 2, types)
    with pytest.raises(ValueError, match="'edge_attr'"):
        nn.ReviewConv(4, 4, 3, edge_dim=2)(x, index, types)
    with pytest.raises(ValueError, match="'num_intents' .3. must divide"):
        nn.IntentRoutingConv(3)(x, index)
