import pytest
import torch
from helpers import assert_near

from torch_geometric_gcl.nn import k_means


def test_it_ends_at_a_fixed_point_of_lloyds_algorithm():
    x = torch.randn(300, 5) * torch.rand(300, 1) + 2
    centers, cluster = k_means(x, 7, num_iterations=200)
    assert cluster.equal(torch.cdist(x.double(), centers.double()).argmin(1))
    assert_near(centers, torch.stack([x[cluster == k].mean(0) for k in range(7)]))


def test_equal_points_leave_a_cluster_empty():
    centers, cluster = k_means(torch.ones(4, 2), 3)
    assert centers.eq(1).all() and cluster.tolist() == [0] * 4


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="'num_clusters' is 5, for 4 points"):
        k_means(torch.ones(4, 2), 5)
    with pytest.raises(ValueError, match="'x' must be finite"):
        k_means(torch.full((4, 2), torch.nan), 2)
