import pytest
from helpers import pair_set, small_demo, train, write_log

import torch_geometric_gcl as gcl
from torch_geometric_gcl.data.relations import checked_pairs

pytestmark = pytest.mark.usefixtures('short_blends')


@pytest.mark.filterwarnings('ignore:.*no training loop')
@pytest.mark.parametrize(
    'model',
    [
        'XSimGCL',
        'EASE',
        'Blend',
        'SASRec',
        'ContentBPR',
        'MIDGN',
        'RGCL',
        'MCCLK',
        'Auto',
    ],
)
def test_the_served_model_has_learned_all_rows(model):
    data = small_demo('EASE' if model == 'Auto' else model)
    plain, run = train(model, data), train(model, data, refit=True, out='run')
    pairs = pair_set(checked_pairs(data, run.task.edge_type)[0])
    assert pair_set(plain.model.edge_index) < pairs
    for served in (run, gcl.Run.load('run')):
        assert pair_set(served.model.edge_index) == pairs
        assert served.metrics == served.evaluate() == plain.metrics
        assert served.before_refit.model.edge_index.equal(plain.model.edge_index)
        assert served.recommend(run.users[0]) == run.recommend(run.users[0])
    assert len(run.history.epochs) == plain.history.best_epoch
    assert plain.before_refit is None


def test_histories_keep_their_order():
    data = small_demo('SASRec')
    run, whole = train('SASRec', data, refit=True), gcl.models.SASRec(data)
    assert run.model.edge_index.equal(whole.edge_index)


def test_it_follows_a_resumed_run_and_says_so(cli):
    write_log('log.csv')
    line = 'train XSimGCL --data log.csv --valid-ratio 0 --out run'
    assert 'from before the refit' in cli(f'{line} --epochs 1 --refit')
    cli(f'{line} --epochs 2 --resume')
    unbroken = train(valid_ratio=0, refit=True)
    assert gcl.Run.load('run').model.embedding.equal(unbroken.model.embedding)
    assert 'from before the refit' in gcl.report('run').read_text()
    warm = train(warm_start='run', learning_rate=1e-12, test_ratio=0)
    assert warm.model.embedding.allclose(unbroken.model.embedding)


def test_a_killed_refit_serves_the_scored_model_with_a_warning():
    def kill(record):
        if not record['valid']:
            raise KeyboardInterrupt

    write_log('log.csv')
    with pytest.raises(KeyboardInterrupt):
        train(refit=True, out='run', callbacks=[kill])
    with pytest.warns(UserWarning, match='refit.* is not finished'):
        assert gcl.Run.load('run').before_refit is None
    assert train(out='run', resume=True, refit=None).model.edge_index.size(1) == 240
