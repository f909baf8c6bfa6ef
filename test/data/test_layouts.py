"""The folders of RecBole, SSLRec and SELFRec."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from helpers import popularity
from scipy import sparse

from torch_geometric_gcl.data import read_interactions

HEADER = 'user_id:token\titem_id:token\n'


def write(files):
    Path('shop').mkdir()
    for name, content in files.items():
        raw = content.encode() if isinstance(content, str) else content
        Path('shop', name).write_bytes(raw)
    return 'shop'


def parts(data):
    users, items = (
        data.raw_ids[x] + getattr(data, 'test_only_ids', {}).get(x, [])
        for x in ('user', 'item')
    )
    store, names = data['user', 'item'], ('edge', 'valid_edge_label', 'edge_label')
    found = (store[f'{x}_index'].T.tolist() for x in names if f'{x}_index' in store)
    return [' '.join(f'{users[u]}-{items[i]}' for u, i in pairs) for pairs in found]


def test_a_folder_of_recbole_has_a_log_and_an_item_table():
    table = 'item_id:token\tclass:token_seq\nw\tA B\nx\tA\ny\tB\nz\tB A\n'
    files = {'shop.inter': f'{HEADER}a\tx\nb\ty\n', 'shop.item': table, 'shop.user': ''}
    assert parts(read_interactions(write(files))) == ['a-x b-y']
    cells = popularity('shop').task.split.train.item_table['cells']
    assert cells == {'class:token_seq': ['A|B', 'A', 'B', 'B|A']}


def test_recbole_s_own_split_is_kept():
    rows = {'train': 'a\tx\nb\ty', 'valid': 'a\ty', 'test': 'b\tx'}
    folder = write({f'shop.{part}.inter': HEADER + x for part, x in rows.items()})
    assert parts(read_interactions(folder)) == ['a-x b-y', 'a-y', 'b-x']


@pytest.mark.parametrize('protocol', [2, 4, 5])
@pytest.mark.parametrize(
    'form', [sparse.coo_matrix, sparse.csr_array, sparse.csc_matrix]
)
def test_a_folder_of_sslrec_has_three_matrices(form, protocol):
    cells = np.array([[1, 0, 2], [3, 1, 0]])
    files = {
        f'{part}_mat.pkl': pickle.dumps(form(cells == n), protocol)
        for n, part in enumerate(['train', 'valid', 'test'], start=1)
    }
    assert parts(read_interactions(write(files))) == ['0-0 1-1', '0-2', '1-0']


def test_a_pickle_runs_no_code():
    class Trap:
        def __reduce__(self):
            return os.mkdir, ('sprung',)

    with pytest.raises(ValueError, match='mkdir'):
        read_interactions(write({'train_mat.pkl': pickle.dumps(Trap())}))
    assert not Path('sprung').exists()


@pytest.mark.parametrize('options', [{}, {'format': 'adjacency'}])
def test_selfrec_s_sequences(options):
    folder = write({'train.txt': '1:10 12 11\n2:11 13\n', 'test.txt': '1:13\n2:10\n'})
    wanted = ['1-10 1-12 1-11 2-11 2-13', '1-13 2-10']
    assert parts(read_interactions(folder, **options)) == wanted


def test_selfrec_s_pairs():
    folder = write(
        {'train.txt': '5 10 1\n5 11 1\n6 11 1\n', 'test.txt': '6 10 1\n5 9 1'}
    )
    assert parts(read_interactions(folder)) == ['5-10 5-11 6-11', '6-10 5-9']
