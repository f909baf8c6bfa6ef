"""NumPy's archive of arrays, laid out so that its arrays can be mapped."""

import mmap
import struct
from collections.abc import Mapping
from typing import BinaryIO
from zipfile import ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np

ALIGNMENT = 64  # Bytes. Within its entry, NumPy aligns an array to as many.
#: An entry's header ends with the lengths of its name and of its extra fields.
HEADER = struct.Struct('<26xHH')
#: An extra field starts with its kind and its length. This kind is padding.
FIELD, PADDING = struct.Struct('<HH'), 0xD935
LARGE_SIZES = 20  # The bytes of the extra field that has an entry's sizes in 64 bits.


def save(arrays: Mapping[str, np.ndarray], file: BinaryIO) -> None:
    """Does what `np.savez` does, and aligns each array within the file."""
    with ZipFile(file, 'w') as archive:
        for name, array in arrays.items():
            entry = ZipInfo(f'{name}.npy')
            header = HEADER.size + len(entry.filename) + FIELD.size + LARGE_SIZES
            gap = -(file.tell() + header) % ALIGNMENT
            entry.extra = FIELD.pack(PADDING, gap) + bytes(gap)
            with archive.open(entry, 'w', force_zip64=True) as content:
                np.lib.format.write_array(content, array, allow_pickle=False)


class MappedArrays:
    """Gives the arrays of an archive without reading them. The system then reads only
    the pages that are used, and processes share them. An edit stays in its process."""

    def __init__(self, file: BinaryIO) -> None:
        self._archive = ZipFile(file)
        damaged = self._archive.testzip()
        if damaged:
            raise BadZipFile(f'{damaged} is damaged')
        self._content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)

    def __getitem__(self, name: str) -> np.ndarray:
        entry = self._archive.getinfo(f'{name}.npy')
        lengths = HEADER.unpack_from(self._content, entry.header_offset)
        start = entry.header_offset + HEADER.size + sum(lengths)
        with self._archive.open(entry) as content:
            if entry.compress_type != ZIP_STORED or start % ALIGNMENT:
                return np.lib.format.read_array(content)  # `save` has not written it.
            np.lib.format.read_magic(content)
            shape, _, dtype = np.lib.format.read_array_header_1_0(content)
            start += content.tell()
        count = int(np.prod(shape))
        return np.frombuffer(self._content, dtype, count, start).reshape(shape)
