import oracles
import pytest
import torch
import torch.nn.functional as F
from formulas import ITEMS, USERS, Case
from helpers import assert_near, dense, planted

from torch_geometric_gcl import models
from torch_geometric_gcl.nn.dropout import dropout


class Formulas:
    """KGCL, triple by triple. It draws its random numbers in the model's order."""

    def __init__(self, case, model, weights):
        self.case, self.model, self.weights = case, model, weights
        self.triples = torch.cat([model.triple_index, model.triple_type[None]])
        self.entities = weights['embedding'][USERS:]
        self.relation = weights['attention.relation']

    def half(self):
        return self.triples[:, torch.rand(self.triples.size(1)) < 0.5]

    def items(self, triples, p):
        (tail, head, kind), x = triples, self.entities
        matrix, bias = (
            self.weights[f'attention.linear.{n}'] for n in ('weight', 'bias')
        )
        is_own = (head == torch.arange(len(x))[:, None]).double()
        for _ in range(2):
            mapped = torch.cat([x[head], x[tail]], dim=1) @ matrix.T + bias
            odds = F.leaky_relu((self.relation[kind] * mapped).sum(1), 0.2).exp()
            share = odds / (is_own @ odds)[head]
            x = x + is_own @ (share[:, None] * x[tail])
            x = F.normalize(x * dropout(torch.ones(x.shape), p))
        return x[self.model.item_node]

    def readout(self, triples, adj, p):
        x = torch.cat([self.weights['embedding'][:USERS], self.items(triples, p)])
        return sum(oracles.layers([adj] * 2, x))

    def views(self):
        halves, pairs = [self.half(), self.half()], self.case.pairs
        s = F.cosine_similarity(*(self.items(x, 0) for x in halves)).detach().exp()
        w = ((s - s.min()) / (s.max() - s.min())).clamp(min=0.3)
        odds = (0.7 * w / w.mean()).clamp(max=0.95)[pairs[1]]
        for half in halves:
            kept = dense(pairs, torch.rand(len(odds)) < odds, (USERS, ITEMS))
            yield half, oracles.symmetric(oracles.normalized(kept))

    def terms(self, p):
        case, views = self.case, [*self.views()]
        thinned = case.dropped(0.5)
        h = self.readout(self.half(), thinned, p)
        first, second = (self.readout(*view, p) for view in views)
        count, x = self.triples.size(1), self.entities
        tail, head, kind = self.triples[:, torch.randint(count, (count,))]
        near, far = (
            (x[head] + self.relation[kind] - x[end]).square().sum(1)
            for end in (tail, torch.randint(len(x), (count,)))
        )
        return {
            'bpr': case.bpr(h),
            'l2': 0.3 * case.squared(h),
            'contrast': 0.1 * sum(case.by_type(first, second, 0.2)),
            'translation': 0.1 * (1 + (near - far).exp()).log().mean(),
        }


@pytest.mark.parametrize('p', [0.0, 0.2])
def test_kgcl(p):
    case = Case()
    data = planted(models.KGCL.task, case.data)
    model = models.KGCL(data, embedding_dim=6, dropout=p, l2_weight=0.3)
    case.check(model, lambda weights: Formulas(case, model, weights).terms(p))
    weights = {name: x.detach().double() for name, x in model.named_parameters()}
    formulas = Formulas(case, model, weights)
    case.check_ranking(model, formulas.readout(formulas.triples, case.adj, 0))


def test_mcclk_learns_a_triplet_as_two_labelled_rows():
    case = Case()
    data = planted(models.KGCL.task, case.data)
    model = models.RankingMCCLK(data, embedding_dim=6, hide_batch=False)
    user, item = (side.double() for side in model())
    score = F.pad(user @ item.T, (USERS, 0))
    chances = torch.cat([score[case.u, case.i], -score[case.u, case.j]]).sigmoid()
    assert_near(model.loss(case.batch)['bce'], -chances.log().mean())
