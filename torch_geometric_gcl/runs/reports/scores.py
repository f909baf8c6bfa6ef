"""A run's scores beside its baseline's, in words and as a table."""

import warnings
from itertools import groupby
from typing import Any

from torch_geometric_gcl.metrics.ranking import MARGIN
from torch_geometric_gcl.recommenders.auto.cells import member_cells, trial_cells
from torch_geometric_gcl.runs.run import Run
from torch_geometric_gcl.scoring.questions import Question
from torch_geometric_gcl.serving.answers import Answers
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
    if run._outline.has_learned_weights and run.metrics['valid']:
        lines.append(
            "The blend's weights have learned from the valid rows, so go by test."
        )
    if any(MARGIN in name for name in run.metrics['test'] | run.metrics['valid']):
        lines.append('A figure after ± is half the 95% interval over the users.')
    if run.metrics.get('is_sampled'):
        count = run.settings['scored_users']
        lines.append(f'The scores go by a fixed sample of {count:,} users.')
    if (origin := manifest.get('warm_start')) and origin.get('scores'):
        lines.append(
            f"The test scores are those that the lists of '{origin['run']}' had on "
            f'{origin["scores"]["counts"]["pairs"]:,} new pairs.'
        )
    return lines


def _baselines(baseline: dict[str, Any]) -> list[dict[str, Any]]:
    return [baseline, *filter(None, map(baseline.get, ('cheap', *Question)))]


def verdict(run: Run) -> tuple[bool, str]:
    """Returns whether the model loses to its best baseline, and a sentence that says
    so."""
    part, name = 'valid' if run.metrics['valid'] else 'test', run._outline.monitor
    if run._outline.has_learned_weights and run.metrics['test']:
        part = 'test'
    if name not in run.metrics[part]:
        return False, 'No pairs were held out, so there are no metrics.'
    pick = max if run._outline.maximize else min
    rivals = [
        scores for scores in _baselines(run.baseline) if name in scores.get(part, ())
    ]
    rival = pick(rivals, key=lambda scores: scores[part][name])
    ours, theirs = run.metrics[part][name], rival[part][name]
    loses = ours < theirs if run._outline.maximize else ours > theirs
    verb = 'loses to' if loses else 'ties with' if ours == theirs else 'beats'
    return loses, (
        f'The model {verb} {rival["model"]} on {part} {name}: '
        f'{ours:.4f} against {theirs:.4f}'
    )


def score_table(run: Run, metrics: dict[str, Any]) -> tuple[list[str], list[list[str]]]:
    """Returns the header and the rows."""
    rivals = _baselines(metrics['baseline'] if 'later' in metrics else run.baseline)
    sides = [(run._outline.model, metrics), *((b['model'], b) for b in rivals)]
    columns = [
        (f'{part}\n{name}', scores[part])
        for part in PARTS
        for name, scores in sides
        if scores.get(part)
    ]
    names = {x: None for _, scores in columns for x in scores if MARGIN not in x}
    return ['', *(title for title, _ in columns)], [
        [name, *(_cell(scores, name) for _, scores in columns)] for name in names
    ]


def _cell(scores: dict[str, float], name: str) -> str:
    if name not in scores:
        return ''
    margin = scores.get(name.replace('@', f'{MARGIN}@')) if '@' in name else None
    return f'{scores[name]:.4f}' + ('' if margin is None else f' ±{margin:.4f}')


def example_lists(run: Answers, count: int) -> list[tuple[str, list[str]]]:
    """Returns five items for each of the first users, by their titles where the item
    table has a column of text."""
    table = run._item_table or {'kinds': {}}
    texts = [k for k, kind in table['kinds'].items() if kind in ('text', 'label')]
    texts.sort(key=lambda title: title.casefold() not in ('title', 'name'))

    def shown(item: str) -> str:
        title = run.item_info(item)[texts[0]][:60] if texts else ''
        return f'{title} ({item})' if title else item

    with warnings.catch_warnings(action='ignore'):
        lists = groupby(run.recommend(run.users[:count], k=5), lambda line: line.user)
    return [(user, [shown(line.item) for line in lines]) for user, lines in lists]


def member_table(run: Run) -> tuple[list[str], list[list[str]]]:
    """Returns what each model has added to Auto's blend."""
    rows = [row for trial in run.trials for row in member_cells(trial)]
    return ['model', 'adds', ''], rows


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
        f'valid {run._outline.monitor}',
        'trials',
        'time',
        'best settings',
    ], rows
