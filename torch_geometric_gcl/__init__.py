"""Contrastive learning for recommendation, as a PyTorch Geometric extension."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from torch_geometric_gcl._utils.errors import (
    InputError,
    InputIndexError,
    InputTypeError,
)
from torch_geometric_gcl._utils.version import __version__

if TYPE_CHECKING:
    from torch_geometric_gcl import (
        data,
        datasets,
        loader,
        metrics,
        models,
        nn,
        ops,
        serving,
        tasks,
        testing,
        training,
        transforms,
    )
    from torch_geometric_gcl.runs import (
        AudienceMember,
        Comparison,
        Recommendation,
        Run,
        ScoredItem,
        ScoredUser,
        SimilarItem,
        Tuning,
        compare,
        evaluate,
        from_vectors,
        report,
        train,
        tune,
    )

__all__ = [
    'AudienceMember',
    'Comparison',
    'InputError',
    'InputIndexError',
    'InputTypeError',
    'Recommendation',
    'Run',
    'ScoredItem',
    'ScoredUser',
    'SimilarItem',
    'Tuning',
    '__version__',
    'compare',
    'data',
    'datasets',
    'evaluate',
    'from_vectors',
    'loader',
    'metrics',
    'models',
    'nn',
    'ops',
    'report',
    'serving',
    'tasks',
    'testing',
    'train',
    'training',
    'transforms',
    'tune',
]


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `serving` can be had without torch."""
    if name not in __all__:
        raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
    functions = 'compare', 'evaluate', 'from_vectors', 'report', 'train', 'tune'
    if name[0].isupper() or name in functions:
        globals()[name] = getattr(import_module(f'{__name__}.runs'), name)
        return globals()[name]
    return import_module(f'{__name__}.{name}')


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
