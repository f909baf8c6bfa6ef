"""What belongs to a graph, to a node and to an edge, and what each graph draws."""

import pytest
import torch
import torch_geometric.transforms as P
from torch_geometric.data import Batch, Data
from torch_geometric.nn import global_add_pool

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
