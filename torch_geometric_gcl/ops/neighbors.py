"""Scores from a table of each item's nearest items."""

from torch import Tensor

from torch_geometric_gcl.ops.csr import CSR

ENTRIES = 2**14  # So many items of the histories are spread at a time.


def spread(history: CSR, neighbor: Tensor, similarity: Tensor) -> Tensor:
    """Returns for each row of a history the weighted sum of its items' rows of the
    table, as a dense matrix. An entry of similarity 0 may name any neighbour."""
    out, rows = similarity.new_zeros(history.shape), history._rows
    start = rows.row_of_entries() * history.shape[1]
    entries = (x.split(ENTRIES) for x in (start, rows.col.long(), rows.value))
    for first, item, weight in zip(*entries, strict=True):
        place = first.unsqueeze(1) + neighbor[item].clamp(min=0)
        terms = similarity[item] * weight.to(similarity.dtype).unsqueeze(1)
        out.view(-1).index_add_(0, place.view(-1), terms.view(-1))
    return out
