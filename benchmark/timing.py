"""Timing contestants side by side, and printing the result."""

import platform
import statistics
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import torch
import torch_geometric

from torch_geometric_gcl.pipeline.info import describe_install

Contestant = Callable[[], object]
OURS = 'ours'


class Race(NamedTuple):
    """One job, done by us and by each peer. The fastest peer counts."""

    name: str
    ours: Contestant
    peers: dict[str, Contestant]
    required: float | None = None


def _clock(run: Contestant, repeats: int, device: torch.device) -> float:
    wait = torch.get_device_module(device).synchronize
    wait()
    start = time.perf_counter()
    for _ in range(repeats):
        run()
    wait()
    return (time.perf_counter() - start) / repeats


def measure(
    contestants: dict[str, Contestant], device: torch.device, rounds: int, burst: float
) -> dict[str, list[float]]:
    """Seconds per call in each round. The contestants take turns, for about
    `burst` seconds each, so that a machine's slow spells hit them all. A peer
    that takes four times as long as the best one drops out after a round."""
    repeats = {}
    for name, run in contestants.items():
        run()  # Compiles, and fills caches.
        repeats[name] = max(int(burst / _clock(run, 1, device)), 1)
    times: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(rounds):
        for name in repeats:
            times[name].append(_clock(contestants[name], repeats[name], device))
        best = min(values[0] for name, values in times.items() if name != OURS)
        repeats = {
            k: n for k, n in repeats.items() if k == OURS or times[k][0] < 4 * best
        }
    return times


def print_races(
    races: Iterable[Race], device: torch.device, rounds: int, burst: float
) -> None:
    print('| Work | Ours, ms | Peers, ms | Ratio (range) | Required |')
    print('|---|---|---|---|---|')
    for race in races:
        times = measure({OURS: race.ours, **race.peers}, device, rounds, burst)
        ours = times.pop(OURS)
        medians = {name: statistics.median(values) for name, values in times.items()}
        best = min(medians, key=lambda name: (-len(times[name]), medians[name]))
        ratios = [peer / own for peer, own in zip(times[best], ours, strict=True)]
        ratio = statistics.median(ratios)
        peers = '; '.join(f'{name} {_ms(value)}' for name, value in medians.items())
        required = f'{race.required:g}x' if race.required else ''
        print(
            f'| {race.name} | {_ms(statistics.median(ours))} | {peers} '
            f'| **{ratio:.2f}x** ({min(ratios):.2f} to {max(ratios):.2f}) '
            f'| {required}{", short" if ratio < (race.required or 0) else ""} |',
            flush=True,
        )


def _ms(seconds: float) -> str:
    return f'{seconds * 1e3:,.0f}' if seconds >= 0.1 else f'{seconds * 1e3:.3g}'


def describe_machine(device: torch.device) -> str:
    info = describe_install()
    cpuinfo = Path('/proc/cpuinfo')
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.split(': ')[1] for line in lines if line.startswith('model name')]
    hardware = (
        info['CUDA back end']
        if device.type == 'cuda'
        else f'{(names or [platform.machine()])[0]}, {info["CPU threads"]} thread(s), '
        f'{info["CPU back end"]}'
    )
    return f'{hardware}; torch {torch.__version__}, PyG {torch_geometric.__version__}'
