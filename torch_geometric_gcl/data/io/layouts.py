"""The folders that other libraries of recommenders keep their datasets in."""

import re
from pathlib import Path

#: The names of each part's file in RecBole, in SSLRec, and in its authors' other code.
PARTS = {
    'train': r'.+\.train\.inter|(train|trn)_?mat\.pkl',
    'valid': r'.+\.valid\.inter|(valid|val)_?mat\.pkl',
    'test': r'.+\.test\.inter|(test|tst)_?mat\.pkl',
}


def parts_in(folder: Path) -> dict[str, Path]:
    """Returns the file of each part, or {} if the folder has no such layout."""
    found = {part: _only(folder, pattern) for part, pattern in PARTS.items()}
    if found['train'] is None:
        found = {'train': _only(folder, r'(?!(train|valid|test)\.inter).+\.inter')}
    return {part: file for part, file in found.items() if file is not None}


def item_table_in(folder: Path) -> Path | None:
    """Returns the table that RecBole keeps beside a log."""
    if not folder.is_dir() or (log := parts_in(folder).get('train')) is None:
        return None
    stem = re.sub(r'(\.train)?\.inter$', '', log.name, flags=re.IGNORECASE)
    return _only(folder, re.escape(stem) + r'\.item')


def _only(folder: Path, pattern: str) -> Path | None:
    files = [x for x in sorted(folder.iterdir()) if re.fullmatch(pattern, x.name, re.I)]
    if files[1:]:
        raise ValueError(
            f"'{folder}' has both '{files[0].name}' and '{files[1].name}': give one"
        )
    return files[0] if files else None
