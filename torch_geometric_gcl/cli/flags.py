"""Turning the definitions of settings into a command's flags."""

import ast
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from inspect import Parameter, signature
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from typer import Option

from torch_geometric_gcl._utils.config import Config, Settings

WORDS = {'true': True, 'false': False, 'none': None, 'null': None}


def with_flags(
    config: type[Config],
    panel: str | None = None,
    only: Collection[str] = (),
    without: Collection[str] = (),
) -> Callable[[Callable], Callable]:
    """Gives a command that takes `**flags` a flag for each setting of a group."""

    def decorate(command: Callable) -> Callable:
        own = [x for x in signature(command).parameters.values() if x.name != 'flags']
        for name in (
            name for name in only or config.model_fields if name not in without
        ):
            field = config.model_fields[name]
            forms = [*_forms(field.annotation)]
            kind: Any = forms[0] if forms in ([bool], [int], [float]) else str
            text = ' '.join(str(field.description).split())
            if all(isinstance(form, str) for form in forms):
                text += f' One of: {", ".join(forms)}.'
            option = Option(help=text, show_default=False, rich_help_panel=panel)
            flag = Annotated[kind | None, option]
            own.append(
                Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=flag)
            )
        command.__signature__ = signature(command).replace(parameters=own)  # type: ignore[attr-defined]
        return command

    return decorate


def given_flags(flags: Settings) -> Settings:
    """Returns those that were given. `--min-rating` takes a number or a word."""
    given = {name: value for name, value in flags.items() if value is not None}
    return given | {
        name: literal(given[name]) for name in given.keys() & {'min_rating'}
    }


def literal(text: str) -> Any:
    """Reads a value as it is typed on the command line."""
    with suppress(ValueError, SyntaxError):
        return ast.literal_eval(text)
    return WORDS.get(text.lower(), text)


def _forms(annotation: Any) -> Iterator[Any]:
    """Yields the types and the literal words that an annotation allows."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        yield from arguments
    elif origin in (Annotated, Union, UnionType):
        for argument in arguments[: 1 if origin is Annotated else None]:
            yield from _forms(argument)
    elif annotation is not NoneType:
        yield annotation
