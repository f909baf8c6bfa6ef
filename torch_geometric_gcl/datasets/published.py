"""What the published datasets share: a checked download, or a given folder."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import ClassVar

from torch_geometric.data import HeteroData, InMemoryDataset

from torch_geometric_gcl._utils import disk
from torch_geometric_gcl.data.split import PUBLISHED

TIMEOUT = 30  # A server may be silent for so many seconds.
RETRIES = 3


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
        import pooch

        get = pooch.HTTPDownloader(timeout=TIMEOUT)

        def checked(url: str, file: str, _: object) -> None:
            get(url, file, None)
            self.check_content(Path(file))

        registry = {name: x and f'sha256:{x}' for name, x in self.files.items()}
        source = pooch.create(
            self.raw_dir, f'{self.url}/', registry=registry, retry_if_failed=RETRIES
        )
        for name in self.files:
            try:
                source.fetch(name, downloader=get if registry[name] else checked)
            except (OSError, ValueError) as error:
                raise OSError(
                    f'Cannot download {self.url}/{name} ({error}). Fetch the files '
                    "yourself and name their folder with 'raw_dir' (--raw-dir)"
                ) from None

    def check_content(self, file: Path) -> None:
        """Raises a `ValueError` for a wrong download that has no checksum in
        `files`."""
        raise NotImplementedError

    def read(self, folder: Path) -> HeteroData:
        raise NotImplementedError
