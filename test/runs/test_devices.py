"""Runs on a device that is not the CPU, and choosing one."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import ROOT, train, write_log

import torch_geometric_gcl as gcl
from torch_geometric_gcl._utils import devices

NAMES = ['Auto', *gcl.models.ZOO]


@pytest.mark.slow
@pytest.mark.parametrize('share', range(2))
def test_a_life_on_a_second_device_and_then_on_the_cpu(share):
    pytest.importorskip('triton')
    script, names = ROOT / 'test' / 'second_device.py', NAMES[share::2]
    subprocess.run([sys.executable, script, *names], check=True)
    for name in names:
        run, there = gcl.Run.load(name), json.loads(Path(f'{name}.json').read_text())
        here = [line.score for line in run.recommend(run.users[:3], 5)]
        assert here == pytest.approx(there, rel=1e-3, abs=1e-4), name


def test_auto_is_the_gpu_if_there_is_one(monkeypatch):
    write_log('log.csv')
    monkeypatch.setattr(torch.cuda, 'is_available', lambda: False)
    run = train(device='auto')
    assert gcl.Run.load(run.path, device='auto').model.device.type == 'cpu'
    monkeypatch.setattr(torch.cuda, 'is_available', lambda: True)
    assert devices.chosen('auto') == 'cuda'


@pytest.mark.parametrize('has_gpu', [False, True])
def test_a_run_on_the_cpu_tells_of_an_idle_gpu(monkeypatch, capsys, has_gpu):
    write_log('log.csv')
    monkeypatch.setattr(torch.cuda, 'is_available', lambda: has_gpu)
    gcl.train('Popularity', 'log.csv')
    assert ('GPU stands idle' in capsys.readouterr().err) == has_gpu
