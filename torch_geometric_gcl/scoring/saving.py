"""Turning a scorer into plain arrays and numbers, and back."""

from dataclasses import asdict, fields
from typing import Any

import numpy as np

from torch_geometric_gcl.scoring.autoencoder import Autoencoder
from torch_geometric_gcl.scoring.base import Scorer, resolved
from torch_geometric_gcl.scoring.dense import Filter, Inverse
from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.kernels import Kernels, as_numpy
from torch_geometric_gcl.scoring.mixture import Signal
from torch_geometric_gcl.scoring.neighbors import Counts, Neighbors
from torch_geometric_gcl.scoring.readings import Reading
from torch_geometric_gcl.scoring.reranker import Nominator, Reranker
from torch_geometric_gcl.scoring.shared import Shared
from torch_geometric_gcl.scoring.shares import Shares
from torch_geometric_gcl.scoring.vectors import Cosines, Vectors

State = dict[str, Any]

SCORERS = (
    *(Shared, Neighbors, Counts, Vectors, Cosines, Autoencoder),
    *(Filter, Inverse, Shares, Reranker),
)
KINDS: dict[str | None, type[Scorer]] = {cls.kind: cls for cls in SCORERS}


def state_of(scorer: Scorer) -> State:
    """Returns a scorer's fields and its `kind`, as NumPy arrays and what JSON holds. It
    raises `NotImplementedError` if the scorer needs torch."""
    if scorer.needs_torch:
        raise NotImplementedError(
            f'{scorer.name} needs torch to score a user or a history'
        )
    names = (field.name for field in fields(KINDS[scorer.kind]))
    state = {name: _plain(getattr(scorer, name)) for name in names if name != 'kernels'}
    return state | {'kind': scorer.kind}


def scorer_of(state: State, kernels: Kernels) -> Scorer:
    """Reverses `state_of`."""
    state = dict(state)
    for name in ('trained', 'neighbors', 'matrix'):
        if state.get(name) is not None:
            state[name] = Histories(**state[name])
    if 'members' in state:
        state['members'] = [scorer_of(own, kernels) for own in state['members']]
        state['signals'] = [Signal(n, x and Reading(**x)) for n, x in state['signals']]
    if 'heads' in state:
        state['heads'] = {k: scorer_of(x, kernels) for k, x in state['heads'].items()}
    if 'nominators' in state:
        state['nominators'] = [Nominator(*own) for own in state['nominators']]
    return KINDS[state.pop('kind')](kernels=kernels, **state)


def _plain(value: Any) -> Any:
    value = resolved(value)
    if isinstance(value, Scorer):
        return state_of(value)
    if isinstance(value, Reading):
        return asdict(value)
    if isinstance(value, Histories):
        return vars(value)
    if isinstance(value, dict):
        return {key: _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    is_array = isinstance(value, np.ndarray) or hasattr(value, 'detach')
    return as_numpy(value) if is_array else value
