"""The rows of `torch-gcl compare`, from its arguments."""

from pathlib import Path
from typing import Any

from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.cli.options import open_run
from torch_geometric_gcl.models import ZOO
from torch_geometric_gcl.recommenders import recommender_of
from torch_geometric_gcl.runs import Run
from torch_geometric_gcl.storage.folder import RunFolder


def variants(
    names: list[str],
    settings: Settings,
    classes: list[str],
    parts: list[str],
    device: str,
) -> dict[str, Any]:
    """Takes each 'LABEL.KEY' out of `settings`. A label's saved runs are its seeds."""
    rows: dict[str, Any] = {}
    for name in names:
        label, _, what = ('', '', name) if _is_run(name) else name.partition('=')
        label, what = (label, what) if what else ('', label)
        if _is_run(what):
            row: Any = [_open(Path(what), classes, parts, device)]
            label = label or what
            if isinstance(rows.get(label), list):
                row = rows.pop(label) + row
        else:
            row = {'model': what}
            label = label or recommender_of(what).label
        if label in rows:
            raise InputError(
                f"'{label}' is listed twice: give each a label, as LABEL={what}"
            )
        rows[label] = row

    for key in [key for key in settings if '.' in key]:
        name, _, setting = key.partition('.')
        alike = (label for label in rows if _plain(label) == _plain(name))
        label = name if name in rows else next(alike, '')
        if not isinstance(rows.get(label), dict):
            raise InputError(
                f"'{key}' is for {name}, which is not compared, or is a saved run"
            )
        rows[label][setting] = settings.pop(key)
    return rows


def _is_run(name: str) -> bool:
    is_model = _plain(name) in map(_plain, ZOO)
    return RunFolder(name).manifest.is_file() and not is_model


def _plain(label: str) -> str:
    return label.rpartition(':')[2].lower().replace('-', '').replace('_', '')


def _open(path: Path, classes: list[str], parts: list[str], device: str) -> Run:
    """Opens a run with those of the user's classes and parts that it has."""
    manifest = RunFolder(path).read_manifest()
    own = (name for name in classes if name.partition(':')[2] == manifest['model'])
    saved = manifest['settings']
    parts = [part for part in parts if ':' in str(saved.get(part.partition('=')[0]))]
    return open_run(path, next(own, None), parts, device)
