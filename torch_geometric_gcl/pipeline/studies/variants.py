"""The rows that a comparison is asked for."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import torch

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.models import Model
from torch_geometric_gcl.pipeline.answering.run import Run
from torch_geometric_gcl.pipeline.making.members import nested
from torch_geometric_gcl.pipeline.settings import (
    Settings,
    as_saved,
    defaults,
    model_class,
    resolve,
    splitting_settings,
    with_parts,
)


class Variant(NamedTuple):
    """A model to train with `given` settings, or else `runs` that are trained."""

    label: str
    cls: type[Model]
    given: Settings
    runs: list[Run]

    @property
    def stem(self) -> str:
        return quote(self.label.lower(), safe='')


def read_variants(
    models: Sequence | Mapping, shared: Settings, device: torch.device | str
) -> list[Variant]:
    if isinstance(models, str | type) or not models:
        raise ValueError("'models' must list at least one model")
    entries = (
        models.items() if isinstance(models, Mapping) else ((None, m) for m in models)
    )
    variants = [_variant(label, what, device) for label, what in entries]
    first, task = variants[0], variants[0].cls.task
    for place, variant in enumerate(variants):
        if variant.stem in (other.stem for other in variants[:place]):
            raise ValueError(
                f"'{variant.label}' is listed twice: give each variant a label, as "
                "{'quiet': {'model': 'XSimGCL', 'noise': 0}} (quiet=XSimGCL)"
            )
        if variant.cls.task is not task:
            raise ValueError(
                f'{variant.label} has another task than {first.label}, so they '
                'cannot share a split'
            )
    known = {key for variant in variants for key in defaults(variant.cls)}
    if unknown := [key for key in shared if key not in known]:
        raise ValueError(check.unknown('setting', unknown[0], sorted(known)))
    common = {'cutoffs', 'monitor', *splitting_settings(task)}
    if mixed := [key for variant in variants for key in variant.given if key in common]:
        raise ValueError(f"'{mixed[0]}' must be the same for all models")
    return [_with_shared(variant, shared) for variant in variants]


def _variant(label: Any, what: Any, device: torch.device | str) -> Variant:
    saved = what if isinstance(what, list | tuple) else [what]
    if saved and all(isinstance(run, Run | os.PathLike) for run in saved):
        runs = [
            r if isinstance(r, Run) else Run.load(Path(r), device=device) for r in saved
        ]
        return Variant(str(label or runs[0].path), type(runs[0].model), {}, runs)
    given = dict(what) if isinstance(what, Mapping) else {'model': what}
    if 'model' not in given:  # The key is the model.
        label, given['model'] = None, label
    cls = model_class(given.pop('model'))
    return Variant(str(label or cls.__name__), cls, as_saved(nested(cls, given)), [])


def _with_shared(variant: Variant, shared: Settings) -> Variant:
    """A shared setting goes to the models that have a use for it."""
    given = {
        k: v for k, v in shared.items() if k in defaults(variant.cls)
    } | variant.given
    if not variant.runs:
        unused = variant.cls.unused_settings(
            with_parts(resolve(variant.cls, None, given))
        )
        given = {
            k: v for k, v in given.items() if k in variant.given or k not in unused
        }
    return variant._replace(given=given)
