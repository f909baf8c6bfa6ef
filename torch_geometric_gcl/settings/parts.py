"""Parts as settings. A part is saved as the call that makes it: 'EdgeAddition(p=0.2)'.

Such text is parsed, never evaluated, and can name only this package's and PyG's own
layers and transforms. Any other part is saved as 'module:Class(...)', which only tells
the user what to bring.
"""

import ast
import copy
import inspect
import os
import re
import sys
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from itertools import combinations
from typing import Any, Self

import torch
import torch_geometric

from torch_geometric_gcl import nn, transforms
from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError, InputTypeError
from torch_geometric_gcl._utils.keywords import keywords

MODULE = re.compile(r'([A-Za-z_][\w.]*):(?=[\w.<>]+\()')  # Before a class of one's own.
PLAIN = str | int | float | None
PASSING = {'training', 'inspector', '_drawn', '_fits_samples'}  # No part of a recipe.


class OwnPart(str):
    """Holds the text of a part that cannot be made from text, with the part itself."""

    part: Any

    def __new__(cls, text: str, part: Any) -> Self:
        self = super().__new__(cls, text)
        self.part = part
        return self

    def __reduce__(self) -> tuple:
        return str, (str(self),)  # Each process has its own.


@cache
def known_classes() -> dict[str, type]:
    modules = torch_geometric.nn.conv, torch_geometric.transforms, transforms, nn
    members = {name: getattr(m, name) for m in modules for name in m.__all__}
    return {name: cls for name, cls in members.items() if isinstance(cls, type)}


def is_part(value: Any) -> bool:
    if not isinstance(value, str):
        return callable(value) or isinstance(value, nn.View)
    name, bracket, _ = value.partition('(')
    return bool(bracket and (name in known_classes() or MODULE.match(value)))


def same(first: Any, second: Any) -> bool:
    """Returns whether two settings agree. A script's module is '__main__' only at
    times."""
    if is_part(first) and is_part(second):
        return MODULE.sub('', first) == MODULE.sub('', second)
    return first == second


def as_text(name: str, part: Any) -> str:
    """Returns one text for all equal parts. Making it again must give the same part."""
    if isinstance(part, str) and MODULE.search(part):
        return part
    if isinstance(part, type):
        raise InputTypeError(
            f"'{name}' must be an instance, not the class {part.__name__}"
        )
    with torch.random.fork_rng([]):
        part = make(name, part) if isinstance(part, str) else part
        text = _text(name, part)
    return OwnPart(text, part) if MODULE.search(text) else text


def make(name: str, text: str, find: Callable[[str], Any] | None = None) -> Any:
    """Returns a new part. `find` imports a 'module:Class' that the user has typed."""
    if isinstance(text, OwnPart):
        return copy.deepcopy(text.part)
    if find is None and MODULE.search(text):
        raise InputError(
            f"'{name}' is {text}, which is code of your own. A file cannot have that "
            f'run, so give the part again: as {name}=... to train, or as parts='
            f"{{'{name}': ...}} to load (--set or --part {name}=module:Class(...))"
        )

    def value(node: ast.expr) -> Any:
        if isinstance(node, ast.List):
            return [value(entry) for entry in node.elts]
        if not isinstance(node, ast.Call):
            return ast.literal_eval(node)
        module, _, cls = ast.unparse(node.func).rpartition('.')
        maker = (
            find(f'{module}:{cls}')
            if module and find
            else check.lookup('part', ast.unparse(node.func), known_classes())
        )
        options = {str(option.arg): value(option.value) for option in node.keywords}
        return maker(*map(value, node.args), **options)

    try:
        return value(ast.parse(MODULE.sub(r'\1.', text), mode='eval').body)
    except (SyntaxError, ValueError, TypeError) as error:
        raise InputError(f"Cannot make '{name}' from {text!r}: {error}") from error


def find_code(name: str) -> Any:
    """Imports 'module:Name' from the Python path or else the current folder."""
    module, _, member = name.partition(':')
    if not module or module.startswith('.'):
        raise InputError(f"{name!r} must have the form 'module:Name'")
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


def _text(name: str, value: Any) -> str:
    if isinstance(value, torch.Generator):
        raise InputError(
            f"'{name}' has a generator of its own, whose draws a resumed run could not "
            "repeat: leave it out, and set the run's 'seed'"
        )
    if isinstance(value, list):
        return f'[{", ".join(_text(name, entry) for entry in value)}]'
    if not is_part(value) or isinstance(value, str):
        return repr(value)
    cls = value if inspect.isroutine(value) else type(value)
    arguments, label = _stored(value), f'{cls.__module__}:{cls.__qualname__}'
    texts = {key: _text(name, entry) for key, entry in arguments.items()}
    if known_classes().get(cls.__name__) is cls and not MODULE.search(str(texts)):
        for tried in _candidates(value, arguments):
            if _remakes(value, tried):
                for key in list(tried):
                    fewer = {k: v for k, v in tried.items() if k != key}
                    tried = fewer if _remakes(value, fewer) else tried
                label = cls.__name__
                texts = {key: _text(name, entry) for key, entry in tried.items()}
                break
    return f'{label}({", ".join(f"{key}={text}" for key, text in texts.items())})'


def _stored(part: Any) -> dict[str, Any]:
    """Returns the arguments that a part has kept under their own names."""

    def can_write(value: Any) -> bool:
        if isinstance(value, dict | list | tuple):
            return all(
                map(can_write, value.values() if isinstance(value, dict) else value)
            )
        return isinstance(value, PLAIN | torch.Generator) or is_part(value)

    if inspect.isroutine(part):
        return {}
    found = {}
    for name, parameter in inspect.signature(type(part).__init__).parameters.items():
        value = getattr(part, name, ...)
        is_flag = isinstance(parameter.default, bool)
        if can_write(value) and (isinstance(value, bool) or not is_flag):
            found[name] = value
    return found


def _candidates(part: Any, stored: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """PyG's layers keep no flag such as 'bias', and may fix a parent's keywords."""
    doubtful = {}
    for name, default in keywords(type(part)).items():
        value = (
            not default if isinstance(default, bool) else getattr(part, name, default)
        )
        if name not in stored and isinstance(value, PLAIN) and value != default:
            doubtful[name] = value
    for count in range(len(doubtful) + 1):
        for names in combinations(doubtful, count):
            yield stored | {name: doubtful[name] for name in names}


def _remakes(part: Any, arguments: dict[str, Any]) -> bool:
    try:
        return _recipe(type(part)(**arguments)) == _recipe(part)
    except (TypeError, ValueError, AssertionError):
        return False


def _recipe(value: Any, depth: int = 12) -> Any:
    """Returns all that tells two parts apart, but for the values of their weights."""
    if isinstance(value, torch.Tensor):
        is_lazy = torch.nn.parameter.is_lazy(value)
        return is_lazy or (value.shape, value.dtype, value.requires_grad)
    if inspect.isroutine(value):
        return value.__qualname__
    if isinstance(value, PLAIN | type) or depth == 0:
        return value
    if isinstance(value, list | tuple):
        return [_recipe(entry, depth - 1) for entry in value]
    if isinstance(value, dict):  # Hooks are filed under a running number.
        entries = [(k, v) for k, v in value.items() if k not in PASSING]
        return [(isinstance(k, int) or k, _recipe(v, depth - 1)) for k, v in entries]
    if isinstance(value, torch.utils.hooks.RemovableHandle):
        return None
    return (
        (type(value), _recipe(vars(value), depth - 1))
        if hasattr(value, '__dict__')
        else value
    )
