"""Which settings of a model are tuned, and over what."""

from typing import Any

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl._utils.errors import InputError, InputTypeError
from torch_geometric_gcl._utils.keywords import keywords
from torch_geometric_gcl.models import Model
from torch_geometric_gcl.nn import LightEncoder
from torch_geometric_gcl.settings.layers import with_parts

Space = dict[str, list | tuple]  # Choices, or bounds.

FIXED: Space = {
    'embedding_dim': [64, 128, 256],
    'num_layers': [1, 2, 3, 4],
    'num_similar': [20, 50, 100, 200, 500],
    **dict.fromkeys(('dropout', 'drop_rate', 'mask_ratio'), (0.0, 0.7)),
}
FACTORS = {'temperature': 3, 'noise': 3, 'shrinkage': 10}


def worked_out(settings: Settings, model: Model) -> Settings:
    """Returns the settings with the number that the model chose in place of each
    'auto'."""
    return {
        name: getattr(model, name, value) if value == 'auto' else value
        for name, value in settings.items()
    }


def search_space(cls: type[Model], settings: Settings, trainable: bool) -> Space:
    """A weight ranges from a tenth of its setting to ten times it."""
    space: Space = {'learning_rate': (5e-4, 2e-2)} if trainable else {}
    parts = with_parts(settings)
    unused, encoder = cls.unused_settings(parts), parts.get('encoder')
    for name in (k for k in keywords(cls) if k in settings and k not in unused):
        factor = 10 if name.endswith('_weight') else FACTORS.get(name)
        if name == 'embedding_dim' and not isinstance(encoder, LightEncoder | None):
            continue  # A layer has its own width.
        if name in FIXED:
            space[name] = FIXED[name]
        elif factor and settings[name]:
            space[name] = settings[name] / factor, settings[name] * factor
    return space | cls.search_space


def including(space: Space, settings: Settings) -> Space:
    """Widens the range, so that the settings themselves can be tried."""
    wide: Space = {}
    for name, options in space.items():
        if name not in settings:
            raise InputError(check.unknown('setting', name, settings))
        if isinstance(options, list):
            wide[name] = options + [settings[name]] * (settings[name] not in options)
        elif isinstance(options, tuple) and len(options) == 2:
            wide[name] = (
                min(options[0], settings[name]),
                max(options[1], settings[name]),
            )
        else:
            raise InputTypeError(
                f"'{name}' needs a list of choices or a pair of bounds"
            )
    return wide


def describe(
    space: Space, cls: type[Model], settings: Settings, given: Settings
) -> str:
    """Names what is searched, and the model's other numbers that nobody has set."""
    left = [
        name
        for name in keywords(cls)
        if type(settings.get(name)) in (int, float) and name not in space | given
    ]
    text = f'Searching {", ".join(space)}.'
    if left:
        text += f" Not searched, unless 'space' (--space) has them: {', '.join(left)}."
    return text


def suggest(trial: Any, space: Space) -> Settings:
    """Bounds above 0 are searched on a log scale, and whole ones give whole numbers."""
    drawn = {}
    for name, options in space.items():
        if isinstance(options, list):
            drawn[name] = trial.suggest_categorical(name, options)
        else:
            whole = all(isinstance(bound, int) for bound in options)
            draw = trial.suggest_int if whole else trial.suggest_float
            drawn[name] = draw(name, *options, log=options[0] > 0)
    return drawn
