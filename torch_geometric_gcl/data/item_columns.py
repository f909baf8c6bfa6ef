"""Telling the kind of each column of an item table, and reading its cells as that."""

import ast
import csv
import json
import re
import warnings
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from statistics import median_low
from typing import Any
from unicodedata import normalize

import numpy as np

from torch_geometric_gcl._utils.columns import words_of

KINDS = ('id', 'category', 'tags', 'number', 'text', 'label', 'vector')
FEW = 12  # So many distinct numbers are as good as categories.
MISSING = {'n/a', '#n/a', 'nan', 'null', '\\n', '<na>', '[]', '{}', '-', '\u2013', '?'}
MAYBE_MISSING = {'na', 'none'}  # Either may be a category, as North America is.
#: These match the end of a title that tells the kind of its column.
TITLES = {
    'text': r'title|description|summary|overview|^(product|item|movie)? ?name|^body.*',
    'tags': r'tags|genres|categories|keywords|labels|collections',
    'category': r'category|brand|vendor|manufacturer|department|type|genre',
    'code': r'\b(id|code|sku|barcode|ean|gtin|upc|isbn)',
}
LINK_OR_DATE = re.compile(r'(https?:/|www\.)\S+.*|\d{4}-\d\d-\d\d.*')
DECIMAL = r'[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?'
#: A tag's count or weight follows it, as in 'Fantasy|103;Magic|14'.
COUNTED = re.compile(r'([^|;,]*[^\W\d][^|;,]*)\|\s*\d+(?:\.\d+)?\s*([;,]|$)')
VECTOR = re.compile(rf'[\[({{\s]*{DECIMAL}([\s|,;]+{DECIMAL})++[\])}}\s,]*')


class ItemColumn:
    """Reads one column. Its kind goes by most of its cells, and never by a few."""

    def __init__(
        self, title: str, texts: list[str], numbers: np.ndarray, kind: str | None
    ) -> None:
        self.title, self._numbers = title, numbers
        self._texts = ['' if x.lower() in MISSING else _tidied(x) for x in texts]
        if kind in (None, 'tags'):
            self._texts = _without_counts(self._texts)
        self._rows = [
            n for n, x in enumerate(self._texts) if x and x.lower() not in MAYBE_MISSING
        ]
        self._filled = [self._texts[n] for n in self._rows]
        self._given = kind
        self.kind = kind or self._infer()

    @cached_property
    def cells(self) -> list[str]:
        """Returns the cells as a run keeps them: tags joined by '|', and numbers with a
        decimal point. A cell that does not fit the kind stays as it is."""
        is_category = self.kind in ('category', 'label') and not self._has_numbers
        cells = self._texts[:] if is_category else [''] * len(self._texts)
        for row, text in zip(self._rows, self._filled, strict=True):
            if self._has_numbers and not np.isnan(number := self._numbers[row]):
                text = text if re.fullmatch(DECIMAL, text) else f'{number:.15g}'
            elif self.kind in ('tags', 'category'):
                text = '|'.join(self._tags[text])
            elif self.kind == 'text' and self._has_lists:
                text = ' '.join(self._tags[text])
            cells[row] = text
        return cells

    @cached_property
    def vectors(self) -> np.ndarray | None:
        """Returns a row for each cell, if most are equally long lists of numbers. Any
        other cell gets zeros."""
        rows = [n for n in self._rows if VECTOR.fullmatch(self._texts[n])]
        if not self._are_most(rows):
            return None
        found = {
            n: np.array(re.findall(r'[-+.\w]+', self._texts[n]), np.float32)
            for n in rows
        }
        [(width, _)] = Counter(map(len, found.values())).most_common(1)
        rows = [
            n for n in rows if len(found[n]) == width and np.isfinite(found[n]).all()
        ]
        if not self._are_most(rows):
            return None
        vectors = np.zeros((len(self._texts), width), np.float32)
        vectors[rows], self._fitting = [found[n] for n in rows], {*rows}
        return vectors

    @property
    def misfits(self) -> list[int]:
        """Returns the rows whose cells are not the numbers or vectors of the rest."""
        if self.kind == 'vector':
            fitting = () if self.vectors is None else self._fitting
            return [n for n in self._rows if n not in fitting]
        if self.kind == 'number' or self._has_numbers:
            return [n for n in self._rows if np.isnan(self._numbers[n])]
        return []

    @property
    def fits(self) -> bool:
        """Returns whether the column can be of the kind that was given for it."""
        return 2 * len(self.misfits) <= len(self._rows)

    def describe(self) -> str:
        """Says how the column is read, with an example."""
        if not self._rows:
            return f'{self.title!r} is empty'
        odd = self.misfits
        rows = sorted({*self._rows}.difference(odd))
        row = max(rows[:100], key=self._is_telling)
        if self.kind == 'vector' and self.vectors is not None:
            x = self.vectors[row]
            example = f'{len(x):,} numbers from {x[0]:g} on'
        else:
            parts = (
                self.cells[row].split('|') if self.kind == 'tags' else [self.cells[row]]
            )
            example = ' and '.join(repr(x[:40]) for x in parts[:3])
            if self.cells[row] != self._texts[row]:
                example += f', from {self._texts[row][:40]!r}'
        line = f'{self.title!r} as {self.kind}, such as {example}'
        if missing := self.cells.count(''):
            line += f'; {missing:,} cell(s) are missing'
        if odd:
            what = 'such vector' if self.kind == 'vector' else 'number'
            line += (
                f'; {len(odd):,} cell(s) are no {what}, the first '
                f'{self._texts[odd[0]][:40]!r} in row {odd[0] + 1:,}'
            )
        return line

    def _is_telling(self, row: int) -> tuple[bool, bool]:
        cell = self.cells[row]
        return self.kind == 'tags' and '|' in cell, cell != self._texts[row]

    def _infer(self) -> str:
        filled, distinct = self._filled, len({*self._filled})
        if not filled:
            return 'label'
        repeats = distinct <= len(filled) / 2
        if self._is_numeric and not self._is_titled('text'):
            few = len(np.unique(self._numbers[self._rows])) <= FEW
            return 'category' if few and repeats else 'number'
        if self._is_vector():
            return 'vector'
        if self._is_titled('text'):
            return 'text'
        if self._share(map(LINK_OR_DATE.fullmatch, filled)) > 0.5:
            return 'label'
        tags = [self._tags[x] for x in filled]
        words = median_low([len(x.split()) for row in tags for x in row] or [0])
        is_list = self._has_lists or self._is_titled('tags') or self._separator
        if is_list and (words < 5 or self._is_titled('tags')):
            if self._has_lists or self._share(len(row) > 1 for row in tags) > 0.05:
                return 'tags'
            return 'category'
        if self._is_titled('category') or (repeats and words < 5):
            return 'category'
        if words > 1:
            return 'text'
        return 'category' if distinct < 0.9 * len(filled) else 'label'

    def _is_titled(self, kind: str) -> bool:
        return bool(re.search(f'({TITLES[kind]})$', words_of(self.title)))

    def _share(self, truths: Iterable[Any]) -> float:
        return sum(map(bool, truths)) / max(len(self._filled), 1)

    def _are_most(self, rows: list[int]) -> bool:
        """Returns whether the other cells are few, or say the same few things."""
        odd = {self._texts[n] for n in {*self._rows}.difference(rows)}
        return 2 * len(rows) > len(self._rows) and len(odd) <= max(3, len(rows) / 4)

    @cached_property
    def _is_numeric(self) -> bool:
        """Codes are made of digits too, but their size means nothing."""
        rows = [n for n in self._rows if not np.isnan(self._numbers[n])]
        codes = self._share(re.fullmatch(r'0\d+|\d{14,}', x) for x in self._filled)
        return self._are_most(rows) and codes < 0.2 and not self._is_titled('code')

    @cached_property
    def _has_numbers(self) -> bool:
        return self.kind == 'number' or (self.kind == 'category' and self._is_numeric)

    def _is_vector(self) -> bool:
        """Lists of whole numbers that never repeat one are the ids of tags."""
        if (x := self.vectors) is None:
            return False
        rows = np.sort(x[sorted(self._fitting)])
        is_dense = (x % 1).any() or (np.diff(rows) == 0).any(1).mean() > 0.5
        is_typed = self.title.endswith(':float_seq')
        return is_typed or bool(is_dense and (x.shape[1] > 2 or self._has_lists))

    @cached_property
    def _has_lists(self) -> bool:
        return (
            self._share(x[0] + x[-1] in ('[]', '{}', '()') for x in self._filled) > 0.5
        )

    @cached_property
    def _tags(self) -> dict[str, list[str]]:
        """Returns the tags of each distinct cell, each in one letter case."""
        counts, usual = Counter(self._filled), dict[str, str]()
        with warnings.catch_warnings(action='ignore'):  # Python judges its escapes.
            found = {
                x: _listed(x, self._has_lists) or _split(x, self._separator)
                for x, _ in counts.most_common()
            }
        if self._is_titled('code'):
            return found
        return {
            cell: [*dict.fromkeys(usual.setdefault(x.casefold(), x) for x in tags)]
            for cell, tags in found.items()
        }

    @cached_property
    def _separator(self) -> str | None:
        """Finds the mark between tags. Unlike the parts of titles or of sentences, tags
        are short, and come again in other cells."""
        cells = {*self._filled}
        if self._has_lists or self._given not in (None, 'tags') or not cells:
            return None
        is_named = self._given == 'tags' or self._is_titled('tags')
        mark = max('|;,', key=lambda mark: sum(mark in x for x in cells))
        if self.title.endswith(':token_seq') and not any('|' in x for x in cells):
            mark = ' '
        rows = [_split(x.casefold(), mark) for x in cells]
        count = Counter(tag for row in rows for tag in row)
        if mark == ' ':
            return (
                mark if is_named or len(count) <= max(len(self._rows) / 2, 30) else None
            )
        several = [row for row in rows if len(row) > 1]
        recurs = sum(n for n in count.values() if n > 1) > count.total() / 2
        if mark == '|':
            is_tags = recurs or len(several) > len(rows) / 2
        else:
            is_prose = self._share(x.endswith(('.', '!')) for x in self._filled) > 0.5
            is_tags = recurs and not is_prose and not _are_pairs(rows)
        return mark if several and (is_named or is_tags) else None


class TypedVectors(ItemColumn):
    """Reads a column whose cells have come as lists of floats. Each of the `rows` is
    one of the `matrix`, or -1 for an empty cell."""

    def __init__(self, title: str, rows: np.ndarray, matrix: np.ndarray) -> None:
        texts = ['' if row < 0 else 'a list of numbers' for row in rows]
        super().__init__(title, texts, np.full(len(rows), np.nan), 'vector')
        is_whole = np.isfinite(matrix).all(1)[rows] & (rows >= 0)
        self.vectors = np.where(is_whole[:, None], matrix[rows], 0)
        self._fitting = {*np.flatnonzero(is_whole).tolist()}


def _tidied(text: str) -> str:
    """Makes texts equal that look the same."""
    return normalize('NFC', text).replace('\xa0', ' ').strip()


def _without_counts(texts: list[str]) -> list[str]:
    """Returns the cells with plain tags, if each of their tags has a count."""
    filled = (x for x in texts if x and x.lower() not in MAYBE_MISSING)
    if any(COUNTED.sub('', x) for x in filled):
        return texts
    return ['|'.join(tag.strip() for tag, _ in COUNTED.findall(x)) for x in texts]


def _are_pairs(rows: list[list[str]]) -> bool:
    """Returns whether they are like 'Paris, France', whose parts never change
    places."""
    pairs = [row for row in rows if len(row) == 2]
    first, second = ({row[n] for row in pairs} for n in (0, 1))
    return len(pairs) >= 0.9 * len(rows) and len(first & second) < 0.1 * len(second)


def _split(cell: str, mark: str | None) -> list[str]:
    parts = [cell] if mark is None else re.split(rf'(?<!\\){re.escape(mark)}', cell)
    return [*dict.fromkeys(x.strip().replace('\\,', ',') for x in parts if x.strip())]


def _listed(cell: str, is_list: bool) -> list[str] | None:
    """Reads a list as JSON, Python, NumPy or, if it `is_list`, a database prints it."""
    if cell[0] + cell[-1] not in (('[]', '{}', '()') if is_list else ('[]',)):
        return None
    with suppress(ValueError, RecursionError):
        return _names(json.loads(cell))
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return _names(
            ast.literal_eval(re.sub(r"""(?<=[^\s,]['"])\s+(?=['"])""", ',', cell))
        )
    if not is_list:
        return None
    if re.fullmatch(r'[\d\s]+', inner := cell[1:-1]):
        return inner.split()
    with suppress(csv.Error):
        return _names(
            next(csv.reader([' '.join(inner.split())], skipinitialspace=True))
        )
    return None


def _names(value: Any) -> list[str]:
    """Flattens lists. A record stands for its name, or else for each of its entries."""
    if isinstance(value, dict):
        if key := next((x for x in ('name', 'title', 'label') if x in value), None):
            return _names(value[key])
        return [f'{key}: {x}' for key, own in value.items() for x in _names(own)]
    if isinstance(value, list | tuple | set):
        entries = sorted(value, key=str) if isinstance(value, set) else value
        return [*dict.fromkeys(name for x in entries for name in _names(x))]
    name = '' if value is None or value != value else _tidied(str(value))
    return [name] if name else []
