import pytest
import torch
from torch_geometric.data import Data

from torch_geometric_gcl import transforms as T


def setting(value):
    return lambda data: data.update({'mark': value})


def test_a_choice_follows_its_weights():
    rng = torch.Generator()
    choice = T.RandomChoice([setting(n) for n in range(3)], [1, 0, 3], generator=rng)

    def draws():
        rng.manual_seed(0)
        return [choice(Data()).mark for _ in range(400)]

    assert draws() == draws()
    assert [draws().count(n) for n in range(3)] == pytest.approx(
        [100, 0, 300], rel=0.25
    )


def test_views_do_not_share_a_graph():
    data = Data()
    assert [view.mark for view in T.MultiView([setting(1), setting(2)])(data)] == [1, 2]
    assert 'mark' not in data


def test_bad_input_is_named():
    with pytest.raises(TypeError, match="'transforms'"):
        T.MultiView(T.EdgeDropout())
    with pytest.raises(ValueError, match="'weights'"):
        T.RandomChoice([T.EdgeDropout()], [1, 2])


def test_k_different_transforms_are_applied_in_order():
    def noting(n):
        return lambda data: data.update({'marks': (*data.marks, n)})

    choice = T.RandomChoice([noting(n) for n in range(4)], [1, 1, 0, 1], k=2)
    assert {choice(Data(marks=())).marks for _ in range(60)} == {(0, 1), (0, 3), (1, 3)}
    with pytest.raises(ValueError, match="'k' is 2, but only 1"):
        T.RandomChoice([noting(0), noting(1)], [1, 0], k=2)
