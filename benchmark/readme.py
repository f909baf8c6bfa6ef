"""Measures every figure of the README again, and prints each beside the published one.
A part that fails does not stop the others."""

import argparse
import subprocess
import sys
from pathlib import Path

from benchmark import logs
from benchmark.headlines import PARTS, Part
from benchmark.results import MEASURED, PUBLISHED, load


def measure(part: Part, data_dir: Path | None) -> bool:
    """Returns whether all of its commands have succeeded."""
    for command in part.commands:
        name, *arguments = command.split()
        line = [sys.executable, '-m', f'benchmark.{name}', *arguments]
        line += ['--data-dir', str(data_dir)] * (data_dir is not None)
        if subprocess.run(line, stdout=2, check=False).returncode:
            return False
    return True


def show(part: Part) -> None:
    both = part.lines(load(MEASURED)), part.lines(load(PUBLISHED))
    for (title, *here), (_, *published) in zip(*both, strict=True):
        print(f'{title}\n  here:      {" | ".join(here)}')
        print(f'  published: {" | ".join(published)}', flush=True)


def main(args: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--only', nargs='+', choices=PARTS, default=[*PARTS])
    parser.add_argument(
        '--plan', action='store_true', help='only say how long it takes'
    )
    logs.add_data_dir(parser)
    options = parser.parse_args(args)

    parts = {name: PARTS[name] for name in options.only}
    total = sum(part.minutes for part in parts.values())
    each = ', '.join(f'{name} {part.minutes}' for name, part in parts.items())
    print(f'This takes about {total} minutes on an idle machine ({each}).', flush=True)
    failed = []
    for name, part in {} if options.plan else parts.items():
        if measure(part, options.data_dir):
            show(part)
        else:
            failed.append(name)
    if failed:
        raise SystemExit(f'These parts have failed: {", ".join(failed)}')


if __name__ == '__main__':
    main()
