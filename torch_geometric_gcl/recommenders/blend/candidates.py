"""The candidates of some users, with their signals and who has named them."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from torch_geometric_gcl.scoring.evidence import Evidence
from torch_geometric_gcl.scoring.reranker import Reranker


class Candidates(NamedTuple):
    """Holds some users' candidates, on the host.

    Attributes:
        evidence: The candidates with their signals.
        named_by: A bit for each member that has named a candidate.
        hits: A mask of the candidates that are targets.
        places: The place of each of these users in the sample.
    """

    evidence: Evidence
    named_by: np.ndarray
    hits: np.ndarray
    places: np.ndarray

    @classmethod
    def joined(cls, blocks: Sequence[Self]) -> Self:
        """Joins some blocks of users, whose rows are padded to the longest."""
        width = max(block.hits.shape[1] for block in blocks)

        def padded(parts: list[np.ndarray], fill: int) -> np.ndarray:
            shape = sum(map(len, parts)), *parts[0].shape[1:-1], width
            out, start = np.full(shape, fill, parts[0].dtype), 0
            for part in parts:
                out[start : start + len(part), ..., : part.shape[-1]] = part
                start += len(part)
            return out

        own = [block.evidence for block in blocks]
        evidence = Evidence(
            items=padded([x.items for x in own], -1),
            values=padded([x.values for x in own], 0),
            mean=np.concatenate([x.mean for x in own]),
            top=np.concatenate([x.top for x in own]),
            context=np.concatenate([x.context for x in own]),
        )
        return cls(
            evidence,
            named_by=padded([block.named_by for block in blocks], 0),
            hits=padded([block.hits for block in blocks], False),
            places=np.concatenate([block.places for block in blocks]),
        )

    def take(self, users: np.ndarray) -> Self:
        evidence = Evidence(*(x[users] for x in self.evidence))
        return type(self)(evidence, *(x[users] for x in self[1:]))

    def only(self, is_kept: np.ndarray, signals: np.ndarray) -> Self:
        """Keeps the marked candidates and personal signals, without any gaps."""
        width = is_kept.sum(1).max(initial=1)
        at = np.argsort(~is_kept, axis=1, kind='stable')[:, :width]
        found, is_kept = self.evidence, np.take_along_axis(is_kept, at, 1)

        def moved(x: np.ndarray) -> np.ndarray:
            return np.take_along_axis(x, at, 1)

        values = np.zeros((len(at), signals.sum(), width), np.float32)
        for place, signal in enumerate(np.flatnonzero(signals)):
            values[:, place] = moved(found.values[:, signal])
        evidence = Evidence(
            np.where(is_kept, moved(found.items), -1),
            values,
            found.mean[:, signals],
            found.top[:, signals],
            found.context,
        )
        hits = moved(self.hits) & is_kept
        return type(self)(evidence, moved(self.named_by), hits, self.places)


def bits_of(
    items: np.ndarray, groups: list[np.ndarray], bits: list[int], scorer: Reranker
) -> np.ndarray:
    """Returns for each candidate the bits of the groups whose same row has it. The
    candidates are in the order of a tie, and so their keys rise."""
    none, out = scorer.num_items, np.zeros(items.size, np.int32)
    start = np.arange(len(items))[:, None] * (none + 2)

    def keys(x: np.ndarray, missing: int) -> np.ndarray:
        place = scorer.ties.place[x.clip(max=none - 1)]
        return start + np.where((x >= 0) & (x < none), place, missing)

    own = keys(items, none).ravel()
    for group, bit in zip(groups, bits, strict=True):
        wanted = np.sort(keys(group, none + 1)).ravel()
        at = np.searchsorted(own, wanted).clip(max=len(own) - 1)
        out[at[own[at] == wanted]] |= bit
    return out.reshape(items.shape)
