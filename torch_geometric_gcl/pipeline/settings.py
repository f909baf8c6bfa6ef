"""One flat table of settings, shared out by the keywords that each part takes."""

import json
import os
import re
import sys
import tomllib
from collections.abc import Callable
from importlib import import_module
from importlib.resources import files
from typing import Any

from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.keywords import keywords
from torch_geometric_gcl.models import ZOO, Model, RankingModel
from torch_geometric_gcl.pipeline import parts
from torch_geometric_gcl.pipeline.auto import Auto
from torch_geometric_gcl.tasks import Task
from torch_geometric_gcl.training import Trainer

Settings = dict[str, Any]
Layers = dict[str, Settings]  # By where they come from. Later ones win.

DEFAULTS, GIVEN = 'the defaults', 'the caller'
#: How a model learns from an item table.
TABLE = ('attribute_weight', 'text_weight', 'attribute_exponent', 'text_encoder')
PRESETS = 'fast', 'paper'
SAMPLING = {'negatives', 'num_negatives', 'negative_options'}


def call(function: Callable, settings: Settings, *args: Any) -> Any:
    """Calls `function` with those of the settings that it takes."""
    taken = {key: settings[key] for key in keywords(function) if key in settings}
    return function(*args, **taken)


def construct(cls: type[Model], settings: Settings, data: HeteroData) -> Any:
    """A subclass may pass `**kwargs` on, but fix some of its parent's keywords. Only
    the call tells which, and those then leave the `settings`."""
    try:
        return call(cls, with_parts(settings), data)
    except TypeError as error:
        fixed = re.search(r"multiple values for keyword argument '(\w+)'", str(error))
        if not fixed or fixed[1] not in settings:
            raise
    del settings[fixed[1]]
    return construct(cls, settings, data)


def with_parts(settings: Settings) -> Settings:
    return {k: parts.make(k, v) if parts.is_part(v) else v for k, v in settings.items()}


def preset(model: str, dataset: str) -> Settings:
    file = files(__package__) / 'presets' / f'{dataset}.toml'
    return (
        tomllib.loads(file.read_text('utf-8')).get(model, {}) if file.is_file() else {}
    )


def defaults(model: type[Model]) -> Settings:
    task = model.task
    takers = model, task, task.make_split, task.clean, task.read, Trainer
    found = {key: value for taker in takers for key, value in keywords(taker).items()}
    return {'preset': 'paper', 'protocol': None, 'item_kinds': None} | found


def reading_settings(task: type[Task]) -> set[str]:
    """Those that are spent once the data is read and cleaned."""
    return {*keywords(task.read), *keywords(task.clean), 'item_kinds'} - {'edge_type'}


def splitting_settings(task: type[Task]) -> set[str]:
    """Those that decide the split, and how it is scored."""
    return reading_settings(task) | {*keywords(task.make_split), 'protocol'}


def layers(model: type[Model], dataset: str | None, given: Settings) -> Layers:
    """The signatures' defaults; then the preset of the nearest class in the zoo; then
    what was given. A default that a subclass has changed stays."""
    found = {DEFAULTS: (own := defaults(model))}
    for key in given:
        if key not in own:
            raise ValueError(check.unknown(f'{model.__name__} setting', key, own))
    kind = None if 'preset' in keywords(model) else given.get('preset')
    if kind is not None:
        check.choice('preset', kind, PRESETS)
    if parent := _zoo_parent(model):
        name, theirs = parent.__name__, defaults(parent)
        where, chosen = _chosen_preset(name, dataset, kind)
        if SAMPLING & given.keys():  # A softmax within the batch would not read them.
            chosen.pop('ranking_loss', None)
        for key, cause in model.unused_settings(chosen).items():
            if key in given:  # The caller's setting is meant for the other form.
                chosen.pop(cause, None)
        if any(parts.is_part(x) and 'channels=' in str(x) for x in given.values()):
            chosen.pop('embedding_dim', None)  # That part is made for one width.
        found[f"{name}'s {where}"] = {
            k: v for k, v in chosen.items() if k in own and own[k] == theirs.get(k)
        }
    return found | {GIVEN: given}


def _zoo_parent(model: type[Model]) -> type[Model] | None:
    return next((cls for cls in model.__mro__ if cls in ZOO.values()), None)


def has_fast_recipe(model: type[Model]) -> bool:
    return bool(preset((_zoo_parent(model) or Model).__name__, 'fast'))


def _chosen_preset(
    model: str, dataset: str | None, kind: str | None
) -> tuple[str, Settings]:
    """Unless the `kind` is named, a dataset's own preset comes before `fast`."""
    published, fast = preset(model, dataset or ''), preset(model, 'fast')
    if fast and (kind == 'fast' or not (kind or published)):
        return 'fast recipe', preset('all', 'fast') | fast
    if published:
        return f'preset for {dataset}', published
    return 'preset for any log', preset(model, 'default')


def merge(model: type[Model], layers: Layers) -> tuple[Settings, dict[str, list[str]]]:
    """The settings, and the names of those that each layer has decided."""
    origin = {key: name for name, layer in layers.items() for key in layer}
    chosen = as_saved({key: layers[name][key] for key, name in origin.items()})
    for key in model.unused_settings(with_parts(chosen)):
        if origin.get(key, GIVEN) != GIVEN and key in layers.get(DEFAULTS, {}):
            chosen[key], origin[key] = layers[DEFAULTS][key], DEFAULTS
    decided = {
        name: [key for key in origin if origin[key] == name]
        for name in layers
        if name != DEFAULTS
    }
    return chosen, {name: keys for name, keys in decided.items() if keys}


def resolve(model: type[Model], dataset: str | None, given: Settings) -> Settings:
    """Every setting of a new run."""
    return merge(model, layers(model, dataset, given))[0]


def describe_origins(origins: dict[str, list[str]]) -> str:
    told = [f'from {name}: {", ".join(keys)}' for name, keys in origins.items()]
    return f'Settings {"; ".join(told)}' if told else 'All settings are the defaults'


def as_saved(settings: Settings) -> Settings:
    """The settings as they will load from a file."""
    return {key: _as_saved(key, value) for key, value in settings.items()}


def _as_saved(name: str, value: Any) -> Any:
    if parts.is_part(value):
        return parts.as_text(name, value)
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return as_saved(value)
    return json.loads(json.dumps(value, default=_plain))


def _plain(value: Any) -> Any:
    if not hasattr(value, 'tolist'):
        raise TypeError(
            f'A setting must be a number, text, a list or a part (got {value!r})'
        )
    return value.tolist()


def model_class(model: str | type[Model]) -> type[RankingModel]:
    """For what the user has typed, never for what a file says: it may import code."""
    cls: Any = model
    if isinstance(model, str):
        cls = (
            find_code(model)
            if ':' in model
            else check.lookup('model', model, {'Auto': Auto} | ZOO)
        )
    if not (isinstance(cls, type) and issubclass(cls, Model)):
        raise TypeError(f"'model' must be a name or a subclass of Model (got {cls!r})")
    return cls  # type: ignore[return-value]


def find_code(name: str) -> Any:
    """'module:Name', from the Python path or else the current folder."""
    module, _, member = name.partition(':')
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        found = import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"Cannot import '{name}' from the Python path or the current folder: "
            f'{error}'
        ) from error
    if not hasattr(found, member):
        raise ImportError(f"'{found.__file__}' has no '{member}'")
    return getattr(found, member)
