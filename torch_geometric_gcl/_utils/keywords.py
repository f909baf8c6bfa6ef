"""The keywords that a function or a class takes."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any


def keywords(function: Callable) -> dict[str, Any]:
    """Returns their defaults by name. A class that takes `**kwargs` is taken to pass
    them on to its parent, and so has its parent's keywords too."""
    signatures = [inspect.signature(function)]
    if isinstance(function, type):
        inits = [vars(c)['__init__'] for c in function.__mro__ if '__init__' in vars(c)]
        signatures += map(inspect.signature, inits[1:-1])
    found: dict[str, Any] = {}
    for signature in signatures:
        parameters = signature.parameters.values()
        for parameter in parameters:
            if parameter.default is not parameter.empty:
                found.setdefault(parameter.name, parameter.default)
        if not any(p.kind is p.VAR_KEYWORD for p in parameters):
            break
    return found


def call(function: Callable, settings: Mapping[str, Any], *args: Any) -> Any:
    """Calls `function` with those of the settings that it takes."""
    taken = {key: settings[key] for key in keywords(function) if key in settings}
    return function(*args, **taken)
