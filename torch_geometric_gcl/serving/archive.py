"""The file of an exported run: a NumPy archive of plain arrays. The first is a header
in JSON, where {"array": name} stands for each of the others."""

import json
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import BadZipFile

import numpy as np

NAME, FORMAT = 'bundle.npz', 3


def write(content: dict[str, Any], file: BinaryIO) -> None:
    arrays: dict[str, Any] = {}

    def put_aside(array: Any) -> dict[str, str]:
        arrays[name := f'array-{len(arrays)}'] = np.ascontiguousarray(array)
        return {'array': name}

    header = json.dumps({'format': FORMAT, **content}, default=put_aside).encode()
    np.savez(file, header=np.frombuffer(header, np.uint8), **arrays)


def read(path: Path) -> dict[str, Any]:
    def resolve(entry: dict[str, Any]) -> Any:
        name = entry.get('array')  # An item table may have a column of this title.
        is_array = (
            len(entry) == 1 and isinstance(name, str) and name.startswith('array-')
        )
        return arrays[entry['array']] if is_array else entry

    with path.open('rb') as file:
        try:
            arrays = np.lib.npyio.NpzFile(file)
            content = json.loads(arrays['header'].tobytes(), object_hook=resolve)
            found = int(content['format'])
        except (BadZipFile, KeyError, ValueError, EOFError) as error:
            raise ValueError(f"'{path}' is damaged, or no exported run") from error
    if found > FORMAT:
        raise ValueError(
            f"'{path}' has format {found}, and this release reads up to {FORMAT}: "
            'upgrade torch_geometric_gcl'
        )
    if found == 1:  # It had only two of the rules, and listed a basket's own items.
        rules = {name: content[name] for name in ('keep_seen', 'folds_in')}
        content['policy'] = rules | {'keeps_basket': True}
    if found < 3:  # It knew no times, and a blend read each member's own score.
        content |= {'calendar': (), 'events': None, 'reading': None, 'seen': None}
        members = content['model'].get('members', ())
        content['model']['signals'] = [(n, None) for n in range(len(members))]
    return content
