from collections import Counter

import pytest
import torch

from torch_geometric_gcl import nn

LENGTHS = [0, 1, 2, 5, 10]


def views(view, repeats=300):
    """What becomes of sequences 0, 1, ... of each length, by that length."""
    lengths = LENGTHS * repeats
    item = torch.cat([torch.arange(n) for n in lengths])
    pristine = item.clone()
    out, ptr = view(item, torch.tensor([0, *lengths]).cumsum(0))
    assert item.equal(pristine)
    rows = [tuple(row.tolist()) for row in out.split(ptr.diff().tolist())]
    return {n: rows[at :: len(LENGTHS)] for at, n in enumerate(LENGTHS)}


def test_a_crop_is_any_window_of_its_length():
    for (n, rows), m in zip(
        views(nn.SequenceCrop(0.7)).items(), [0, 1, 1, 3, 7], strict=True
    ):
        assert set(rows) == {tuple(range(s, s + m)) for s in range(n - m + 1)}


def test_a_mask_puts_its_own_token_anywhere():
    for n, rows in views(nn.SequenceMask(99, 0.5)).items():
        assert {row.count(99) for row in rows} == {n // 2}
        assert all(x in (99, at) for row in rows for at, x in enumerate(row))
        assert n < 2 or all(
            110 < col.count(99) * n / (n // 2) / 2 < 190
            for col in zip(*rows, strict=True)
        )


def test_a_reordering_stays_within_one_window():
    for n, rows in views(nn.SequenceReorder(0.6)).items():
        moved = [[at for at, x in enumerate(row) if x != at] or [0] for row in rows]
        assert all(sorted(row) == list(range(n)) for row in rows)
        assert max(at[-1] - at[0] + 1 for at in moved) == max(n * 6 // 10, 1)


def test_a_choice_applies_one_view_to_each_sequence():
    choice = nn.SequenceChoice([nn.SequenceCrop(0.5), nn.SequenceMask(99, 0.5)])
    kinds = Counter((len(row), row.count(99)) for row in views(choice)[10])
    assert kinds.keys() == {(5, 0), (10, 5)} and min(kinds.values()) > 120


def test_a_generator_repeats_the_view():
    first, again = (
        views(nn.SequenceReorder(generator=torch.Generator().manual_seed(3)), 5)
        for _ in range(2)
    )
    assert first == again


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="'ratio'"):
        nn.SequenceCrop(1.5)
    with pytest.raises(ValueError, match="'ptr' must rise from 0"):
        nn.SequenceCrop()(torch.arange(3), torch.tensor([0, 2]))
