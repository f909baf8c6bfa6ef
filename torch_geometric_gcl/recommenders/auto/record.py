"""The record of Auto's trials, which a run's folder keeps."""

from collections.abc import Iterator
from pathlib import Path
from typing import NotRequired, TypedDict, cast

from torch_geometric_gcl._utils import disk
from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl.storage.folder import RunFolder

NO_TIME, NO_MEMORY, FAILED = 'no time', 'no memory', 'failed: '
TOO_SLOW = 'too slow'


class Trial(TypedDict):
    """Stands for one entry of `trials.json`. One without a score has a `note` why.

    Attributes:
        settings: Those that the search has set.
        valid: The validation score.
        number: It names the trial's file.
        cost: The estimate of a fit, and of a list.
        chosen: The settings that validation has decided within the trial.
        half_lives: Those of them that are half-lives.
        all_settings: Everything that the model is made from.
        adds: For a blend, what each member adds to each metric.
    """

    model: str
    settings: Settings
    valid: float | None
    seconds: float
    note: NotRequired[str]
    number: NotRequired[int]
    cost: NotRequired[tuple[float, float]]
    chosen: NotRequired[Settings]
    half_lives: NotRequired[Settings]
    all_settings: NotRequired[Settings]
    adds: NotRequired[dict[str, dict[str, float]]]
    wins: NotRequired[bool]


def score_of(trial: Trial | None) -> float:
    """Returns a trial's validation score, or -1 if there is none."""
    return -1 if trial is None or trial['valid'] is None else trial['valid']


def chosen_settings(trial: Trial) -> Settings:
    """Returns a trial's settings, with those that validation has chosen."""
    return trial['settings'] | trial.get('chosen', {})


class Record:
    """Holds the trials so far. Those that have failed, or lacked time or memory, are
    forgotten when a search is resumed, and so are tried again."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        saved = cast(list[Trial], folder.read_trials())
        passing = NO_TIME, NO_MEMORY, FAILED
        self.trials = [x for x in saved if not x.get('note', '').startswith(passing)]

    def of(self, model: str | None) -> Iterator[Trial]:
        """Yields the trials of one model, or of all."""
        return (trial for trial in self.trials if model in (None, trial['model']))

    def best(self, model: str | None = None) -> Trial | None:
        """Returns the trial of the highest score. A tie goes to the earlier."""
        scored = (trial for trial in self.of(model) if trial['valid'] is not None)
        return max(scored, key=score_of, default=None)

    @property
    def next_number(self) -> int:
        return 1 + max((trial.get('number', 0) for trial in self.trials), default=0)

    def begin(self, model: str, own: Settings) -> Path:
        """Returns the next trial's file, which stays if that very trial was killed."""
        file, running = self.folder.trial(self.next_number), self.folder.running_trial
        file.parent.mkdir(exist_ok=True)
        if not running.exists() or disk.load_json(running) != [model, own]:
            file.unlink(missing_ok=True)
            self.recall_file(self.next_number).unlink(missing_ok=True)
            disk.save_json([model, own], running)
        return file

    def add(self, trial: Trial) -> None:
        """Saves a trial. Only the best of each model can be needed again, so the files
        of the others are deleted."""
        self.trials.append(trial)
        disk.save_json(self.trials, self.folder.trials)
        for other in self.of(trial['model']):
            if 'number' in other and other is not self.best(other['model']):
                self.folder.trial(other['number']).unlink(missing_ok=True)

    def save_winner(self, winner: Trial) -> None:
        for trial in self.trials:
            trial.pop('wins', None)
        winner['wins'] = True
        disk.save_json(self.trials, self.folder.trials)
        outer = self.folder.read_manifest()
        entries = {'model': winner['model'], 'settings': winner['all_settings']}
        self.folder.winner.write_manifest(
            entries | {name: outer[name] for name in ('data', 'data_sha256')}
        )

    def recall_file(self, number: int) -> Path:
        """Returns where a blend saves each user's recall. That is of weights which are
        not kept."""
        return self.folder.trial(number).with_name(f'{number}-recall.pt')
