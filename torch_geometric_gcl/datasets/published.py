"""What the published datasets share: a checked download, or a given folder."""

import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar

from torch_geometric.data import HeteroData, InMemoryDataset, download_url

from torch_geometric_gcl._utils import disk
from torch_geometric_gcl.data.split import PUBLISHED


def git_blob_id(content: bytes) -> str:
    return hashlib.sha1(b'blob %d\0' % len(content) + content).hexdigest()


class PublishedDataset(InMemoryDataset):
    """Subclasses give `url`, `files` and `read`. Nothing but the downloaded
    files is written: reading them again is as fast as a cache would be."""

    url: ClassVar[str]
    files: ClassVar[Mapping[str, str | None]]  # Name to checksum.

    def __init__(
        self,
        root: str | Path | None = None,
        *,
        raw_dir: str | Path | None = None,
        transform: Callable | None = None,
    ) -> None:
        self._given_dir = None if raw_dir is None else Path(raw_dir).expanduser()
        root = (
            disk.cache_folder() / type(self).__name__.lower() if root is None else root
        )
        if self._given_dir is not None:
            missing = [n for n in self.files if not (self._given_dir / n).is_file()]
            if missing:
                raise FileNotFoundError(f"'{raw_dir}' lacks {', '.join(missing)}")
        super().__init__(str(root), transform, log=False)
        data = self.read(Path(self.raw_dir))
        data.protocol = PUBLISHED
        self.data = data

    @property
    def raw_dir(self) -> str:
        return str(self._given_dir or super().raw_dir)

    @property
    def raw_file_names(self) -> list[str]:
        return list(self.files)

    def download(self) -> None:
        for name, blob_id in self.files.items():
            url, target = f'{self.url}/{name}', Path(self.raw_dir, name)
            if target.exists():
                continue
            with TemporaryDirectory(dir=self.raw_dir) as folder:
                try:
                    file = Path(download_url(url, folder))
                except OSError as error:
                    raise OSError(
                        f'Cannot download {url} ({error}). Fetch the files '
                        "yourself and name their folder with 'raw_dir' (--raw-dir)"
                    ) from None
                if blob_id not in (None, self._checksum(file)):
                    raise OSError(f'The download of {url} has the wrong checksum')
                file.replace(target)

    @staticmethod
    def _checksum(file: Path) -> str:
        """Returns the git blob id, by which a download is known."""
        return git_blob_id(file.read_bytes())

    def read(self, folder: Path) -> HeteroData:
        raise NotImplementedError
