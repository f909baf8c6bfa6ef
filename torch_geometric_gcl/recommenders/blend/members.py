"""The members of a blend, as a caller lists them."""

from collections.abc import Mapping
from typing import Any

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.models import ZOO, Blend, RankingModel
from torch_geometric_gcl.models.blend.blend import TASKS
from torch_geometric_gcl.settings.parts import find_code

Classes = dict[str, type[RankingModel]]  # The user's own models, by name.


def by_label(listed: Any) -> tuple[dict[str, Settings], Classes]:
    """Takes a list of models, or a dictionary from models or labels to settings. A
    model is a name from the zoo, a class, or 'module:Class', which imports code."""
    is_listing = isinstance(listed, list | tuple | Mapping) and len(listed) > 0
    if not is_listing or not all(isinstance(entry, str | type) for entry in listed):
        raise InputError(f"'members' must list one or more models (got {listed!r})")
    members, classes = {}, {}
    for entry in listed:
        own = dict(listed[entry]) if isinstance(listed, Mapping) else {}
        cls = _member_class(own.get('model', entry))
        if (label := entry if 'model' in own else cls.__name__) in members:
            raise InputError(
                f"'{label}' is listed twice: give each a label and a 'model'"
            )
        members[label] = own | {'model': cls.__name__}
        if cls not in ZOO.values():
            members[label]['model'] = name = f'{cls.__module__}:{cls.__name__}'
            classes[name.partition(':')[2]] = cls
    return members, classes


def class_of(name: str, classes: Classes) -> type[RankingModel]:
    """Finds a saved member's class, and imports nothing."""
    if ':' not in name:
        return check.lookup('model', name, ZOO)
    if (own := name.partition(':')[2]) not in classes:
        raise InputError(
            f'This blend has the member {name}, a model of your own. Opening a run '
            'runs no code that it names, so give the class: model=..., or --model '
            'module:Class'
        )
    return classes[own]


def _member_class(model: Any) -> type[RankingModel]:
    cls = model
    if not isinstance(model, type):
        name = str(model)
        cls = find_code(name) if ':' in name else check.lookup('model', name, ZOO)
    is_model = isinstance(cls, type) and issubclass(cls, RankingModel)
    if not is_model or cls.task.name not in TASKS or issubclass(cls, Blend):
        raise InputError(
            f'{getattr(cls, "__name__", cls)} cannot be a member: it is no plain '
            'ranking or sequence model'
        )
    return cls
