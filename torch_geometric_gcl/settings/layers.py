"""The flat table of a run's settings: defaults, then a preset, then what is given."""

import json
import tomllib
from functools import cache
from importlib.resources import files
from typing import Any, Literal

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.config import Config, Settings
from torch_geometric_gcl._utils.errors import InputError, InputTypeError
from torch_geometric_gcl._utils.keywords import keywords
from torch_geometric_gcl.data import ReadConfig
from torch_geometric_gcl.models import ZOO, EmbeddingModel, Model
from torch_geometric_gcl.nn.hetero_encoder import is_hetero_encoder
from torch_geometric_gcl.settings import parts
from torch_geometric_gcl.settings.sizes import BY_SIZE
from torch_geometric_gcl.tasks import Task
from torch_geometric_gcl.training import Trainer

Layers = dict[str, Settings]  # By where they come from. Later ones win.

DEFAULTS, GIVEN, WARM = 'the defaults', 'the caller', 'the warm start'
#: These say how a model learns from an item table.
TABLE = ('attribute_weight', 'text_weight', 'attribute_exponent', 'text_encoder')
SAMPLING = {'negatives', 'num_negatives', 'negative_options'}
#: Only a training loop reads these.
LOOP = {*Trainer.defaults(), *SAMPLING, 'batch_size', 'num_neighbors', 'replay'} - {
    'seed'
}


class RunConfig(Config):
    """These settings belong to no model, task or reader."""

    preset: Literal['fast', 'paper'] = 'paper'
    """The settings to start from. The default is a dataset's own, or else fast."""
    item_kinds: dict[str, str] | str | None = None
    """Whether a column of --items is id, category, tags, number, text, label or vector,
    as year=category."""


def with_parts(settings: Settings) -> Settings:
    return {k: parts.make(k, v) if parts.is_part(v) else v for k, v in settings.items()}


def preset(model: str, dataset: str) -> Settings:
    return dict(_presets(dataset).get(model, {}))


@cache
def _presets(dataset: str) -> dict[str, Settings]:
    file = files(__package__) / 'presets' / f'{dataset}.toml'
    return tomllib.loads(file.read_text('utf-8')) if file.is_file() else {}


def configs(task: type[Task]) -> tuple[type[Config], ...]:
    """Returns the groups of settings that a run has beside the model's keywords."""
    return task.Config, task.SplitConfig, ReadConfig, Trainer


def defaults(model: type[Model]) -> Settings:
    found = RunConfig.defaults() | keywords(model)
    return found | {k: v for x in configs(model.task) for k, v in x.defaults().items()}


def data_settings(task: type[Task]) -> set[str]:
    """Returns the names of those that decide how the data is read and split."""
    return {*ReadConfig.defaults(), *task.SplitConfig.defaults(), 'item_kinds'}


def layers(
    model: type[Model], name: str, own: Settings, dataset: str | None, given: Settings
) -> Layers:
    """Returns the model's `own` defaults, the preset of the nearest class in the zoo,
    and what was given. A default that a subclass has changed stays."""
    found = {DEFAULTS: own}
    for key in given:
        if key not in own:
            raise InputError(check.unknown(f'{name} setting', key, own))
    kind = None if 'preset' in keywords(model) else given.get('preset')
    RunConfig.of({'preset': kind or 'paper'})
    if parent := _zoo_parent(model):
        name, theirs = parent.__name__, defaults(parent)
        where, chosen = _chosen_preset(name, dataset, kind)
        if is_hetero_encoder(getattr(given.get('encoder'), 'part', None)):
            where, chosen = 'preset for your encoder', preset('encoder', 'default')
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
    protocol = preset('data', dataset or '')
    found[f'the protocol of {dataset}'] = {
        k: v for k, v in protocol.items() if k in own
    }
    return found | {GIVEN: given}


def _zoo_parent(model: type[Model]) -> type[Model] | None:
    """Any other model with a table gets the recipe that the zoo's have in common."""
    known = {*ZOO.values(), EmbeddingModel}
    return next((cls for cls in model.__mro__ if cls in known), None)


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
    """Returns the checked settings, and the names of those that each layer decided."""
    origin = {key: name for name, layer in layers.items() for key in layer}
    chosen = as_saved({key: layers[name][key] for key, name in origin.items()})
    for key in model.unused_settings(with_parts(chosen)):
        if origin.get(key, GIVEN) != GIVEN and key in layers.get(DEFAULTS, {}):
            chosen[key], origin[key] = layers[DEFAULTS][key], DEFAULTS
    settled = {k: v for k, v in chosen.items() if not str(v).startswith(BY_SIZE)}
    for config in configs(model.task):
        config.of(settled)
    decided = {
        name: [key for key in origin if origin[key] == name]
        for name in layers
        if name != DEFAULTS
    }
    return chosen, {name: keys for name, keys in decided.items() if keys}


def describe_origins(origins: dict[str, list[str]]) -> str:
    told = [f'from {name}: {", ".join(keys)}' for name, keys in origins.items()]
    return f'Settings {"; ".join(told)}' if told else 'All settings are the defaults'


def as_saved(settings: Settings) -> Settings:
    """Returns the settings as they will load from a file."""
    return {key: _as_saved(key, value) for key, value in settings.items()}


def _as_saved(name: str, value: Any) -> Any:
    if parts.is_part(value):
        return parts.as_text(name, value)
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return as_saved(value)
    return json.loads(json.dumps(value, default=_plain))


def _plain(value: Any) -> Any:
    if not hasattr(value, 'tolist'):
        raise InputTypeError(
            f'A setting must be a number, text, a list or a part (got {value!r})'
        )
    return value.tolist()
