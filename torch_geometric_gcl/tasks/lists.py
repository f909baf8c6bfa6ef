"""Asking a model for lists, without the items that their users have."""

import torch
from torch import Tensor
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl.data import Split
from torch_geometric_gcl.data.interactions import DROPPED
from torch_geometric_gcl.data.relations import checked_pairs, pair_keys
from torch_geometric_gcl.data.sequences import Sequences, pack, pairs_in_time, windows
from torch_geometric_gcl.loader import NegativeSampler
from torch_geometric_gcl.tasks.protocols import Recommender


class Lists:
    """A list of a `part` of the split leaves out the pairs of that part's graph.

    Attributes:
        sampler: Its matrix of the training pairs serves here too, to save memory.
    """

    sampler: NegativeSampler | None = None

    def __init__(self, split: Split, key: EdgeType, size: tuple[int, int]) -> None:
        self._split, self._key, self._size = split, key, size
        self._served = 'train' if split.known is None else 'known'
        self._last_masked: dict[tuple[str, torch.device], ops.CSR] = {}

    def rank(
        self,
        model: Recommender,
        part: str,
        users: Tensor,
        k: int,
        candidates: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        mask = None if candidates is None else candidates.to(model.device)
        score, index = self._ask(model, part, users, k, mask)
        return score.cpu(), index.cpu()

    def serve(
        self, model: Recommender, users: Tensor, k: int, candidates: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        part = self._served
        dropped = getattr(self._split, part)[self._key].get(DROPPED)
        if dropped is None or not (theirs := torch.isin(dropped[0], users)).any():
            return self.rank(model, part, users, k, candidates)
        dropped = dropped[:, theirs].cpu()  # They are no history, so lists are sifted.
        spare = int(dropped[0].bincount().max())
        score, index = self.rank(model, part, users, k + spare, candidates)
        barred = torch.isin(users.unsqueeze(1) << 32 | index, pair_keys(dropped))
        score[barred], index[barred] = -torch.inf, -1
        order = barred.argsort(dim=1, stable=True)[:, :k]
        return score.gather(1, order), index.gather(1, order)

    def history(self, user: int) -> Tensor:
        source, target = getattr(self._split, self._served)[self._key].edge_index
        return target[source == user].long().cpu()

    def _ask(
        self, model: Recommender, part: str, users: Tensor, k: int, mask: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        exclude = self._masked(part, model.device)
        return model.recommend(
            users.to(model.device), k, exclude=exclude, candidates=mask
        )

    def _masked(self, part: str, device: torch.device) -> ops.CSR:
        """Only one matrix is kept."""
        if (part, device) not in self._last_masked:
            self._last_masked.clear()
            pairs = getattr(self._split, part)[self._key].edge_index.to(device)
            self._last_masked[part, device] = (
                self.sampler.to(device).seen
                if self.sampler and pairs.equal(self.sampler.edge_index.to(device))
                else ops.CSR(pairs, size=self._size)
            )
        return self._last_masked[part, device]


class SequenceLists(Lists):
    """The model reads each user's history, oldest first, up to the part."""

    def __init__(self, split: Split, key: EdgeType, size: tuple[int, int]) -> None:
        super().__init__(split, key, size)
        self._histories: dict[str, Sequences] = {}

    def history(self, user: int) -> Tensor:
        item, ptr = self._sequences(self._served)
        return item[ptr[user] : ptr[user + 1]]

    def _ask(
        self, model: Recommender, part: str, users: Tensor, k: int, mask: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        item, ptr = self._sequences(part)
        at, rows = windows(ptr[users], ptr[users + 1] - ptr[users])
        history = ops.CSR.from_ptr(rows, item[at], num_cols=self._size[1])
        return model.recommend_new(history, k, candidates=mask)

    def _sequences(self, part: str) -> Sequences:
        """A graph without times lists its pairs oldest first."""
        if part not in self._histories:
            data = getattr(self._split, part)
            read = pairs_in_time if 'time' in data[self._key] else checked_pairs
            self._histories[part] = pack(read(data, self._key)[0].cpu(), self._size[0])
        return self._histories[part]
