import gzip
from pathlib import Path

import pytest

from torch_geometric_gcl.data import read_interactions

PAIRS = [('ann', '007'), ('Zoë', '7'), ('ann', 'NA')]


def pairs(data, name='edge_index'):
    users, items = data.raw_ids['user'], data.raw_ids['item']
    return [(users[u], items[i]) for u, i in data['interacts'][name].T.tolist()]


@pytest.mark.parametrize(
    ('name', 'text'),
    [
        ('log.csv', 'user,item\nann,007\nZoë,7\nann,NA\n'),
        ('log.csv', '\ufeffuser,item\r\nann,007\r\n"Zoë","7"\r\n\r\nann,NA'),
        ('log.csv', 'Item ID;time;User_Id\n007;1;ann\n7;2;Zoë\nNA;3;ann\n;;\n'),
        ('log.csv', 'user, item\nann, 007\n Zoë , 7\n , \nann, NA\n'),
        ('log [1]*.tsv', 'user\titem\nann\t007\nZoë\t7\nann\tNA\n'),
        ("it's.csv.gz", 'user,item\nann,007\nZoë,7\nann,NA\n'),
        ('log.txt', '\ufeffann 007\r\n\r\nZoë\t7 \nnobody\nann NA'),
    ],
)
def test_ids_stay_text(name, text):
    content = text.encode()
    Path(name).write_bytes(gzip.compress(content) if name.endswith('gz') else content)
    assert pairs(read_interactions(name)) == PAIRS


def test_a_folder_of_splits(tmp_path):
    Path('train.txt').write_text('a x y\nb y\n')
    Path('valid.csv').write_text('user,item\nb,z\n')
    Path('test.csv').write_text('user,item\nb,x\nnew,unseen\n')
    data = read_interactions(tmp_path)
    assert pairs(data) == [('a', 'x'), ('a', 'y'), ('b', 'y')]
    assert pairs(data, 'valid_edge_label_index') == [('b', 'z')]
    assert (data['user'].num_nodes, data['item'].num_nodes) == (2, 3)
    assert data['interacts'].edge_label_index.tolist() == [[1, 2], [0, 3]]


@pytest.mark.parametrize(
    ('content', 'cause'),
    [
        (b'', 'log.csv'),
        (b'user,item\n', 'no rows'),
        (b'who,what\n1,2\n', "column named 'user'"),
        (b'user,item,item_id\n1,2,3\n', "one column named 'item'"),
        (b'user,item\n1,2\n3,\n', "1 row.* without any 'item'.*row 2"),
        (b'user,item\nZo\xeb,2\n', 'log.csv'),
        (b'user,item\n1,2\n3,4,5\n6,7\n', 'log.csv'),
    ],
)
def test_a_bad_file_is_named(content, cause):
    Path('log.csv').write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        read_interactions('log.csv')


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match='nowhere'):
        read_interactions('nowhere.csv')
    with pytest.raises(ValueError, match='train.csv'):
        read_interactions(tmp_path)
