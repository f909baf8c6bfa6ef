"""`format-1` was saved by the first release, from `write_log`. Never save it anew."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import train, write_log

import torch_geometric_gcl as gcl

SAVED = Path(__file__).parents[1] / 'released/format-1/from-a-file'


def test_it_loads_whole():
    run, metrics = gcl.Run.load(SAVED), json.loads((SAVED / 'metrics.json').read_text())
    assert (len(run.users), len(run.items), len(run.history.epochs)) == (20, 40, 2)
    now = run.evaluate()
    for part in ('valid', 'test'):
        assert {key: now[part][key] for key in metrics[part]} == pytest.approx(
            metrics[part]
        )
    scores = {line.item: line.score for line in run.recommend('ann-3', 3)}
    assert scores == pytest.approx(
        {'sku-22': 0.004247, 'sku-39': 0.004082, 'sku-29': 0.00408}, abs=1e-6
    )


def test_it_resumes():
    write_log('log.csv')
    shutil.copytree(SAVED, 'run')
    run = train(out='run', resume=True, epochs=3)
    assert run.history.epochs[:2] == gcl.Run.load(SAVED).history.epochs
    assert len(run.history.epochs) == 3 and run.model.embedding.size(1) == 4
