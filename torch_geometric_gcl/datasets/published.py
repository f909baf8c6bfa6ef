"""What the published datasets share: a checked download, or a given folder."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import ClassVar

from torch_geometric.data import HeteroData, InMemoryDataset

from torch_geometric_gcl._utils import disk
from torch_geometric_gcl.data.split import PUBLISHED
from torch_geometric_gcl.datasets.download import download


class PublishedDataset(InMemoryDataset):
    """Subclasses give `url`, `files` and `read`. Nothing but the downloaded
    files is written: reading them again is as fast as a cache would be."""

    url: ClassVar[str]
    files: ClassVar[Mapping[str, str | None]]  # The SHA-256 of each, by name.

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
        download(self.url, self.files, self.raw_dir, self.check_content)

    def check_content(self, file: Path) -> None:
        """Raises a `ValueError` for a wrong download that has no checksum in
        `files`."""
        raise NotImplementedError

    def read(self, folder: Path) -> HeteroData:
        raise NotImplementedError
