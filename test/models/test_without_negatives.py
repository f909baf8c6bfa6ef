import oracles
import pytest
import torch
import torch.nn.functional as F
from formulas import Case, mean
from helpers import assert_near

from torch_geometric_gcl.models import DirectAU, RecDCL


@pytest.mark.parametrize(('depth', 'batch_size'), [(0, 4), (2, 64)])
def test_direct_au(depth, batch_size):
    case = Case(batch_size)
    model = DirectAU(
        case.data, embedding_dim=6, num_layers=depth, uniformity_weight=0.7
    )

    def uniformity(x):
        a, b = torch.triu_indices(len(x), len(x), 1)
        return (-2 * (x[a] - x[b]).square().sum(1)).exp().mean().log()

    def oracle(weights):
        h = F.normalize(mean(oracles.layers([case.adj] * depth, weights['embedding'])))
        return {
            'alignment': (h[case.u] - h[case.i]).square().sum(1).mean(),
            'uniformity': 0.7 * (uniformity(h[case.u]) + uniformity(h[case.i])) / 2,
        }

    case.check(model, oracle)


@pytest.mark.parametrize('use_projector', [True, False])
def test_rec_dcl(use_projector):
    case = Case()
    weights = {'redundancy_weight': 0.3, 'uniformity_weight': 0.6, 'contrast_weight': 2}
    model = RecDCL(
        case.data,
        embedding_dim=6,
        momentum=0.25,
        use_projector=use_projector,
        **weights,
    )
    old = model.history.double()

    def oracle(w):
        def project(x):
            if not use_projector:
                return 6**0.5 * x
            for n in (0, 3, 6):
                x = x @ w[f'projector.{n}.weight'].T
                x = (x - x.mean(0)) / (x.var(0, correction=0) + 1e-5).sqrt()
                if n < 6:
                    x = (
                        x * w[f'projector.{n + 1}.weight']
                        + w[f'projector.{n + 1}.bias']
                    ).relu()
            return x

        e = mean(oracles.layers([case.adj] * 2, w['embedding']))
        z = [project(F.normalize(e[rows])) for rows in (case.u, case.i)]
        c, eye = z[0].T @ z[1] / len(case.u), torch.eye(6, dtype=torch.bool)
        target = F.normalize(0.25 * old + 0.75 * e.detach())
        p = F.normalize(e @ w['predictor.weight'].T + w['predictor.bias'])
        cosine = p @ target.T
        return {
            'cross': ((1 - c[eye]).square().sum() + 0.3 * c[~eye].square().sum()) / 6,
            'uniformity': 0.3 * sum(((x.T @ x + 1e-7) ** 4).mean().log() for x in z),
            'contrast': -cosine[case.u, case.i].mean() - cosine[case.i, case.u].mean(),
        }

    case.check(model, oracle, tolerance=2e-4)
    rows = torch.cat([case.u, case.i])
    old[rows] = torch.cat(model())[rows].detach().double()
    assert_near(model.history, old)
