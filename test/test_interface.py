import json

import pytest
from interface import RECORD, arguments, breaks, interface

import torch_geometric_gcl as gcl


def test_nothing_public_is_removed_or_changed():
    assert breaks(json.loads(RECORD.read_text()), interface()) == []


def test_all_that_is_public_is_recorded():
    assert json.loads(RECORD.read_text()) == interface(), 'python test/interface.py'


@pytest.mark.parametrize(
    ('changed', 'is_break'),
    [
        (lambda x, k=1, more=2, *, flag=False, other=None: 0, False),
        (lambda x, k=2, *, flag=False: 0, True),
        (lambda x, more=2, k=1, *, flag=False: 0, True),
        (lambda y, k=1, *, flag=False: 0, True),
        (lambda x, k=1: 0, True),
        (lambda x, k=1, *, flag=False, needed: 0, True),
    ],
)
def test_what_counts_as_a_break(changed, is_break):
    old = {'gcl.f': arguments(lambda x, k=1, *, flag=False: 0)}
    assert bool(breaks(old, {'gcl.f': arguments(changed)})) == is_break
    assert breaks(old, {}) == ['gcl.f']


def test_a_method_may_move_to_a_base():
    assert 'serve' not in vars(gcl.models.SGL)
    assert interface()['gcl.models.SGL.serve'] == ['0: self']
