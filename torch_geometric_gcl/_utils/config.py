"""Typed settings. One definition gives the keyword, the check and the flag."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from torch_geometric_gcl._utils.errors import InputError, InputTypeError

Settings = dict[str, Any]  # The flat table that a run saves.
Relation = tuple[str, str, str] | list[str] | str
Ratio = Annotated[float, Field(ge=0, lt=1)]


class Config(BaseModel):
    """Defines a group of settings. The docstring of each is also the help of its
    flag."""

    model_config = ConfigDict(
        strict=True,
        frozen=True,
        extra='forbid',
        allow_inf_nan=False,
        use_attribute_docstrings=True,
    )

    def __init__(self, **settings: Any) -> None:
        plain = {k: getattr(x, 'tolist', lambda x=x: x)() for k, x in settings.items()}
        try:
            super().__init__(**plain)
        except ValidationError as error:
            raise _one_sentence(error) from None

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        """Picks this group from a flat table of settings."""
        return cls(**{k: settings[k] for k in cls.model_fields if k in settings})

    @classmethod
    def defaults(cls) -> Settings:
        return {name: field.default for name, field in cls.model_fields.items()}

    def replace(self, **changes: Any) -> Self:
        return type(self)(**dict(self) | changes)


def _one_sentence(error: ValidationError) -> Exception:
    """Names the first wrong setting, with every form that it could have had."""
    first = error.errors()[0]
    name, faults = first['loc'][0], error.errors()
    if first['type'] == 'extra_forbidden':
        return InputTypeError(f"There is no setting '{name}' here")
    faults = [fault for fault in faults if fault['loc'][0] == name]
    forms = dict.fromkeys(x['msg'].partition(' should ')[2] for x in faults)
    is_of_type = all('_type' in x['type'] for x in faults)
    kind = InputTypeError if is_of_type else InputError
    return kind(f"'{name}' must {' or '.join(forms)} (got {first['input']!r})")
