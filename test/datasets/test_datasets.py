import hashlib
import os
import pickle
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from helpers import pair_set, popularity, real_data

from torch_geometric_gcl import datasets
from torch_geometric_gcl.datasets import download

FILES = {'train.txt': b'0 1 2\n1 0 3 \n', 'test.txt': b'0 3\n1\n'}


class Handler(SimpleHTTPRequestHandler):
    """It leaves a request unanswered for each file '*.silent', and removes that."""

    def do_GET(self):
        if mark := next(Path(self.directory).glob('*.silent'), None):
            mark.unlink()
            self.rfile.read()  # It ends once the client has given up.
        else:
            super().do_GET()


@pytest.fixture
def served(tmp_path, monkeypatch):
    """Gowalla's files come from this folder, through a local server."""
    folder = tmp_path / 'served'
    folder.mkdir()
    for name, content in FILES.items():
        (folder / name).write_bytes(content)
    handler = partial(Handler, directory=folder)
    monkeypatch.setattr(time, 'sleep', lambda seconds: None)
    with ThreadingHTTPServer(('127.0.0.1', 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f'http://127.0.0.1:{server.server_port}'
        monkeypatch.setenv('no_proxy', '127.0.0.1')
        monkeypatch.setattr(datasets.Gowalla, 'url', url)
        ids = {
            name: hashlib.sha256(content).hexdigest() for name, content in FILES.items()
        }
        monkeypatch.setattr(datasets.Gowalla, 'files', ids)
        yield folder
        server.shutdown()


def test_a_download_happens_once(served):
    for _ in range(2):
        store = datasets.Gowalla()[0]['interacts']
        assert store.edge_index.tolist() == [[0, 0, 1, 1], [1, 2, 0, 3]]
        assert store.edge_label_index.tolist() == [[0], [3]]
        (served / 'train.txt').unlink(missing_ok=True)
    assert Path('home/gowalla/raw/train.txt').read_bytes() == FILES['train.txt']


def test_a_failed_download_leaves_nothing(served):
    (served / 'test.txt').write_bytes(b'0 ')
    with pytest.raises(OSError, match='test.txt.*does not match the known hash'):
        datasets.Gowalla('root')
    (served / 'test.txt').unlink()
    with pytest.raises(OSError, match='Cannot download.*--raw-dir'):
        datasets.Gowalla('root')
    assert os.listdir('root/raw') == ['train.txt']


def test_a_silent_server_is_asked_again_but_not_for_ever(served, monkeypatch):
    monkeypatch.setattr(download, 'TIMEOUT', 0.2)
    for n in range(5):
        (served / f'{n}.silent').touch()
    with pytest.raises(OSError, match='Cannot download.*timed out'):
        datasets.Gowalla('root')
    assert datasets.Gowalla('root')[0]['item'].num_nodes == 4


def test_a_file_that_is_known_by_its_content_is_checked_too(served, monkeypatch):
    monkeypatch.setattr(datasets.Yelp2018, 'url', datasets.Gowalla.url)
    with pytest.raises(OSError, match='train.txt.*wrong checksum'):
        datasets.Yelp2018('root')
    assert os.listdir('root/raw') == []


def test_a_name_that_could_be_a_dataset_or_a_log_is_refused():
    Path('demo').mkdir()
    Path('demo/train.csv').write_text('user,item\na,x\nb,y\n')
    with pytest.raises(ValueError, match="write './demo'"):
        popularity('demo')
    assert popularity('./demo').users == ['a', 'b']


def test_a_raw_dir_is_only_read(served):
    assert datasets.Gowalla(raw_dir=served)[0]['item'].num_nodes == 4
    assert sorted(os.listdir(served)) == sorted(FILES)
    (served / 'test.txt').write_text('0 x\n')
    with pytest.raises(ValueError, match='test.txt.*whole numbers'):
        datasets.Gowalla(raw_dir=served)
    with pytest.raises(FileNotFoundError, match='lacks trnMat.pkl'):
        datasets.LastFM(raw_dir=served)


def test_a_pickle_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, ('trapped',)

    for name in datasets.LastFM.files:
        Path(name).write_bytes(pickle.dumps(Trap()))
    with pytest.raises(ValueError, match='trnMat.pkl.*mkdir'):
        datasets.LastFM(raw_dir=tmp_path)
    assert not Path('trapped').exists()


@pytest.mark.parametrize(
    ('name', 'counts'),
    [
        ('lastfm', [1892, 17632, 64983, 18566, 9285]),
        ('yelp', [42712, 26822, 182357, 13025, 65128]),
        ('yelp2018', [31668, 38048, 1237259, 324147]),
        ('gowalla', [29858, 40981, 810128, 217242]),
    ],
)
def test_published_counts_and_checksums(name, counts):
    cls, folder = datasets.DATASETS[name], real_data(name)
    data = cls(raw_dir=folder)[0]
    sizes = [pairs.size(1) for pairs in data['interacts'].values()]
    assert [data['user'].num_nodes, data['item'].num_nodes, *sizes] == counts
    file = list(cls.files)[-1]
    assert hashlib.sha256((folder / file).read_bytes()).hexdigest() == cls.files[file]


def test_the_demo_has_tastes_times_and_a_long_tail():
    data, again, other = (datasets.Demo(num_users=300, seed=s)[0] for s in (0, 0, 1))
    pairs = [pair_set(graph['interacts'].edge_index) for graph in (data, again, other)]
    assert pairs[0] == pairs[1] != pairs[2]
    user, item = data['interacts'].edge_index
    count = item.bincount().sort(descending=True).values
    assert count[:120].sum() > 0.35 * len(item)  # A tenth of the items.
    tastes = (24 * user + data['item'].taste[item]).bincount(minlength=24 * 300)
    assert tastes.view(300, 24).topk(2).values.sum() > 0.7 * len(item)
    assert (data['interacts'].time.diff()[user.diff() == 0] >= 0).all()


@pytest.mark.parametrize(
    ('name', 'nodes', 'edges'),
    [
        ('music', [1872, 3846, 9366], [21173, 15518]),
        ('book', [17860, 14967, 77903], [69873, 151500]),
        ('youshu', [8039, 4771, 32770], [34416, 138515, 176667]),
        ('musical_instruments', [1429, 900], [10261]),
    ],
)
def test_published_counts_with_side_information(name, nodes, edges):
    cls, folder = datasets.DATASETS[name], real_data(name)
    data = (dataset := cls(raw_dir=folder))[0]
    assert [store.num_nodes for store in data.node_stores] == nodes
    assert [store.num_edges for store in data.edge_stores] == edges
    for file, known in cls.files.items():
        if known is None:
            dataset.check_content(folder / file)
        else:
            assert hashlib.sha256((folder / file).read_bytes()).hexdigest() == known
