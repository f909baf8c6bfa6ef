"""What the contestants of a race share."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, islice

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from benchmark import plain
from benchmark.timing import Contestant
from torch_geometric_gcl import models
from torch_geometric_gcl.data.interactions import EDGE_TYPE
from torch_geometric_gcl.loader import TripletLoader
from torch_geometric_gcl.training.replay import WARM_UP, Replay
from torch_geometric_gcl.training.step import make_optimizer, train_step

WIDTH, BATCH = 64, 2048


class Field:
    """One graph, in the forms that the contestants take."""

    def __init__(
        self, data: HeteroData, batch_size: int = BATCH, width: int = WIDTH
    ) -> None:
        self.width = width
        self.data, self.pairs = data, data[EDGE_TYPE].edge_index
        self.device, self.batch_size = self.pairs.device, batch_size
        self.size = data['user'].num_nodes, data['item'].num_nodes
        self.coo = plain.normalized_coo(self.pairs, *self.size)
        self.batches = list(islice(TripletLoader(data, batch_size), 16))

    def random(self, rows: int) -> Tensor:
        return (
            0.01 * torch.randn(rows, self.width, device=self.device)
        ).requires_grad_()

    def our_step(
        self,
        cls: type[models.Model],
        replay: bool = False,
        dtype=torch.float32,
        **options,
    ) -> Contestant:
        model, batches = cls(self.data, **options).to(self.device), cycle(self.batches)
        model.on_epoch_start(1)
        step = partial(train_step, model, make_optimizer(model), dtype=dtype)
        if replay:
            step = Replay(step, self.device)
            for _ in range(WARM_UP):
                step(next(batches))
        return lambda: step(next(batches))

    def triplets(self) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """The batches without end, as rows of a table of users and then items."""
        shift = self.size[0]
        return cycle(
            (user.src_index, item.dst_pos_index + shift, item.dst_neg_index + shift)
            for user, item in ((batch['user'], batch['item']) for batch in self.batches)
        )

    def peer_step(self, loss: Callable, parameters: list[Tensor]) -> Contestant:
        optimizer, triplets = torch.optim.Adam(parameters, lr=1e-3), self.triplets()

        def step() -> None:
            optimizer.zero_grad()
            loss(next(triplets)).backward()
            optimizer.step()

        return step

    def plain_step(self, loss: Callable, *constants) -> Contestant:
        x = self.random(sum(self.size))
        return self.peer_step(lambda rows: loss(self.coo, x, rows, *constants), [x])
