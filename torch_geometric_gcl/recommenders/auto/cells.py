"""Auto's trials as text."""

from collections.abc import Mapping
from typing import Any


def trial_cells(trial: Mapping[str, Any]) -> list[str]:
    """Returns a trial's model, score, seconds and settings."""
    settings = trial['settings'] | trial.get('half_lives', {})
    if settings.get('shares'):
        settings = dict(zip(settings['members'], settings['shares'], strict=True))
    score = trial['note'] if trial['valid'] is None else f'{trial["valid"]:.4f}'
    shown = ' '.join(f'{k}={value}'.replace(' ', '') for k, value in settings.items())
    if 'members' in settings:
        shown = ' + '.join(settings['members'])
    return [trial['model'], score, f'{trial["seconds"]:.1f}s', shown]


def member_cells(trial: Mapping[str, Any]) -> list[list[str]]:
    """Returns each model that a blend was tried with, what it adds to the score on
    users that the weights have not learned, and its fate."""
    kept = trial['settings'].get('members', ())
    return [
        [
            name,
            ', '.join(f'{gain:+.4f} {metric}' for metric, gain in gains.items()),
            'kept' if name in kept else 'left out',
        ]
        for name, gains in trial.get('adds', {}).items()
    ]
