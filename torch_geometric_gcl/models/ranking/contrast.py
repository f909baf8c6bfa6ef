"""Which keys a batch's anchors are contrasted with."""

from collections.abc import Sequence

from torch import Tensor

from torch_geometric_gcl import ops
from torch_geometric_gcl.data.relations import first_occurrence, occurrences

KEYS = ('all', 'batch')


def contrast_by_type(
    queries: Sequence[Tensor],
    anchors: Sequence[Tensor],
    keys: Tensor,
    num_users: int | None,
    temperature: float,
    normalize: bool = True,
) -> list[Tensor]:
    """The mean InfoNCE of the user anchors, and that of the item anchors.

    `queries` has a row for each of `anchors`, repeats included; a repeat is
    computed once, and weighted. `keys` is a whole table of `num_users` users
    and then items. Without `num_users`, it has a row for each anchor instead,
    and the distinct ones are the keys.
    """
    cut = len(anchors[0]) if num_users is None else num_users
    sides = zip(
        queries, anchors, keys.split([cut, len(keys) - cut]), (0, cut), strict=True
    )
    terms = []
    for query, anchor, key, start in sides:
        first = first_occurrence(anchor)
        term = ops.info_nce(
            query,
            key,
            temperature,
            positive=None if num_users is None else anchor - start,
            key_mask=first if num_users is None else None,
            weight=(occurrences(anchor) * first).float(),
            normalize=normalize,
        )
        terms.append(term)
    return terms
