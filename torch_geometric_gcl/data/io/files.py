"""Finding a log's files, and copying them to where DuckDB reads them."""

import bz2
import csv
import gzip
import lzma
import re
import shutil
import warnings
from collections.abc import Callable, Collection
from contextlib import suppress
from io import BytesIO, StringIO, TextIOWrapper
from itertools import filterfalse
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from torch_geometric_gcl._utils.errors import InputError

WORKBOOKS = ('.xlsx', '.xlsm', '.xlsb', '.xls', '.ods')
SUFFIXES = ('.csv', '.tsv', '.txt', '.json', '.jsonl', '.parquet', '.inter', *WORKBOOKS)
UNICODE = ('ascii', 'utf-8', 'utf-8-sig', 'utf-16', 'utf-16-le', 'utf-16-be', 'utf-32')
PACKINGS: dict[str, Callable[..., Any]] = {
    '.gz': gzip.open,
    '.gzip': gzip.open,
    '.bz2': bz2.open,
    '.xz': lzma.open,
}
UNPACK, CONVERT = 'unpack it first', 'save the table as CSV or Parquet'
FOREIGN = {  # What is not read: its name and the way on, by suffix.
    suffix: advice
    for suffixes, advice in {
        '.numbers': f'a spreadsheet: {CONVERT}',
        '.zip': f'a zip archive: {UNPACK}',
        '.tar .tgz .7z .rar': f'an archive of the kind {{}}: {UNPACK}',
        '.zst .zstd .lz4 .br .snappy .z': f'packed as {{}}: {UNPACK}',
        '.feather .arrow .orc .avro .h5 .hdf5 .mat .rds': f'a {{}} file: {CONVERT}',
        '.npy .npz .pt': f'a {{}} file of Python objects: {CONVERT}',
        '.db .sqlite .sqlite3 .duckdb': f'a {{}} database: {CONVERT}',
    }.items()
    for suffix in suffixes.split()
}
SIGNATURES = {  # Only to name a file that has turned out to be no text.
    b'PK\x03\x04': f"a zip archive or a workbook: {UNPACK}, or end its name in '.xlsx'",
    b'\xd0\xcf\x11\xe0': "a workbook: end its name in '.xls'",
    b'\x1f\x8b': "packed by gzip: end its name in '.gz'",
    b'BZh': "packed by bzip2: end its name in '.bz2'",
    b'\xfd7zXZ': "packed by xz: end its name in '.xz'",
    b'\x28\xb5\x2f\xfd': f'packed by Zstandard: {UNPACK}',
    b'PAR1': 'a Parquet file: say so (--format parquet)',
}
HELD_OUT = {'valid': ('valid', 'val', 'validation', 'dev'), 'test': ('test',)}
ENOUGH_ASCII = 2**16  # So many bytes tell ASCII from UTF-16 of the same letters.
MAX_LINE = 2_000_000  # Bytes.
MAX_TITLE_LINES = 20


class EmptyError(InputError):
    """Says that a table has no rows, which is no fault in a list of ids."""


class Text(NamedTuple):
    """Holds a file in UTF-8, whose lines end in a line feed, and its first lines."""

    path: Path
    top: list[str]
    has_quotes: bool
    remark: str

    @property
    def first(self) -> str:
        return next(line for line in self.top if line.strip())


def suffix_of(file: Path) -> str:
    """Returns the file's suffix, under that of any packing."""
    name = Path(file.name.lower())
    return (Path(name.stem) if name.suffix in PACKINGS else name).suffix


def refuse_foreign(file: Path) -> None:
    if (suffix := suffix_of(file)) in FOREIGN:
        raise InputError(f'it is {FOREIGN[suffix].format(suffix)}')


def copy_text(file: Path, encoding: str | None, copy: Path) -> Text:
    """Reads a file as Unicode if it is that, and otherwise in the `encoding`."""
    import chardet

    if encoding is not None:
        _check_encoding(encoding)
    content = _unpacked(file)
    found = chardet.detect(
        content,
        max_bytes=ENOUGH_ASCII if content.isascii() else len(content) + 1,
        include_encodings=[*UNICODE, 'cp1252'],
        no_match_encoding='ascii',
        compat_names=False,
    )
    name = found['encoding'] or 'ascii'  # Control characters make it look like no text.
    if not name.startswith('utf'):
        name = encoding or name.replace('ascii', 'utf-8')
    remark = '' if name in UNICODE else f', in the encoding {name} (--encoding)'
    try:
        return _copied(TextIOWrapper(BytesIO(content), name), copy, remark)
    except UnicodeError as error:
        for signature, advice in SIGNATURES.items():
            if content.startswith(signature):
                raise InputError(f'it is {advice}') from None
        raise InputError(
            f"{error}. Name its encoding (--encoding), as 'cp1251' or 'shift_jis'"
        ) from None


def copy_sheet(file: Path, is_title: Callable[[str], bool], copy: Path) -> Text:
    """Reads a workbook as text that tabs part. It takes the first visible sheet that
    has a wanted title near its top, or else the first."""
    from python_calamine import CalamineError, SheetVisibleEnum, load_workbook

    def lacks_title(name: str) -> bool:
        top = book.get_sheet_by_name(name).to_python(nrows=MAX_TITLE_LINES + 1)
        return not any(is_title(str(cell)) for row in top for cell in row)

    try:
        book = load_workbook(BytesIO(_unpacked(file)))
        sheets = book.sheets_metadata
        names = [x.name for x in sheets if x.visible == SheetVisibleEnum.Visible]
        name = next(filterfalse(lacks_title, names), (names or book.sheet_names)[0])
        rows = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
    except CalamineError as error:
        raise InputError(f'it is damaged, or no workbook ({error})') from None
    text = StringIO(newline=None)
    csv.writer(text, 'excel-tab').writerows(  # A spreadsheet keeps 15 digits.
        [f'{x:.15g}' if isinstance(x, float) else x for x in row] for row in rows
    )
    text.seek(0)
    return _copied(text, copy, f', sheet {name!r}')


def _check_encoding(encoding: str) -> None:
    try:
        ''.encode(encoding)
    except LookupError:
        raise InputError(f'there is no encoding {encoding!r} (--encoding)') from None


def _unpacked(file: Path) -> bytes:
    with PACKINGS.get(file.suffix.lower(), open)(file, 'rb') as content:
        return content.read()


def _copied(old: TextIO, copy: Path, remark: str) -> Text:
    """Empties the lines of only spaces, and drops the marks that joined files have."""
    has_quotes = is_filled = False
    with copy.open('wb') as new:
        while block := old.read(2**20):
            block = f'\n{block}{old.readline(MAX_LINE)}'.replace('\n\ufeff', '\n')
            if ' ' in block or '\t' in block:
                block = re.sub(r'\n[ \t]+$', '\n', block, flags=re.MULTILINE)
            has_quotes |= '"' in block
            is_filled |= not block.isspace()
            new.write(block[1:].encode())
    if not is_filled:
        raise EmptyError('it is empty')
    with copy.open('rb') as text:
        lines = [text.readline(MAX_LINE) for _ in range(MAX_TITLE_LINES + 1)]
    top = [line.decode(errors='replace') for line in lines if line]
    if '\0' in top[0]:
        raise UnicodeError('it has zero bytes')
    if not any(map(str.strip, top)):
        raise InputError(f'its first {len(top)} lines are empty')
    return Text(copy, top, has_quotes, remark)


def copy_parquet(file: Path, copy: Path) -> None:
    opener = PACKINGS.get(file.suffix.lower(), gzip.open)
    with suppress(gzip.BadGzipFile), opener(file) as old, copy.open('wb') as new:
        shutil.copyfileobj(old, new)
    if not copy.stat().st_size:  # It is not packed, or only its pages are.
        shutil.copyfile(file, copy)


def parts_of(folder: Path) -> list[Path]:
    """Returns the files of a folder that is one table. Spark hides names under _ or a
    dot."""
    return sorted(
        file
        for file in folder.rglob('*')
        if file.is_file()
        and not any(name[0] in '_.' for name in file.relative_to(folder).parts)
    )


def is_split_folder(folder: Path, format: str | None = None) -> bool:
    """Returns whether its files are those of a split, and not the parts of one
    table."""
    names = {'train', *HELD_OUT['valid'], *HELD_OUT['test']}
    if any(_stem(file) in names for file in folder.iterdir()):
        return True
    return format != 'parquet' and '.parquet' not in map(suffix_of, parts_of(folder))


def find_files(folder: Path, names: Collection[str]) -> dict[str, Path]:
    """Returns those of the named tables that a folder has a file for."""
    files, found = sorted(folder.iterdir()), {}
    for name in names:
        known = [name + suffix for suffix in SUFFIXES]
        fits = [file for file in files if _unpacked_name(file) in known]
        near = [x for x in files if _stem(x) in HELD_OUT.get(name, (name,))]
        if fits[1:]:
            raise InputError(
                f"'{folder}' must hold exactly one {name} file, and has "
                + ' and '.join(repr(file.name) for file in fits)
            )
        if fits:
            found[name] = fits[0]
        elif near:
            warnings.warn(
                f"'{near[0]}' is not read: a {name} file is one of {', '.join(known)}",
                stacklevel=4,
            )
    return found


def _stem(file: Path) -> str:
    return file.name.lower().partition('.')[0]


def _unpacked_name(file: Path) -> str:
    return (file.stem if file.suffix.lower() in PACKINGS else file.name).lower()
