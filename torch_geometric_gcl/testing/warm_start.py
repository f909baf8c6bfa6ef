"""Whether a model's state follows the ids of its nodes. A dimension runs over nodes if
it grows with them, unless the model says that it does not."""

import torch
from torch import Tensor

from torch_geometric_gcl.data import Split
from torch_geometric_gcl.data.nodes import with_nodes
from torch_geometric_gcl.data.subset import node_subset
from torch_geometric_gcl.models import RankingModel
from torch_geometric_gcl.recommenders.warm_start import WarmStart
from torch_geometric_gcl.runs import Run
from torch_geometric_gcl.runs.opening import find_fit
from torch_geometric_gcl.storage.folder import RunFolder

GROWTH = 2, 5  # New users, and new items.


def check_warm_start(old: Run) -> None:
    if not old.model.is_trainable():
        return
    generator = torch.Generator().manual_seed(0)
    sizes = old.task.num_users, old.task.num_items
    places = [
        torch.randperm(n + more, generator=generator)[:n]
        for n, more in zip(sizes, GROWTH, strict=True)
    ]
    before, new = old.model.state_dict(), _started(old, places)
    for name, x in new.state_dict().items():
        for dim, (was, now) in enumerate(zip(before[name].shape, x.shape, strict=True)):
            index = {
                GROWTH[0]: places[0],
                GROWTH[1]: places[1],
                sum(GROWTH): torch.cat([places[0], places[1] + new.num_users]),
            }.get(now - was, torch.arange(0))
            if len(index) and was >= len(index):
                index = torch.cat([index, torch.arange(len(index), was) + now - was])
                x = x.index_select(dim, index.to(x.device))
        has_grown = x.shape == before[name].shape != new.state_dict()[name].shape
        if has_grown and new.node_state().get(name) != () and not x.equal(before[name]):
            raise AssertionError(
                f"'{name}' does not follow the ids in a warm start: see 'node_tables'"
            )


def _started(old: Run, places: list[Tensor]) -> RankingModel:
    """Returns the model, warm-started on its own pairs with the nodes in other
    places."""
    key, train = old.model.edge_type, old.task.split.train
    data, orders = train, {}
    for side, (name, place) in enumerate(zip(key[::2], places, strict=True)):
        added = [f'\0new-{n}' for n in range(GROWTH[side])]
        data = with_nodes(data, key, side, added)
        is_free = ~torch.isin(every := torch.arange(len(place) + len(added)), place)
        orders[name] = torch.cat([place, every[is_free]]).argsort()
    data = node_subset(data, orders)
    new = old.fit.recommender.build(Split(data), old.model.device)
    WarmStart(str(old.path), lambda: find_fit(RunFolder(old.path))).load_into(
        new.model, new.task
    )
    return new.model
