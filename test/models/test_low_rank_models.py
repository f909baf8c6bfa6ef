import oracles
import pytest
import torch
import torch.nn.functional as F
from formulas import Case, mean, next_seed, truncated

from torch_geometric_gcl.models import MFCCL, LightGCL

OPTIONS = {'embedding_dim': 6, 'rank': 3, 'contrast_weight': 0.7, 'l2_weight': 0.2}


@pytest.mark.parametrize(('p', 'keys', 'tau'), [(0, 'all', 0.5), (0.3, 'batch', 0.2)])
def test_light_gcl(p, keys, tau):
    case = Case()
    model = LightGCL(
        case.data, drop_rate=p, contrast_keys=keys, temperature=tau, **OPTIONS
    )
    low_rank = truncated(oracles.normalized(case.matrix), 3)

    def oracle(weights):
        e = weights['embedding']
        layers = oracles.layers([case.dropped(p) for _ in range(2)], e)
        h, g = sum(layers), e + low_rank @ layers[0] + low_rank @ layers[1]
        logits, contrast = g @ h.T / tau, 0
        assert logits.diagonal().min() < 5 < logits.diagonal().max()  # Some are cut.
        for rows, nodes in (
            (case.u, case.users),
            (torch.cat([case.i, case.j]), case.items),
        ):
            others = logits[rows][:, nodes if keys == 'all' else rows.unique()]
            own = logits[rows, rows].clamp(-5, 5)
            contrast += ((1e-8 + others.exp().sum(1)).log() - own).mean()
        return {
            'bpr': case.bpr(h),
            'contrast': 0.7 * contrast,
            'l2': 0.2 * e.square().sum(),
        }

    case.check(model, oracle)
    case.check_ranking(
        model, sum(oracles.layers([case.adj] * 2, model.embedding.double()))
    )


@pytest.mark.parametrize(
    ('ablation', 'readout'),
    [(None, 'mean'), (None, 'noise'), ('c', 'mean'), ('d', 'mean'), ('n', 'mean')],
)
@pytest.mark.parametrize(('layer_sum', 'ratio'), [('states', 1.0), ('messages', 0.3)])
def test_mfccl(ablation, readout, layer_sum, ratio):
    case = Case()
    own = {'layer_sum': layer_sum, 'low_rank_ratio': ratio, 'negative_slope': 0.4}
    model = MFCCL(case.data, ablation=ablation, readout=readout, **own, **OPTIONS)
    summed = ('states', 'messages').index(layer_sum)
    low_rank, items = truncated(case.matrix, 3), torch.cat([case.i, case.j]).unique()

    def stream(e, p=0, noise=0):
        """E^0, E^1, E^2 and Z^1, Z^2."""
        states, messages = [e], []
        for _ in range(2):
            z = F.leaky_relu(case.dropped(p) @ states[-1], 0.4)
            if noise:
                z = z + noise * z.sign() * oracles.noise_direction(
                    next_seed(), 0, *z.shape
                )
            messages.append(z)
            states.append(states[-1] + z)
        return states, messages

    def nce(x, y):
        return sum(
            oracles.nce(x, y, n, n, 0.5).mean() for n in (case.u.unique(), items)
        )

    def oracle(weights):
        e, streams = weights['embedding'], []
        if ablation != 'd':
            streams.append(stream(e, p=0.25))
        if ablation != 'n':
            streams.append(stream(e, noise=0.1))
        average = [mean([states[n] for states, _ in streams]) for n in range(3)]
        sums = [sum(layers[summed]) for layers in streams]
        g = [F.leaky_relu(low_rank @ average[n], 0.4) for n in range(2)]
        terms = {
            'bpr': case.bpr(mean(sums) if readout == 'mean' else sums[1]),
            'contrast': 0.7
            * ratio
            * sum(nce(z[n], g[n]) for _, z in streams for n in range(2)),
            'l2': 0.2 * e.square().sum(),
        }
        if ablation is None:
            (_, d), (_, n) = streams
            parallel = nce(d[0] + n[0], d[1] + n[1])
            terms['fusion'] = 0.7 * (parallel + nce(d[0] + n[1], d[1] + n[0]))
        return terms

    case.check(model, oracle)
    case.check_ranking(model, sum(stream(model.embedding.double())[summed]))
