"""Where a benchmark finds its data: in `--data-dir`, or else by a download."""

from argparse import ArgumentParser
from pathlib import Path

from torch_geometric_gcl import datasets


def add_data_dir(parser: ArgumentParser) -> None:
    parser.add_argument(
        '--data-dir', type=Path, help='a folder per dataset (default: download)'
    )


def folder_of(name: str, data_dir: Path | None) -> Path | None:
    return data_dir and data_dir / name


def file_of(name: str, data_dir: Path | None) -> Path:
    """Returns a public log, or any other that `data_dir` has as NAME/log.csv.gz."""
    if name in datasets.LOGS:
        return datasets.log_file(name, folder_of(name, data_dir))
    if data_dir is None or not (file := data_dir / name / 'log.csv.gz').is_file():
        raise SystemExit(f'--data-dir must name a folder that has {name}/log.csv.gz')
    return file
