"""Auto's run: a search on validation, and then an ordinary run of the winner."""

import shutil
import sys

from torch_geometric_gcl._utils.devices import idle_gpu
from torch_geometric_gcl.pipeline.answering.run import Run
from torch_geometric_gcl.pipeline.auto import Auto
from torch_geometric_gcl.pipeline.making.carrying_out import (
    Options,
    carry_out,
    inner_plan,
    save_scores,
)
from torch_geometric_gcl.pipeline.making.limits import check_sizes
from torch_geometric_gcl.pipeline.making.members import given_to
from torch_geometric_gcl.pipeline.making.plan import Plan
from torch_geometric_gcl.pipeline.making.refit import trained_on
from torch_geometric_gcl.pipeline.making.search import search
from torch_geometric_gcl.pipeline.making.trials import Trials
from torch_geometric_gcl.pipeline.settings import call
from torch_geometric_gcl.training import Trainer


def run_auto(plan: Plan, options: Options, started: float) -> Run:
    split, folder, refit = plan.split, plan.folder, plan.whole is not None
    if split.valid is None:
        raise ValueError("Auto chooses on validation: raise 'valid_ratio'")
    task = call(Auto.task, plan.settings, split)
    call(Trainer, plan.settings)
    check_sizes(plan.settings, split, options.device)
    plan.lines += idle_gpu(options.device)
    if plan.has_own_test and split.test is not None:
        wider = trained_on(split, 'test', plan.settings)
        if wider.num_edges > split.train[task.edge_type].num_edges:
            split = split._replace(train=wider, valid=None)
    is_wider = split.valid is None
    parts = ['test'] if is_wider else ['valid', 'test']
    trials = Trials(
        plan, options.device, started, is_wider + refit, parts, options.progress
    )
    if options.progress:
        print(*plan.lines, *task.describe(), sep='\n', file=sys.stderr)
    plan.write()
    if not folder.winner.manifest.exists():  # Once it is begun, the choice stands.
        search(trials)

    best = trials.best()
    assert best is not None
    cls, given = given_to({'model': best['model']} | trials.chosen(best), plan.given)
    fitted = None if is_wider else folder.trial(best['number'])
    run = carry_out(
        cls,
        lambda: inner_plan(plan, cls, split, given, folder.winner, refit),
        {},
        options._replace(fitted=fitted, finds_cheap=False),
    )
    save_scores(run, folder)
    shutil.rmtree(folder.trial(1).parent, ignore_errors=True)
    run.path = folder.path
    return run
