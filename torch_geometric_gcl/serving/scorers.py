"""The score of every item for one user, from what each kind of model exports."""

from collections.abc import Callable
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

State = dict[str, Any]  # With its 'kind'.


class Query(NamedTuple):
    """Holds a trained user with the training pairs, or else only a history."""

    user: int | None
    items: np.ndarray
    weights: np.ndarray

    def dense(self, size: int) -> np.ndarray:
        return np.bincount(self.items, self.weights, size)


def score(state: State, query: Query) -> np.ndarray:
    """Returns a new array, which the caller may change."""
    return SCORERS[state['kind']](state, query)


def best(scores: np.ndarray, k: int, priority: np.ndarray | None = None) -> np.ndarray:
    """Returns the indices of the `k` largest scores above -inf, best first. A tie goes
    to the larger `priority`, or else to the lower index."""
    floor, groups = -np.inf, 8 * k
    if len(scores) >= groups:  # At least k scores reach the k-th best of some groups.
        tops = scores[: len(scores) // groups * groups].reshape(-1, groups).max(0)
        floor = np.partition(tops, groups - k)[groups - k]
    found = np.flatnonzero(scores > floor)
    if len(found) < k and floor > -np.inf:
        tied = np.flatnonzero(scores == floor)
        if priority is not None and len(tied) > k:
            tied = tied[np.argpartition(-priority[tied], k)[:k]]
        found = np.concatenate([found, tied[:k]])
    ties = found if priority is None else -priority[found]
    return found[np.lexsort((ties, -scores[found]))[:k]]


def _constant(state: State, query: Query) -> np.ndarray:
    return state['scores'].copy()


def _vectors(state: State, query: Query) -> np.ndarray:
    if query.user is not None:
        return state['items'] @ state['users'][query.user]
    weights = query.weights / query.weights.sum() ** np.float32(state['exponent'])
    return state['items'] @ (weights @ state['history'][query.items])


def _cosines(state: State, query: Query) -> np.ndarray:
    """Scores as `models.SoftmaxGCL` does. The items' last column is their bias."""
    if query.user is not None:
        return _vectors(state, query)
    total = query.weights @ state['history'][query.items]
    length = max(np.linalg.norm(total), 1e-12) * state['temperature']
    return state['items'] @ np.append(total / length, 1).astype(np.float32)


def _neighbors(state: State, query: Query) -> np.ndarray:
    terms = state['similarity'][query.items] * query.weights[:, None].astype(float)
    near, size = state['neighbor'][query.items], len(state['neighbor'])
    return np.bincount(near[terms > 0], terms[terms > 0], size).astype(np.float32)


def _product(matrix: State, x: np.ndarray, transposed: bool = False) -> np.ndarray:
    source, target = ('row', 'column') if transposed else ('column', 'row')
    terms = matrix['value'] * x[matrix[source]]
    return np.bincount(matrix[target], terms, matrix['shape'][transposed])


def _filter(state: State, query: Query) -> np.ndarray:
    """Scores as `nn.GraphFilter` does."""
    degree, matrix, basis = state['degree'], state['matrix'], state['basis']
    beta, gamma, x = state['beta'], state['gamma'], query.dense(len(degree))

    def power(exponent: float) -> np.ndarray:
        out = np.full(len(degree), float(exponent == 0))
        return np.power(degree, exponent, out, where=degree > 0)

    inputs = (x * power(-gamma))[query.items].astype(basis.dtype)
    low = state['alpha'] * (basis @ (inputs @ basis[query.items]))
    signals, y = (x * power(-beta), low * power(gamma - beta)), np.zeros_like(x)
    for factors in reversed([*zip_longest(state['p'], state['q'], fillvalue=0)]):
        y = _product(matrix, _product(matrix, y), True) if y.any() else y
        y += factors[0] * signals[0] + factors[1] * signals[1]
    return y * power(beta)


def _ease(state: State, query: Query) -> np.ndarray:
    """Scores as `models.EASE` does. The inverse is over the users where there is a
    `matrix`."""
    weight, inverse = state['weight'], state['inverse']
    r = query.dense(len(weight))
    if (matrix := state['matrix']) is None:
        y = (query.weights * weight[query.items]) @ inverse[query.items]
    else:
        middle = inverse @ _product(matrix, weight * r).astype(inverse.dtype)
        y = weight * r - _product(matrix, middle, True)
    return (1 + state.get('self_weight', 0)) * r - y / (weight * state['diagonal'])


def _counts(state: State, query: Query) -> np.ndarray:
    return query.dense(len(state['priority'])).astype(np.float32)


SCORERS: dict[str, Callable[[State, Query], np.ndarray]] = {
    'constant': _constant,
    'vectors': _vectors,
    'cosines': _cosines,
    'neighbors': _neighbors,
    'filter': _filter,
    'ease': _ease,
    'counts': _counts,
}


def contributions(state: State, query: Query, item: int) -> np.ndarray:
    """Returns what each item of a history adds to an item's score, as the model's
    method of this name does."""
    kind, weights = state['kind'], query.weights
    if kind == 'constant':
        return np.zeros(len(weights))
    if kind not in ('vectors', 'cosines'):  # A history scores the sum of its items.
        alone = zip(query.items[:, None], weights[:, None], strict=True)
        return np.array([score(state, Query(None, *x))[item] for x in alone])
    rows, key = state['history'][query.items] * weights[:, None], state['items'][item]
    if kind == 'vectors':
        return rows @ key / weights.sum() ** state['exponent']
    length = max(np.linalg.norm(rows.sum(0)), 1e-12) * state['temperature']
    return rows @ key[:-1] / length + key[-1] * weights / weights.sum()


def similarities(state: State, item: int) -> np.ndarray:
    """Returns how like one item each is, as the model's `similar_items` does."""
    if state['kind'] in ('constant', 'counts'):
        raise ValueError('This model has no similar items')
    if state['kind'] not in ('vectors', 'cosines'):
        return score(state, Query(None, np.array([item]), np.ones(1, np.float32)))
    x = state['items'] if state['kind'] == 'vectors' else state['items'][:, :-1]
    length = np.sqrt(np.einsum('ij,ij->i', x, x)).clip(min=1e-12)
    return x @ x[item] / (length * length[item])
