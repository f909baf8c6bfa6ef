import torch
import torch.nn.functional as F
from torch import Tensor

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError


@torch.no_grad()
def k_means(
    x: Tensor,
    num_clusters: int,
    *,
    num_iterations: int = 25,
    generator: torch.Generator | None = None,
) -> tuple[Tensor, Tensor]:
    r"""Finds Euclidean clusters by `Lloyd's algorithm
    <https://doi.org/10.1109/TIT.1982.1056489>`_, from random rows, without the matrix
    of all distances. A centre that loses all its rows stays where it is.

    Args:
        x (torch.Tensor): The points.
        num_clusters (int): :math:`K`, at most their number.
        num_iterations (int, optional): The most rounds. (default: :obj:`25`)
        generator (torch.Generator, optional): The source of randomness, on the
            device of :obj:`x`. (default: :obj:`None`)

    Shapes:
        - **input:** :math:`(N, F)`
        - **output:** the centres :math:`(K, F)`, and the nearest one to each
          point :math:`(N)`
    """
    check.tensor('x', x, 'float', (None, None))
    if check.count('num_clusters', num_clusters) > len(x):
        raise InputError(f"'num_clusters' is {num_clusters}, for {len(x)} points")
    if not x.isfinite().all():
        raise InputError("'x' must be finite")
    query = F.pad(x, (0, 1), value=-0.5)

    def nearest(centers: Tensor) -> Tensor:  # The largest x . c - |c|^2 / 2.
        key = torch.cat([centers, centers.square().sum(1, keepdim=True)], dim=1)
        return ops.top_k(query, key, 1)[1].view(-1)

    order = torch.randperm(len(x), generator=generator, device=x.device)
    centers = x[order[:num_clusters]]
    cluster = nearest(centers)
    for _ in range(check.count('num_iterations', num_iterations, 0)):
        count = cluster.bincount(minlength=num_clusters).unsqueeze(1)
        sums = torch.zeros_like(centers).index_add_(0, cluster, x)
        centers = (sums / count).where(count > 0, centers)
        previous, cluster = cluster, nearest(centers)
        if cluster.equal(previous):
            break
    return centers, cluster
