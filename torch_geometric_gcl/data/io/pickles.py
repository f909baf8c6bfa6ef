"""Reading a pickled SciPy matrix or plain lists, without running any code."""

import codecs
import copyreg
import pickle
from pathlib import Path
from typing import Any, Self

import numpy as np

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.io.files import CONVERT

FORMS = 'coo', 'csr', 'csc'
#: A pickle may name these and the forms of a matrix. Any other name could run code.
HARMLESS: dict[str, Any] = {
    'numpy.ndarray': np.ndarray,
    'numpy.dtype': np.dtype,
    'numpy.core.multiarray._reconstruct': np.empty(0).__reduce__()[0],
    'numpy.core.multiarray.scalar': np.int64(0).__reduce__()[0],
    'numpy.core.numeric._frombuffer': np.empty(1).__reduce_ex__(5)[0],
    '_codecs.encode': lambda text, _: codecs.latin_1_encode(text)[0],
    'copy_reg._reconstructor': copyreg._reconstructor,  # type: ignore[attr-defined]
    '__builtin__.object': object,
}


class Matrix:
    """Receives the state of a sparse matrix, and answers as SciPy's COO form does."""

    form: str
    row: np.ndarray
    col: np.ndarray
    data: np.ndarray
    shape: tuple[int, int]

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.data, self.shape = np.asarray(state['data']), state['_shape']
        if self.form == 'coo':
            ends = state.get('coords') or (state['row'], state['col'])
        else:
            lengths = np.diff(state['indptr'])
            if lengths.sum() != len(self.data):
                raise InputError('its index is damaged')
            ends = np.arange(len(lengths)).repeat(lengths), state['indices']
        self.row, self.col = ends[:: -1 if self.form == 'csc' else 1]

    def tocoo(self) -> Self:
        return self


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        form, _, kind = name.partition('_')
        is_sparse = module.split('.')[:2] == ['scipy', 'sparse']
        if is_sparse and form in FORMS and kind in ('matrix', 'array'):
            return type(name, (Matrix,), {'form': form})
        if (
            path := f'{module}.{name}'.replace('numpy._core', 'numpy.core')
        ) in HARMLESS:
            return HARMLESS[path]
        raise pickle.UnpicklingError(f'it names {module}.{name}')


def read_matrix(path: Path) -> Matrix:
    with path.open('rb') as file:
        try:
            if not isinstance(matrix := _Unpickler(file).load(), Matrix):
                raise InputError(f'it holds a {type(matrix).__name__}')
            if not matrix.row.shape == matrix.col.shape == (len(matrix.data),):
                raise InputError('its index is damaged')
        except Exception as error:  # A damaged pickle can raise nearly anything.
            raise InputError(
                f"'{path}' is a {path.suffix} file of Python objects, and not a "
                'pickled COO, CSR or '
                f'CSC matrix ({error}): {CONVERT}'
            ) from None
    return matrix


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        raise InputError(f'It names {module}.{name}, and so holds no plain lists')


def read_lists(path: Path) -> Any:
    with path.open('rb') as file:
        return _PlainUnpickler(file).load()
