"""The public event logs, as files like a user's own."""

from pathlib import Path

from torch_geometric_gcl._utils import check, checksums, disk
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.datasets.download import download
from torch_geometric_gcl.datasets.log_sources import LOGS, LogSource

LOG = 'log.csv.gz'


def log_file(name: str, raw_dir: str | Path | None = None) -> Path:
    r"""Returns the path of a public event log, as a CSV file that is sorted by time.
    The first call downloads, checks and prepares it, for which it needs the
    :obj:`[logs]` extra. The two shops have an :obj:`items.csv.gz` beside it.

    .. code-block:: python

        data = gcl.data.read_interactions(gcl.datasets.log_file('beauty-time'))

    Args:
        name (str): :obj:`"online-retail"`, :obj:`"beauty-time"`, :obj:`"globo-news"`,
            :obj:`"globo-full"` or :obj:`"complete-journey"`.
        raw_dir (str or Path, optional): A folder with the source's files, or with a
            prepared :obj:`log.csv.gz`. It is only read. (default: a download)
    """
    source = LOGS[check.choice('name', name, LOGS)]
    if raw_dir is not None and (given := Path(raw_dir, LOG).expanduser()).is_file():
        return given
    folder = disk.cache_folder() / name
    if not (folder / LOG).is_file():
        check.extra('pandas', 'logs')  # This comes before a long download.
        tables = source.tables(_checked_files(source, raw_dir))
        tables['log'] = tables.pop('log').sort_values('time', kind='stable')
        folder.mkdir(parents=True, exist_ok=True)
        for kind, table in tables.items():  # The log is last, and so says that all is.
            with disk.replacing(folder / f'{kind}.csv.gz') as file:
                compression = {'method': 'gzip', 'compresslevel': 1}
                table.to_csv(file, index=False, compression=compression)
    return folder / LOG


def _checked_files(source: LogSource, raw_dir: str | Path | None) -> Path:
    """Returns the folder that has them."""
    if raw_dir is not None:
        folder = Path(raw_dir).expanduser()
    elif '/' in source.origin:
        first = next(name for name, x in LOGS.items() if x.origin == source.origin)
        download(
            source.origin, source.files, folder := disk.cache_folder() / first / 'raw'
        )
    else:
        folder = Path(check.extra(source.origin, 'logs').__file__).with_name('data')
    for name, digest in source.files.items():
        if not (folder / name).is_file():
            raise FileNotFoundError(f"'{folder}' has neither {LOG} nor {name}")
        with (folder / name).open('rb') as file:
            if checksums.digest(file) != digest:
                raise InputError(f"'{folder / name}' is not the published file")
    return folder
