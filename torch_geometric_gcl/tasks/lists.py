"""The one way from a model to lists, which the metrics and the answers share."""

from functools import cached_property
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl.data import Split
from torch_geometric_gcl.data.degrees import degree
from torch_geometric_gcl.data.interactions import DROPPED
from torch_geometric_gcl.data.nodes import tie_keys_of, tie_order
from torch_geometric_gcl.data.protocol import FIRST_RELEASE, SERVED, protocol_of
from torch_geometric_gcl.data.relations import checked_pairs, first_occurrence
from torch_geometric_gcl.data.sequences import pairs_in_time, to_ptr, windows
from torch_geometric_gcl.data.weights import pair_weights
from torch_geometric_gcl.loader import NegativeSampler
from torch_geometric_gcl.ops.csr import select_rows
from torch_geometric_gcl.tasks.protocols import Recommender

Ranked = tuple[Tensor, Tensor]  # Scores and indices, on the CPU.


class Histories(NamedTuple):
    """The items of some users, end to end, with their weights."""

    item: Tensor
    weight: Tensor
    ptr: Tensor


class Limits(NamedTuple):
    """What a caller keeps out of the lists, or in them."""

    candidates: Tensor | None = None  # A mask of the items.
    denied: Tensor | None = None  # Pairs of a list's row and an item.
    keep_seen: bool | None = None  # By default, as the split says.


class Lists:
    """A list is made at a `part` of the split, and knows that part's graph.

    A user with a training pair is asked of the model. Any other user's known items are
    folded in, and a user without any gets the most popular items.

    Attributes:
        reads_histories: Whether the model folds in every user, oldest item first.
        described: The items that the task's models know without a training pair.
        sampler: Its matrix of the training pairs serves here too, to save memory.
    """

    reads_histories = False
    described: Tensor | None = None
    sampler: NegativeSampler | None = None

    def __init__(self, split: Split, key: EdgeType) -> None:
        self._split, self._key = split, key
        pairs, users, items = checked_pairs(split.train, key)
        self.size, pairs = (users, items), pairs.cpu()
        self.user_count = pairs[0].bincount(minlength=users)
        self.item_count = pairs[1].bincount(minlength=items)
        weight = pair_weights(split.train, key)
        self.popularity = degree(
            pairs[1], weight if weight is None else weight.cpu(), items
        )
        self.popular_score = self.popularity
        self.protocol = protocol_of(split.train)
        self.keep_seen: bool = getattr(split.train, 'keep_seen', False)
        self.served = 'train' if split.known is None else 'known'
        self._last_barred: tuple[tuple, ops.CSR] | None = None
        self._histories: dict[str, Histories] = {}

    def rank(
        self,
        model: Recommender,
        part: str | None,
        users: Tensor,
        k: int,
        candidates: Tensor | None,
    ) -> Tensor:
        """The lists that the protocol scores; without a part, those that are served."""
        if part is None or self.protocol == SERVED:
            return self.serve(model, users, k, Limits(candidates), part)[1]
        index, known = torch.full((len(users), k), -1), users < self.size[0]
        users = users[known]
        barred = self.barred(part, model.device, self.keep_seen, dropped=False)
        if self.reads_histories:
            history = self.histories(part, users)
            own = self._left_out(barred, users, None, torch.arange(len(users)))
            index[known] = self._fold_in(model, history, k, own, candidates)[1]
        else:
            index[known] = self._ask(model, users, k, barred, candidates)[1]
        return index

    def serve(
        self,
        model: Recommender,
        users: Tensor,
        k: int,
        limits: Limits,
        part: str | None = None,
    ) -> Ranked:
        """An index from the number of users on stands for an unknown user."""
        part, users = part or self.served, users.long().cpu()
        is_asked = self.is_trained(users) & (not self.reads_histories)
        keep_seen = self.keep_seen if limits.keep_seen is None else limits.keep_seen
        barred = self.barred(part, model.device, keep_seen)
        mask = self.allowed(model, limits.candidates)
        if limits.denied is None and is_asked.all():
            return self._ask(model, users, k, barred, mask)

        score, index = torch.empty(len(users), k), torch.empty(len(users), k).long()
        if len(at := is_asked.nonzero().view(-1)):
            own = barred
            if limits.denied is not None:
                row, item = self._left_out(barred, users, limits.denied, at)
                pairs = torch.stack([users[at][row], item]).to(model.device)
                own = ops.CSR(pairs, size=self.size)
            found = self._ask(model, users[at], k, own, mask)
            score[at], index[at] = found[0].float(), found[1]
        if len(at := (~is_asked).nonzero().view(-1)):
            history = self.folded(model, users[at], part)
            left_out = self._left_out(barred, users, limits.denied, at)
            score[at], index[at] = self._from_histories(
                model, history, k, left_out, mask
            )
        return score, index

    def serve_history(
        self, model: Recommender, user: int, more: Tensor, k: int, limits: Limits
    ) -> Ranked:
        """One list, from a user's known items and then some `more`."""
        keep_seen = self.keep_seen if limits.keep_seen is None else limits.keep_seen
        denied = [] if limits.denied is None else [limits.denied]
        denied.append(F.pad(more[None, : 0 if keep_seen else None], (0, 0, 1, 0)))
        barred = self.barred(self.served, model.device, keep_seen)
        row, users = torch.tensor([0]), torch.tensor([user])
        left_out = self._left_out(barred, users, torch.cat(denied, 1), row)
        mask = self.allowed(model, limits.candidates)
        return self._from_histories(
            model, self.extended(model, user, more), k, left_out, mask
        )

    def is_trained(self, users: Tensor) -> Tensor:
        count = self.user_count[users.clamp(max=self.size[0] - 1)]
        return (count > 0) & (users < self.size[0])

    def listable(self, model: Recommender) -> Tensor | None:
        """The items that may be listed at all, unless all may."""
        if self.protocol == FIRST_RELEASE:
            return None
        own = getattr(model, 'listable_items', None)
        mask = self.item_count > 0 if own is None else own().cpu()
        mask = mask if self.described is None else mask | self.described
        return None if mask.all() else mask

    def allowed(self, model: Recommender, candidates: Tensor | None) -> Tensor | None:
        if (mask := self.listable(model)) is None or candidates is None:
            return candidates if mask is None else mask
        return mask & candidates.cpu()

    def histories(self, part: str, users: Tensor) -> Histories:
        """A graph without times lists its pairs oldest first."""
        if part not in self._histories:
            data = getattr(self._split, part)
            is_timed = self.reads_histories and 'time' in data[self._key]
            read = pairs_in_time if is_timed else checked_pairs
            user, item = read(data, self._key)[0].cpu()
            weight = None if is_timed else pair_weights(data, self._key)
            order = user.argsort(stable=True)
            self._histories[part] = Histories(
                item[order],
                torch.ones(1).expand(len(item))
                if weight is None
                else weight.cpu()[order],
                to_ptr(user.bincount(minlength=self.size[0] + 1)),
            )
        item, weight, ptr = self._histories[part]
        users = users.clamp(max=self.size[0])
        at, rows = windows(ptr[users], ptr[users + 1] - ptr[users])
        return Histories(item[at], weight[at], rows)

    def folded(self, model: Recommender, users: Tensor, part: str) -> Histories:
        """What is folded in for these users when they bring no history."""
        is_folded = torch.full_like(users, getattr(model, 'takes_histories', True)) > 0
        if self.protocol == FIRST_RELEASE:
            is_folded &= self.is_trained(users)
        history = self.histories(part, users.where(is_folded, self.size[0]))
        return self._usable(model, history)

    def extended(self, model: Recommender, user: int, more: Tensor) -> Histories:
        """One history. Each further item has the weight of an average pair."""
        item, weight, _ = self.histories(self.served, torch.tensor([user]))
        item, weight = torch.cat([item, more]), F.pad(weight, (0, len(more)), value=1)
        first = first_occurrence(item)
        ptr = to_ptr(first.sum().view(1))
        return self._usable(model, Histories(item[first], weight[first], ptr))

    def barred(
        self, part: str, device: torch.device, keep_seen: bool, dropped: bool = True
    ) -> ops.CSR:
        """The pairs that lists leave out. Only one such matrix is kept."""
        more = getattr(self._split, self.served)[self._key].get(DROPPED)
        wanted = part, device, keep_seen, dropped and more is not None
        if self._last_barred is None or self._last_barred[0] != wanted:
            self._last_barred = None  # Frees it first.
            pairs = getattr(self._split, part)[self._key].edge_index.to(device)
            pairs = pairs[:, :0] if keep_seen else pairs
            if wanted[-1]:
                pairs = torch.cat([pairs, more.to(pairs)], 1)
            self._last_barred = (
                wanted,
                (
                    self.sampler.to(device).seen
                    if self.sampler and pairs.equal(self.sampler.edge_index.to(device))
                    else ops.CSR(pairs, size=self.size)
                ),
            )
        return self._last_barred[1]

    @cached_property
    def popular_order(self) -> Tensor:
        keys = tie_keys_of(self._split.train, self._key[2])
        order = tie_order(self.item_count, keys)  # As in the model Popularity.
        return order[self.popularity[order].argsort(descending=True, stable=True)]

    def _usable(self, model: Recommender, history: Histories) -> Histories:
        """Without the items that the model knows nothing about."""
        if (listable := self.listable(model)) is None:
            return history
        item, weight, ptr = history
        kept = listable[item]
        return Histories(item[kept], weight[kept], to_ptr(kept)[ptr])

    def _left_out(
        self, barred: ops.CSR, users: Tensor, denied: Tensor | None, at: Tensor
    ) -> Tensor:
        """For the lists `at` some rows, pairs of a place in `at` and an item."""
        known = (users[at] < self.size[0]).nonzero().view(-1)
        row, item = select_rows(barred, users[at][known].to(barred.device)).cpu()
        pairs = torch.stack([known[row], item])
        if denied is None:
            return pairs
        place = torch.full_like(users, -1).index_copy_(0, at, torch.arange(len(at)))
        more = torch.stack([place[denied[0]], denied[1]])
        return torch.cat([pairs, more[:, more[0] >= 0]], 1)

    def _from_histories(
        self,
        model: Recommender,
        history: Histories,
        k: int,
        left_out: Tensor,
        mask: Tensor | None,
    ) -> Ranked:
        count = len(history.ptr) - 1
        score, index = torch.empty(count, k), torch.empty(count, k).long()
        is_empty = history.ptr.diff() == 0
        for chosen, is_popular in ((is_empty, True), (~is_empty, False)):
            if not chosen.any():
                continue
            row, item = left_out[:, chosen[left_out[0]]]
            pairs = torch.stack([chosen.cumsum(0)[row] - 1, item])
            if is_popular:
                found = self._popular(int(chosen.sum()), k, pairs, mask)
            else:
                some = history._replace(ptr=history.ptr.unique_consecutive())
                found = self._fold_in(model, some, k, pairs, mask)
            score[chosen], index[chosen] = found[0].float(), found[1]
        return score, index

    def _popular(
        self, count: int, k: int, left_out: Tensor, mask: Tensor | None
    ) -> Ranked:
        keys = self.popular_order.argsort().neg().double().unsqueeze(1)
        exclude = ops.CSR(left_out, size=(count, self.size[1]))
        index = ops.top_k(
            keys.new_ones(count, 1), keys, k, exclude=exclude, key_mask=mask
        )[1]
        return self.popular_score[index].where(index >= 0, -torch.inf), index

    def _fold_in(
        self,
        model: Recommender,
        history: Histories,
        k: int,
        left_out: Tensor,
        mask: Tensor | None,
    ) -> Ranked:
        item, weight, ptr = history
        rows = ops.CSR.from_ptr(ptr, item, weight.contiguous(), num_cols=self.size[1])
        exclude = ops.CSR(left_out, size=rows.shape)
        # A model of one's own may take no 'exclude', and needs none as a rule.
        options = {} if exclude._keys.equal(rows._keys) else {'exclude': exclude}
        mask = None if mask is None else mask.to(model.device)
        score, index = model.recommend_new(rows, k, candidates=mask, **options)
        return score.cpu(), index.cpu()

    def _ask(
        self,
        model: Recommender,
        users: Tensor,
        k: int,
        barred: ops.CSR,
        mask: Tensor | None,
    ) -> Ranked:
        mask = None if mask is None else mask.to(model.device)
        score, index = model.recommend(
            users.to(model.device), k, exclude=barred, candidates=mask
        )
        return score.cpu(), index.cpu()
