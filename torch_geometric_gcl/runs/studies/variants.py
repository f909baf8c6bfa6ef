"""The rows that a comparison is asked for."""

import os
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import torch

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.models import MCCLK, RankingMCCLK
from torch_geometric_gcl.recommenders import Recommender, recommender_of
from torch_geometric_gcl.runs.run import Run
from torch_geometric_gcl.settings.layers import as_saved, data_settings, with_parts

SCORING = 'cutoffs', 'monitor'


class Variant(NamedTuple):
    """It is a model to train with `given` settings, or else `runs` that are trained. In
    a grid, its `point` has the label that it is a variant of, and its own values."""

    label: str
    model: Any  # This is what `train` takes.
    recommender: Recommender
    given: Settings
    runs: list[Run]
    point: tuple[str, Settings] | None = None

    @property
    def stem(self) -> str:
        return stem_of(self.label)


def stem_of(label: str) -> str:
    """Returns the start of a folder's name."""
    stem = quote(label.lower(), safe='')
    return stem if stem.strip('.') else '%2E' * len(stem)


def read_variants(
    models: Sequence | Mapping,
    shared: Settings,
    device: torch.device | str,
    grid: Mapping[str, Sequence],
) -> list[Variant]:
    if isinstance(models, str | type) or not models:
        raise InputError("'models' must list at least one model")
    entries = (
        models.items() if isinstance(models, Mapping) else ((None, m) for m in models)
    )
    variants = [_variant(label, what, device) for label, what in entries]
    variants = _over_grid(_for_lists(variants), grid, shared)
    first, task = variants[0], variants[0].recommender.cls.task
    for place, variant in enumerate(variants):
        if variant.stem in (other.stem for other in variants[:place]):
            raise InputError(
                f"'{variant.label}' is listed twice: give each variant a label, as "
                "{'quiet': {'model': 'XSimGCL', 'noise': 0}} (quiet=XSimGCL)"
            )
        if (target := variant.recommender.cls.task.target) != task.target:
            raise InputError(
                f'{variant.label} predicts {target} and {first.label} {task.target}, '
                'so they cannot share a split'
            )
    known = {key for variant in variants for key in variant.recommender.defaults()}
    if unknown := [key for key in shared if key not in known]:
        raise InputError(check.unknown('setting', unknown[0], sorted(known)))
    common = {*SCORING, *data_settings(task)}
    if mixed := [key for variant in variants for key in variant.given if key in common]:
        raise InputError(f"'{mixed[0]}' must be the same for all models")
    return [_with_shared(variant, shared) for variant in variants]


def _variant(label: Any, what: Any, device: torch.device | str) -> Variant:
    saved = what if isinstance(what, list | tuple) else [what]
    if saved and all(isinstance(run, Run | os.PathLike) for run in saved):
        runs = [
            r if isinstance(r, Run) else Run.load(Path(r), device=device) for r in saved
        ]
        return Variant(
            str(label or runs[0].path), None, runs[0].fit.recommender, {}, runs
        )
    given = dict(what) if isinstance(what, Mapping) else {'model': what}
    if 'model' not in given:  # The key is the model.
        label, given['model'] = None, label
    recommender = recommender_of(model := given.pop('model'))
    return Variant(str(label or recommender.label), model, recommender, given, [])


def _for_lists(variants: list[Variant]) -> list[Variant]:
    """Beside a model that ranks items, MCCLK takes its form for that."""
    if all(x.recommender.cls.task.target != 'items' for x in variants):
        return variants
    ranking: Settings = {
        'model': RankingMCCLK,
        'recommender': recommender_of(RankingMCCLK),
    }
    return [
        x._replace(**ranking) if x.recommender.cls is MCCLK and not x.runs else x
        for x in variants
    ]


def _over_grid(
    variants: list[Variant], grid: Mapping[str, Sequence], shared: Settings
) -> list[Variant]:
    """Gives each model a row for each point in those settings that it takes."""
    is_listed = all(isinstance(x, list | tuple | range) and x for x in grid.values())
    if len(grid) > 2 or not is_listed:
        raise InputError("'grid' (--grid) must list the values of one or two settings")
    rows, taken = [], set()
    for variant in variants:
        names = [x for x in grid if x in variant.recommender.defaults()]
        if variant.runs or not names:
            rows.append(variant)
            continue
        taken.update(names)
        for name in (x for x in names if x in variant.given | shared):
            raise InputError(f"'{name}' is in the grid, so it cannot be set too")
        for values in product(*(grid[name] for name in names)):
            point = as_saved(dict(zip(names, values, strict=True)))
            label = ' '.join([variant.label, *(f'{k}={x}' for k, x in point.items())])
            given, place = variant.given | point, (variant.label, point)
            rows.append(variant._replace(label=label, given=given, point=place))
    for name in grid.keys() - taken:
        raise InputError(f"No model that is trained here takes the grid's '{name}'")
    return rows


def _with_shared(variant: Variant, shared: Settings) -> Variant:
    """A shared setting goes to the models that have a use for it."""
    if variant.runs:
        return variant
    recommender, own = variant.recommender, variant.given
    given = {k: v for k, v in shared.items() if k in recommender.defaults()} | own
    settings = with_parts(recommender.configured(given).settings)
    unused = recommender.cls.unused_settings(settings).keys() - own.keys()
    given = {k: v for k, v in given.items() if k not in unused}
    return variant._replace(given=recommender.configured(given).given)
