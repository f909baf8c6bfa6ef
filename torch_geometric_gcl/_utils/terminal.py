"""Printing text that may hold a user's ids, titles or names of files."""

import re
import sys

CONTROL = re.compile(r'[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]')


def visible(text: str) -> str:
    """Escapes the characters that would act on a terminal."""
    return CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def say(*lines: str) -> None:
    """Prints lines of a command's result."""
    print(*map(visible, lines), sep='\n')


def report(*lines: str) -> None:
    """Prints lines about the progress, on standard error."""
    print(*map(visible, lines), sep='\n', file=sys.stderr)
