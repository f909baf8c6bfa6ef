"""A run's scores beside its baseline's, in words and as a table."""

from typing import Any

from torch_geometric_gcl.pipeline.answering.run import Run

PARTS = ('valid', 'test')


def verdict(run: Run) -> tuple[bool, str]:
    """Whether the model loses to the baseline, and a sentence that says so."""
    part, name = 'valid' if run.metrics['valid'] else 'test', run.task.monitor
    if name not in run.metrics[part]:
        return False, 'No pairs were held out, so there are no metrics.'
    ours, theirs = run.metrics[part][name], run.baseline[part][name]
    loses = ours < theirs if run.task.maximize else ours > theirs
    verb = 'loses to' if loses else 'ties with' if ours == theirs else 'beats'
    return loses, (
        f'The model {verb} {run.baseline["model"]} on {part} {name}: '
        f'{ours:.4f} against {theirs:.4f}'
    )


def score_table(run: Run, metrics: dict[str, Any]) -> tuple[list[str], list[list[str]]]:
    """The header and the rows."""
    sides = (type(run.model).__name__, metrics), (run.baseline['model'], run.baseline)
    columns = [
        (f'{part}\n{name}', scores[part])
        for part in PARTS
        for name, scores in sides
        if metrics[part]
    ]
    names = {name: None for _, scores in columns for name in scores}
    return ['', *(title for title, _ in columns)], [
        [
            name,
            *(f'{scores[name]:.4f}' if name in scores else '' for _, scores in columns),
        ]
        for name in names
    ]
