"""Telling a user's code from the libraries, and whether either has changed."""

import hashlib
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from torch import Tensor

PACKAGE = Path(__file__).resolve().parents[1]
PLAIN = type(None), bool, int, float, complex, str, bytes


def is_own(file: str | None) -> bool:
    """Returns whether a file of code is the user's: neither installed, nor ours."""
    if file is None or not (path := Path(file).resolve()).is_file():
        return False
    is_installed = not {'site-packages', 'dist-packages'}.isdisjoint(path.parts)
    libraries = PACKAGE, Path(sysconfig.get_path('stdlib')).resolve()
    return not (is_installed or any(map(path.is_relative_to, libraries)))


def digest(things: Iterable[Any]) -> str:
    """Returns a hash of this package with its presets, and of the user's code that
    these classes and functions reach. That code is read as it is loaded, so it may be a
    notebook's, and a comment is no change."""
    found, things = hashlib.sha256(_package_digest()), [*things]
    roots = {x.__module__.partition('.')[0] for x in things}
    reader = _Reader(roots - {PACKAGE.name, 'torch', 'torch_geometric', 'builtins'})
    for text in reader.read(things):
        found.update(text.encode(errors='replace') + b'\0')
    return found.hexdigest()


@cache
def _package_digest() -> bytes:
    found = hashlib.sha256()
    for file in sorted(PACKAGE.rglob('*')):
        if file.suffix in ('.py', '.toml', '.cpp', '.h'):
            found.update(file.read_bytes())
    return found.digest()


class _Reader:
    """Follows the names that code uses. The packages `roots` count as the user's even
    if they are installed."""

    def __init__(self, roots: set[str]) -> None:
        self._roots, self._seen = roots, dict[int, Any]()

    def read(self, x: Any) -> Iterator[str]:
        if isinstance(x, PLAIN):
            yield repr(x)
        elif id(x) not in self._seen:
            self._seen[id(x)] = x  # It stays alive, so its id is not given out again.
            yield getattr(x if callable(x) else type(x), '__qualname__', '')
            for part in self._parts(x):
                yield from self.read(part)

    def _parts(self, x: Any) -> Iterable[Any]:
        if isinstance(x, Mapping):
            return [part for entry in x.items() for part in entry]
        if isinstance(x, list | tuple):
            return x
        if isinstance(x, set | frozenset):
            return sorted(repr(entry) for entry in x if isinstance(entry, PLAIN))
        if isinstance(x, Tensor | np.ndarray):
            return [repr(x)]
        if isinstance(x, CodeType):
            return x.co_code, x.co_names, x.co_consts
        if isinstance(x, property):
            return x.fget, x.fset
        if isinstance(x, partial):
            return x.func, x.args, x.keywords
        if isinstance(x, type):
            # Python keeps line numbers and caches of its own under such names.
            own = {k: v for k, v in vars(x).items() if callable(v) or k[:2] != '__'}
            return (x.__bases__, own) if self._is_own(x.__module__) else ()
        if (wrapped := getattr(x, '__wrapped__', None)) is not None:
            return [wrapped]
        if isinstance(x, FunctionType):
            return self._of_function(x) if self._is_own(x.__module__) else ()
        is_own = not isinstance(x, ModuleType) and self._is_own(type(x).__module__)
        return (type(x), getattr(x, '__dict__', None)) if is_own else ()

    def _of_function(self, function: FunctionType) -> Iterator[Any]:
        yield function.__code__, function.__defaults__, function.__kwdefaults__
        yield [cell.cell_contents for cell in function.__closure__ or ()]
        names, scopes = sorted({*_names(function.__code__)}), [function.__globals__]
        for scope in scopes:  # As in `helpers.penalty`, a module is one more scope.
            for x in (scope[name] for name in names if name in scope):
                if not isinstance(x, ModuleType):
                    yield x
                elif self._is_own(x.__name__) and all(vars(x) is not y for y in scopes):
                    scopes.append(vars(x))

    def _is_own(self, module: str | None) -> bool:
        file = getattr(sys.modules.get(module or ''), '__file__', None)
        root = str(module).partition('.')[0]
        return root in (*self._roots, '__main__') or is_own(file)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
