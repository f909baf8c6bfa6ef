"""Timing contestants side by side."""

import time
from collections.abc import Callable
from statistics import median
from typing import NamedTuple

import torch

from torch_geometric_gcl._utils.devices import wait_for

Contestant = Callable[[], object]
OURS = 'ours'


class Race(NamedTuple):
    """One job, done by us and by each peer. The fastest peer counts."""

    name: str
    ours: Contestant
    peers: dict[str, Contestant]


def _clock(run: Contestant, repeats: int, device: torch.device) -> float:
    wait_for(device)
    start = time.perf_counter()
    for _ in range(repeats):
        run()
    wait_for(device)
    return (time.perf_counter() - start) / repeats


def run_race(race: Race, device: torch.device, rounds: int, burst: float) -> dict:
    """The contestants take turns, for about `burst` seconds each, so that a machine's
    slow spells hit them all. A peer drops out if it runs out of memory, or after a
    round in which it takes four times as long as the best one."""
    contestants, repeats, lacking = {OURS: race.ours, **race.peers}, {}, {}
    for name, run in contestants.items():
        try:
            run()  # Compiles, and fills caches.
            repeats[name] = max(int(burst / _clock(run, 1, device)), 1)
        except torch.OutOfMemoryError:
            if name == OURS:
                raise
            lacking[name] = 'out of memory'
    times: dict[str, list[float]] = {name: [] for name in repeats}
    for _ in range(rounds):
        for name in repeats:
            times[name].append(1e3 * _clock(contestants[name], repeats[name], device))
        best = min((x[0] for name, x in times.items() if name != OURS), default=0)
        repeats = {
            k: n for k, n in repeats.items() if k == OURS or times[k][0] < 4 * best
        }
    ours = times.pop(OURS)
    peers = {name: round(median(values), 3) for name, values in times.items()}
    figures = {'ms': median(ours), 'peers': peers | lacking}
    if not peers:
        return figures
    best = min(peers, key=lambda name: (-len(times[name]), peers[name]))
    ratios = [peer / own for peer, own in zip(times[best], ours, strict=True)]
    return figures | {'ratio': median(ratios), 'low': min(ratios), 'high': max(ratios)}
