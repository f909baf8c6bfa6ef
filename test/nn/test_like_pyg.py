"""The layers under what PyG's users do to layers. Each must give what its fused path
gives for the same formula, and `LightGCNConv` what `LGConv` gives."""

import copy

import pytest
import torch
from helpers import assert_near, random_index
from torch.autograd import forward_ad
from torch_geometric.nn import LGConv

from torch_geometric_gcl import nn

pytestmark = [
    pytest.mark.filterwarnings('ignore::torch.jit.TracerWarning'),
    pytest.mark.filterwarnings('ignore:.*torch.jit.trace'),
]
LAYERS = {
    'light': (nn.LightGCNConv,),
    'relation': (nn.RelationAwareConv, 8, 3),
    'attention': (nn.PathAttentionConv, 8, 3),
    'review': (nn.ReviewConv, 8, 8, 3, 5),
    'rating': (nn.ReviewConv, 8, 8, 3),
    'intent': (nn.IntentRoutingConv, 2),
}


@pytest.fixture(params=LAYERS)
def name(request):
    return request.param


def make(name, cls=None):
    torch.manual_seed(1)
    return (cls or LAYERS[name][0])(*LAYERS[name][1:]).double()


def inputs(name, nodes=7, edges=30):
    further = torch.randint(3, (edges,)), torch.randn(edges, 5).double()
    count = {'light': 0, 'intent': 0, 'review': 2}.get(name, 1)
    x = torch.randn(nodes, 8).double()
    return x, random_index(nodes, nodes, edges), *further[:count]


def peer(name):
    return LGConv() if name == 'light' else make(name)


def test_derivatives(name):
    layer, theirs, (x, *graph) = make(name), peer(name), inputs(name)
    ours, tangent = (lambda x: layer(x, *graph)), torch.randn_like(x)
    wanted = torch.autograd.functional.jacobian(lambda x: theirs(x, *graph), x)
    assert wanted.any()
    along = torch.tensordot(wanted, tangent)
    assert_near(torch.func.jacfwd(ours)(x), wanted)
    assert_near(torch.func.jvp(ours, (x,), (tangent,))[1], along)
    assert_near(torch.func.grad(lambda x: ours(x).sum())(x), wanted.sum((0, 1)))
    with forward_ad.dual_level():
        out = ours(forward_ad.make_dual(x, tangent))
        assert_near(forward_ad.unpack_dual(out).tangent, along)


def test_vmap_over_features_and_graphs(name):
    cases = [inputs(name) for _ in range(3)]
    stacked = map(torch.stack, zip(*cases, strict=True))
    wanted = torch.stack([peer(name)(*case) for case in cases])
    assert_near(torch.func.vmap(make(name))(*stacked), wanted)


@pytest.mark.parametrize('way', ['trace', 'script', 'compile'])
def test_a_compiled_layer_on_another_graph(name, way):
    layer, first, second = make(name), inputs(name), inputs(name, 11, 50)
    torch.compiler.reset()
    compiled = {
        'trace': lambda: torch.jit.trace(layer, first),
        'script': lambda: torch.jit.script(layer),
        'compile': lambda: torch.compile(layer, backend='aot_eager', fullgraph=True),
    }[way]()
    for x, *graph in (first, second):
        found, wanted = (f(x.requires_grad_(), *graph) for f in (compiled, peer(name)))
        assert_near(found, wanted)
        assert_near(
            *(torch.autograd.grad(y.sin().sum(), x)[0] for y in (found, wanted))
        )


@pytest.mark.parametrize('step', ['message', 'aggregate', 'propagate'])
def test_a_hook_is_called(name, step):
    layer, case = make(name), inputs(name)
    theirs = copy.deepcopy(peer(name))
    theirs.fuse, before = False, layer(*case)
    for each in (layer, theirs):
        hook = getattr(each, f'register_{step}_forward_hook')(lambda m, i, out: out**2)
        if each is layer:
            handle = hook
    assert_near(layer(*case), theirs(*case))
    assert not layer(*case).allclose(before)
    handle.remove()
    assert layer(*case).equal(before)


def test_a_hook_on_the_fused_path(name):
    layer, case = make(name), inputs(name)
    layer.register_message_and_aggregate_forward_hook(lambda m, i, out: 0 * out)
    assert_near(layer(*case), case[0] * (name == 'intent'))


def test_a_subclass_with_its_own_update(name):
    class Silent(LAYERS[name][0]):
        def update(self, inputs):
            return 0 * inputs

    Silent.__name__ += name  # PyG keeps its generated code by this name.
    x, *graph = inputs(name)
    assert_near(make(name, Silent)(x, *graph), x * (name == 'intent'))


class Difference:
    def message(self, x_i, x_j, edge_weight):
        return edge_weight.view(-1, 1) * (x_j - x_i).tanh()


@pytest.mark.parametrize('flow', ['source_to_target', 'target_to_source'])
def test_a_subclass_with_its_own_message(flow):
    class Ours(Difference, nn.LightGCNConv):
        pass

    class Theirs(Difference, LGConv):
        pass

    case = *inputs('light'), torch.rand(30).double()
    assert_near(Ours(flow=flow)(*case), Theirs(flow=flow)(*case))


def test_a_script_takes_a_sparse_matrix_and_a_pair():
    layer, (x, index) = nn.LightGCNConv(), inputs('light')
    adj = torch.sparse_coo_tensor(index, torch.rand(30).double(), (7, 7)).coalesce()
    script, pair = torch.jit.script(layer), (x, torch.randn(9, 8).double())
    assert_near(script(x, adj), layer(x, adj))
    assert_near(script(pair, index), layer(pair, index))
