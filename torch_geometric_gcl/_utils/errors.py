"""The errors that bad input raises. Any other error is a fault of the program."""


class InputError(ValueError):
    r"""Says that a file, a setting or an argument has a value that cannot be used."""


class InputTypeError(TypeError):
    r"""Says that a setting or an argument has a type that cannot be used."""


class InputIndexError(IndexError):
    r"""Says that a given index is out of range."""
