"""Fetching a dataset's files once, and checking them."""

from collections.abc import Callable, Mapping
from pathlib import Path

TIMEOUT = 30  # A server may be silent for so many seconds.
RETRIES = 3


def download(
    url: str,
    files: Mapping[str, str | None],
    folder: str | Path,
    check_content: Callable[[Path], None] = lambda file: None,
) -> None:
    """Fetches those `files` that the folder lacks. They are given with their SHA-256,
    and one without is handed to `check_content`."""
    import pooch

    get = pooch.HTTPDownloader(timeout=TIMEOUT)

    def checked(url: str, file: str, _: object) -> None:
        get(url, file, None)
        check_content(Path(file))

    registry = {name: x and f'sha256:{x}' for name, x in files.items()}
    source = pooch.create(folder, f'{url}/', registry=registry, retry_if_failed=RETRIES)
    for name in files:
        try:
            source.fetch(name, downloader=get if registry[name] else checked)
        except (OSError, ValueError) as error:
            raise OSError(
                f'Cannot download {url}/{name} ({error}). Fetch the files '
                "yourself and name their folder with 'raw_dir' (--raw-dir)"
            ) from None
