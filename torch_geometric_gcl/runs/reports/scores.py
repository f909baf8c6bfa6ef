"""A run's scores beside its baseline's, in words and as a table."""

from typing import Any

from torch_geometric_gcl.recommenders.auto.trials import trial_cells
from torch_geometric_gcl.runs.run import Run
from torch_geometric_gcl.storage.folder import RunFolder, scored_by

PARTS = ('valid', 'test', 'later')
REFITTED = (
    'These scores are from before the refit. The served model has learned all rows.'
)


def remarks(run: Run) -> list[str]:
    """Says which models the scores are those of."""
    manifest = RunFolder(run.path).read_manifest()
    lines = [REFITTED] * bool(manifest.get('refit'))
    if scored_by(manifest)['test'] == 'test':
        lines.insert(
            0,
            'The test scores are of a model that has learned every earlier row.',
        )
    if (origin := manifest.get('warm_start')) and origin.get('scores'):
        lines.append(
            f"The test scores are those that the lists of '{origin['run']}' had on "
            f'{origin["scores"]["counts"]["pairs"]:,} new pairs.'
        )
    return lines


def _baselines(run: Run) -> list[dict[str, Any]]:
    return [run.baseline, *filter(None, [run.baseline.get('cheap')])]


def verdict(run: Run) -> tuple[bool, str]:
    """Returns whether the model loses to its best baseline, and a sentence that says
    so."""
    part, name = 'valid' if run.metrics['valid'] else 'test', run.task.monitor
    if name not in run.metrics[part]:
        return False, 'No pairs were held out, so there are no metrics.'
    pick = max if run.task.maximize else min
    rivals = [scores for scores in _baselines(run) if scores.get(part)]
    rival = pick(rivals, key=lambda scores: scores[part][name])
    ours, theirs = run.metrics[part][name], rival[part][name]
    loses = ours < theirs if run.task.maximize else ours > theirs
    verb = 'loses to' if loses else 'ties with' if ours == theirs else 'beats'
    return loses, (
        f'The model {verb} {rival["model"]} on {part} {name}: '
        f'{ours:.4f} against {theirs:.4f}'
    )


def score_table(run: Run, metrics: dict[str, Any]) -> tuple[list[str], list[list[str]]]:
    """Returns the header and the rows."""
    rivals = [metrics['baseline']] if 'later' in metrics else _baselines(run)
    sides = [(type(run.model).__name__, metrics), *((b['model'], b) for b in rivals)]
    columns = [
        (f'{part}\n{name}', scores[part])
        for part in PARTS
        for name, scores in sides
        if scores.get(part)
    ]
    names = {name: None for _, scores in columns for name in scores}
    return ['', *(title for title, _ in columns)], [
        [
            name,
            *(f'{scores[name]:.4f}' if name in scores else '' for _, scores in columns),
        ]
        for name in names
    ]


def trial_table(run: Run) -> tuple[list[str], list[list[str]]]:
    """Returns Auto's best trial of each model, with the number and the time of all."""
    rows = []
    for model in {trial['model']: None for trial in run.trials}:
        own = [trial for trial in run.trials if trial['model'] == model]
        scored = [trial for trial in own if trial['valid'] is not None]
        best = max(scored or own, key=lambda trial: trial['valid'] or 0)
        seconds = sum(trial['seconds'] for trial in own)
        name, score, time, settings = trial_cells(best | {'seconds': seconds})
        rows.append([name, score, str(len(scored)), time, settings])
    return [
        'model',
        f'valid {run.task.monitor}',
        'trials',
        'time',
        'best settings',
    ], rows
