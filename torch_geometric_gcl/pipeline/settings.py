"""One flat table of settings, shared out by the keywords that each part takes."""

import inspect
import json
import tomllib
from collections.abc import Callable
from importlib.resources import files
from typing import Any

from torch_geometric_gcl import _check
from torch_geometric_gcl.models import ZOO, Model
from torch_geometric_gcl.training import Trainer

Settings = dict[str, Any]


def keywords(function: Callable) -> Settings:
    return {
        name: parameter.default
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.default is not parameter.empty
    }


def call(function: Callable, settings: Settings, *args: Any) -> Any:
    """Calls `function` with those of the settings that it takes."""
    taken = {key: settings[key] for key in keywords(function) if key in settings}
    return function(*args, **taken)


def preset(model: str, dataset: str) -> Settings:
    file = files(__package__) / 'presets' / f'{dataset}.toml'
    return (
        tomllib.loads(file.read_text('utf-8')).get(model, {}) if file.is_file() else {}
    )


def defaults(model: type[Model]) -> Settings:
    task = model.task
    parts = model, task, task.make_split, task.clean, task.read, Trainer
    return {key: value for part in parts for key, value in keywords(part).items()}


def resolve(model: type[Model], dataset: str | None, given: Settings) -> Settings:
    """Every setting of a run: the signatures' defaults, then the model's preset
    for this dataset or else for any, then what was given."""
    settings = defaults(model)
    for key in given:
        if key not in settings:
            raise ValueError(_check.unknown(f'{model.__name__} setting', key, settings))
    own = preset(model.__name__, dataset) if dataset else {}
    return as_saved(settings | (own or preset(model.__name__, 'default')) | given)


def as_saved(settings: Settings) -> Settings:
    """The settings as they will load from a file."""
    return json.loads(json.dumps(settings, default=_plain))


def _plain(value: Any) -> Any:
    if not hasattr(value, 'tolist'):
        raise TypeError(f'A setting must be a number, text or a list (got {value!r})')
    return value.tolist()


def model_class(model: str | type[Model]) -> type[Model]:
    if isinstance(model, str):
        return _check.lookup('model', model, ZOO)
    if not (isinstance(model, type) and issubclass(model, Model)):
        raise TypeError(
            f"'model' must be a name or a subclass of Model (got {model!r})"
        )
    return model
