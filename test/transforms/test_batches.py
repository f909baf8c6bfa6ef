"""What belongs to a graph, to a node and to an edge, and what each graph draws."""

import pytest
import torch
import torch_geometric.transforms as P
from torch_geometric.data import Batch, Data
from torch_geometric.nn import global_add_pool
from torch_geometric.utils import to_dense_adj, to_undirected

from torch_geometric_gcl import transforms as T

B = Batch.from_data_list


def ring(size, **more):
    nodes = torch.arange(size)
    return Data(torch.ones(size, 8), torch.stack([nodes, nodes.roll(-1)]), **more)


def one_edge(label):
    return Data(torch.ones(2, 8), torch.tensor([[0], [1]]), y=torch.tensor([label]))


def test_a_label_is_not_taken_for_an_edges():
    view = T.EdgeDropout(0.5)(B([one_edge(n) for n in range(6)]))
    assert view.y.tolist() == [0, 1, 2, 3, 4, 5] and view.num_edges < 6
    assert T.EdgeDropout(1)(one_edge(7)).y.tolist() == [7]


def test_as_many_edges_as_nodes():
    with pytest.raises(ValueError, match="'edge_rating' or 'node_rating'"):
        T.EdgeDropout(0.5)(ring(6, rating=torch.arange(6.0)))
    data = ring(6, edge_rating=torch.arange(6), node_rating=torch.arange(6))
    view = T.EdgeDropout(0.5, exact=True)(data)
    assert view.edge_rating.equal(view.edge_index[0]) and len(view.node_rating) == 6


def test_the_graphs_of_a_batch_tell_whose_an_attribute_is():
    graphs = [ring(5), ring(4)]
    graphs[0].edge_index, graphs[1].edge_index = (
        graphs[1].edge_index,
        ring(5).edge_index % 4,
    )
    for graph in graphs:
        graph.rating, graph.age = graph.edge_index[0], torch.arange(graph.num_nodes)
    view = T.EdgeDropout(1)(B(graphs))
    assert (len(view.rating), len(view.age)) == (0, 9)


def test_a_view_remembers_the_owners_when_its_sizes_come_to_agree():
    data = ring(8, rating=torch.arange(8.0), age=torch.arange(4))
    data.x, data.edge_index = (
        data.x[:4],
        torch.cartesian_prod(*[torch.arange(4)] * 2)[:8].T,
    )
    first = T.EdgeDropout(0.5, exact=True, symmetric=False)(data)
    assert first.num_edges == first.num_nodes
    view = T.EdgeDropout(1)(first)
    assert (len(view.rating), len(view.age)) == (0, 4)


def test_lists_follow_the_edges_of_a_batch():
    graphs = [ring(n, edge_note=[f'from {i}' for i in range(n)]) for n in (7, 9)]
    for part in T.EdgeDropout(0.5)(B(graphs)).to_data_list():
        assert part.edge_note == [f'from {i}' for i in part.edge_index[0].tolist()]


def test_followed_attributes_stay_followed():
    batch = B([ring(n, edge_attr=torch.ones(n)) for n in (7, 9)], ['edge_attr'])
    for transform in (T.EdgeDropout(0.5), T.EdgeAddition(0.5)):
        view = transform(batch)
        assert view.edge_attr_batch.equal(view.batch[view.edge_index[0]])
        assert view.edge_attr_ptr.diff().equal(view.edge_attr_batch.bincount())


def test_each_graph_has_its_own_draw():
    batch = B([ring(5)] * 64)
    view = T.RandomChoice([T.EdgeDropout(0.9), T.FeatureMasking(1)])(batch)
    assert 20 < (global_add_pool(view.x, view.batch) == 0).all(1).sum() < 44
    x = T.FeatureMasking(0.5)(batch).x.view(64, 5, 8)
    assert x.std(1).max() == 0 and len(x[:, 0].unique(dim=0)) > 40


@pytest.mark.parametrize('is_chosen', [False, True])
def test_a_batch_marks_its_kept_nodes(is_chosen):
    drop = T.NodeDropout(0.5, exact=True)
    view = (T.RandomChoice([P.Compose([drop])]) if is_chosen else drop)(
        B([ring(10)] * 2)
    )
    assert view.batch[view.kept_mask].bincount().tolist() == [5, 5]
    assert view.kept_mask[view.edge_index].all()
    assert not (T.NodeDropout(0.5)(view).kept_mask & ~view.kept_mask).any()


def test_a_choice_gives_all_views_the_weights_that_some_have():
    choice = T.RandomChoice([T.EdgeDropout(0.2), T.Diffusion()])
    for batch in (B([choice(ring(5)) for _ in range(9)]), choice(B([ring(5)] * 9))):
        assert len(batch.edge_weight) == batch.num_edges
        assert batch.edge_weight.min() < batch.edge_weight.max() == 1


def test_graphs_that_are_joined_cannot_be_taken_apart():
    batch = B([ring(5), ring(6)])
    batch.edge_index = torch.cat([batch.edge_index, torch.tensor([[0], [9]])], dim=1)
    assert T.EdgeDropout(0)(batch).num_edges == 12
    with pytest.raises(ValueError, match='an edge joins two'):
        T.EdgeAddition()(batch)


def assorted():
    """Returns graphs of many sizes, of which every third is directed."""
    graphs = []
    for n, size in enumerate([1, 4, 7, 9, 12, 30, 31, 70]):
        index = (torch.rand(size, size) < 3 / size).fill_diagonal_(False).nonzero().T
        index = to_undirected(index) if n % 3 else index
        graphs.append(Data(torch.randn(size, 6), index))
    return graphs


def weighted_edges(graph):
    return to_dense_adj(graph.edge_index, None, graph.edge_weight, graph.num_nodes)


@pytest.mark.parametrize(
    'transform',
    [
        T.SimilarityGraph(3),
        T.Diffusion(k=70),
        T.Diffusion(k=70, coefficients=[1, 2, 3]),
    ],
)
def test_a_batch_gets_the_views_of_its_graphs(transform):
    graphs = assorted()
    for graph, view in zip(graphs, transform(B(graphs)).to_data_list(), strict=True):
        assert torch.allclose(
            weighted_edges(view), weighted_edges(transform(graph)), atol=1e-4
        )


def test_each_graph_of_a_batch_gets_its_own_best_low_rank_view():
    graphs = assorted()[1:]
    views = T.SVDView(2, normalize=False, num_iterations=12)(B(graphs)).to_data_list()
    for graph, view in zip(graphs, views, strict=True):
        matrix = to_dense_adj(graph.edge_index, max_num_nodes=graph.num_nodes)[
            0
        ].double()
        error = (matrix - view.svd_source @ view.svd_target.T).norm()
        assert error - torch.linalg.svdvals(matrix)[2:].norm() < 1e-2


def test_each_graph_of_a_batch_gets_its_own_number_of_new_edges():
    graphs = assorted()[3:]
    for graph, view in zip(
        graphs, T.EdgeAddition(0.3)(B(graphs)).to_data_list(), strict=True
    ):
        step = 1 + graph.is_undirected()
        assert view.num_edges - graph.num_edges == step * round(
            0.3 * graph.num_edges / step
        )
        assert (
            view.is_undirected() == graph.is_undirected() and not view.has_self_loops()
        )
        assert view.coalesce().num_edges == view.num_edges


def test_a_choice_changes_each_graph_by_its_own_transform_alone():
    graphs = [
        Data(torch.ones(5, 2), ring(5).edge_index, torch.rand(5, 1)) for _ in range(40)
    ]
    choice = T.RandomChoice([T.EdgeDropout(1), T.FeatureMasking(1)])
    views = choice(B(graphs)).to_data_list()
    assert {(x.num_edges, int(x.x.sum())) for x in views} == {(0, 10), (5, 0)}
    for graph, view in zip(graphs, views, strict=True):
        assert view.edge_attr.equal(graph.edge_attr[: view.num_edges])


def test_centralities_follow_an_edit_in_place():
    star = Data(
        edge_index=to_undirected(torch.tensor([[0] * 20 + [1], [*range(1, 21), 2]])),
        num_nodes=21,
    )
    transform = T.EdgeDropout(0.5, centrality='pagerank', generator=torch.Generator())
    transform(star)
    star.edge_index.copy_(torch.randint(21, (2, 42)))
    views = []
    for graph in (star, star.clone()):
        transform.generator.manual_seed(0)
        views.append(transform(graph).edge_index)
    assert views[0].equal(views[1])
