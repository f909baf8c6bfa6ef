"""From the text of reviews to vectors."""

import hashlib
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from importlib import import_module
from pathlib import Path
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from torch_geometric_gcl._utils import check, devices, disk
from torch_geometric_gcl._utils.errors import InputError

DEFAULT_ENCODER = 'sentence-transformers/all-MiniLM-L6-v2'
CHUNK = 256  # Texts between two writes to the cache.


def encode_texts(texts: Sequence[str], encoder: str | Path = DEFAULT_ENCODER) -> Tensor:
    r"""Encodes texts with a `Sentence-BERT <https://arxiv.org/abs/1908.10084>`_
    model. It takes the device of a run, and outside of one any GPU. It needs the
    :obj:`[text]` extra.

    Each vector is cached under :obj:`$TORCH_GCL_HOME`, so an interrupted or
    repeated call encodes only what is new.

    Args:
        texts (List[str]): The texts. The encoder cuts long ones.
        encoder (str or Path, optional): A name on Hugging Face, or a folder.
            (default: :obj:`"sentence-transformers/all-MiniLM-L6-v2"`)

    Shapes:
        - **output:** :math:`(N, F)`
    """
    if isinstance(texts, str) or not texts:
        raise InputError("'texts' must be a list of at least one text")
    keys = {text: hashlib.sha256(text.encode()).digest() for text in texts}
    query = 'SELECT vector FROM vectors WHERE key = ?'

    def lacking(cache: sqlite3.Connection) -> list[str]:
        return [x for x in keys if not cache.execute(query, [keys[x]]).fetchone()]

    with closing(_open_cache(encoder)) as cache:
        is_cached = not lacking(cache)
    if not is_cached:  # This may download another revision, which has its own cache.
        library, device = check.extra('sentence_transformers', 'text'), devices.of_run()
        model = library.SentenceTransformer(str(encoder), device=device and str(device))
    with closing(_open_cache(encoder)) as cache:
        new = [] if is_cached else sorted(lacking(cache), key=len)  # Little padding.
        starts = range(0, len(new), CHUNK)
        for start in tqdm(starts, 'encoding reviews', leave=False, disable=None):
            chunk = new[start : start + CHUNK]
            vectors = model.encode(chunk, show_progress_bar=False).astype('<f4')
            rows = [(keys[x], y.tobytes()) for x, y in zip(chunk, vectors, strict=True)]
            with cache:
                cache.executemany('INSERT OR IGNORE INTO vectors VALUES (?, ?)', rows)
        blobs = (cache.execute(query, [keys[text]]).fetchone()[0] for text in texts)
        return torch.from_numpy(
            np.stack([np.frombuffer(blob, '<f4') for blob in blobs])
        )


def _open_cache(encoder: str | Path) -> sqlite3.Connection:
    """A folder's cache goes with the dates of its files, which retraining changes. A
    name's goes with the revision that has been downloaded."""
    folder = Path(encoder)
    files = sorted(folder.resolve().rglob('*')) if folder.is_dir() else []
    identity = repr(
        [(str(file), file.stat().st_mtime_ns) for file in files]
        or (str(encoder), _revision(str(encoder)))
    )
    path = (
        disk.cache_folder()
        / 'text'
        / f'{hashlib.sha256(identity.encode()).hexdigest()[:32]}.sqlite'
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    cache = sqlite3.connect(path, timeout=60)
    cache.execute(
        'CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)'
    )
    return cache


def _revision(name: str) -> str | None:
    with suppress(ImportError, ValueError):  # It may be no name of the hub's at all.
        hub = import_module('huggingface_hub')
        for repository in (name, f'sentence-transformers/{name}'):
            if isinstance(
                file := hub.try_to_load_from_cache(repository, 'config.json'), str
            ):
                return Path(file).parent.name
    return None


class Whitening:
    r"""The transform from `"Whitening Sentence Representations for Better
    Semantics and Faster Retrieval" <https://arxiv.org/abs/2103.15316>`_, fitted in
    float64. With :math:`\mathbf{U} \boldsymbol{\Lambda} \mathbf{U}^{\top}` the
    covariance, it keeps the leading columns of

    .. math::
        (\mathbf{x} - \boldsymbol{\mu}) \, \mathbf{U} \boldsymbol{\Lambda}^{-1/2}

    Args:
        channels (int, optional): The width to keep. (default: :obj:`64`)
        normalize (bool, optional): Whether to scale the result to unit length.
            (default: :obj:`True`)
    """

    def __init__(self, channels: int = 64, normalize: bool = True) -> None:
        self.channels = check.count('channels', channels)
        self.normalize = check.flag('normalize', normalize)

    def fit(self, x: Tensor) -> Self:
        r"""Learns from vectors :math:`(N, F)`; there must be more than
        :obj:`channels`, at least as wide.

        Directions without variance are mapped to 0."""
        check.tensor('x', x, 'float', (None, None))
        if len(x) <= self.channels or x.size(1) < self.channels:
            raise InputError(
                f'Whitening to {self.channels} channels needs more vectors than that, '
                f"at least as wide (got {list(x.shape)}): lower 'review_dim'"
            )
        self.mean = x.double().mean(0)
        variance, axes = torch.linalg.eigh(torch.atleast_2d(x.double().T.cov()))
        scale = variance.rsqrt().where(
            variance > 1e-10 * variance[-1].clamp(min=1e-20), 0
        )
        self.projection = (axes * scale).flip(1)[:, : self.channels]
        return self

    def __call__(self, x: Tensor) -> Tensor:
        out = ((x.double() - self.mean) @ self.projection).to(x.dtype)
        return F.normalize(out) if self.normalize else out


def text_vectors(texts: Sequence[str | None], encoder: str) -> Tensor:
    """A missing or blank text gets zeros."""
    filled = [
        n for n, text in enumerate(texts) if isinstance(text, str) and text.strip()
    ]
    if not filled:
        return torch.zeros(len(texts), 1)
    x = encode_texts([str(texts[n]) for n in filled], encoder)
    return x.new_zeros(len(texts), x.size(1)).index_copy_(0, torch.tensor(filled), x)


def review_vectors(texts: Sequence[str | None], encoder: str, channels: int) -> Tensor:
    """Returns the `text_vectors`, whitened on these very texts."""
    x, out = text_vectors(texts, encoder), torch.zeros(len(texts), channels)
    if (filled := x.any(1)).any():
        out[filled] = Whitening(channels).fit(x[filled])(x[filled])
    return out
