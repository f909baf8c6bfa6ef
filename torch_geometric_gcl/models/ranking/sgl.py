from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor
from torch.nn import Module
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import transforms as T
from torch_geometric_gcl._utils import check
from torch_geometric_gcl.models.ranking.light_gcn import LightGCN
from torch_geometric_gcl.nn import InfoNCELoss, View
from torch_geometric_gcl.nn.contrast import as_contrast


class SGL(LightGCN):
    r"""The model from `"Self-supervised Graph Learning for Recommendation"
    <https://arxiv.org/abs/2010.10783>`_: :class:`LightGCN`, whose readouts
    :math:`\mathbf{H}'` and :math:`\mathbf{H}''` on two augmented graphs are
    contrasted. :meth:`on_epoch_start` draws the two, and each is normalised
    with its own degrees.

    To the terms of :class:`LightGCN`, on the intact graph, it adds
    :obj:`contrast`: the mean over the batch's users plus that over its
    positives.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        embedding_dim (int, optional): The width. (default: :obj:`64`)
        num_layers (int, optional): :math:`L`. (default: :obj:`3`)
        augmentation (str or callable or View, optional): Any graph transform, or a
            :class:`~torch_geometric_gcl.nn.View`. The paper's are node dropout
            (:obj:`"ND"`), edge dropout (:obj:`"ED"`), edge dropout for each layer
            (:obj:`"RW"`), and none (:obj:`"WA"`). (default: :obj:`"ED"`)
        drop_rate (float, optional): The share of nodes or edges that those drop.
            (default: :obj:`0.1`)
        contrast_keys (str, optional): :obj:`"all"` nodes of the anchor's type,
            or the cheaper distinct anchors of the :obj:`"batch"`.
            (default: :obj:`"all"`)
        temperature (float, optional): The temperature of the contrast.
            (default: :obj:`0.2`)
        contrast_weight (float, optional): The weight of the contrast.
            (default: :obj:`0.1`)
        l2_weight (float, optional): The weight of the penalty.
            (default: :obj:`1e-4`)
        encoder (torch.nn.Module, optional): An
            :class:`~torch_geometric_gcl.nn.Encoder`, or a PyG layer to stack.
            (default: :class:`~torch_geometric_gcl.nn.LightEncoder`)
        ranking_loss (callable, optional): A loss whose term, :obj:`ranking`, takes
            the place of :obj:`bpr`. (default: :obj:`None`)
        contrast (callable, optional): A loss that compares two views, or a whole
            :class:`~torch_geometric_gcl.nn.Contrast`. (default:
            :class:`~torch_geometric_gcl.nn.InfoNCELoss` at :obj:`temperature`)
        max_anchors (int, optional): Bounds the contrast of a large batch; see
            :class:`~torch_geometric_gcl.nn.Contrast`. (default: :obj:`None`)
    """

    parallel = ('columns', 'samples')

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        embedding_dim: int = 64,
        num_layers: int = 3,
        augmentation: str | Callable | View = 'ED',
        drop_rate: float = 0.1,
        contrast_keys: str = 'all',
        temperature: float = 0.2,
        contrast_weight: float = 0.1,
        l2_weight: float = 1e-4,
        encoder: Module | None = None,
        ranking_loss: Callable | None = None,
        contrast: Callable | None = None,
        max_anchors: int | None = None,
    ) -> None:
        super().__init__(
            data,
            edge_type=edge_type,
            embedding_dim=embedding_dim,
            num_layers=num_layers,
            l2_weight=l2_weight,
            encoder=encoder,
            ranking_loss=ranking_loss,
        )
        self._refuse_unused(locals())
        self.augmentation, self.drop_rate = (
            augmentation,
            check.rate('drop_rate', drop_rate),
        )
        self.contrast_weight = check.non_negative('contrast_weight', contrast_weight)
        loss = contrast or InfoNCELoss(temperature)
        self.contrast = as_contrast(
            loss, contrast_keys, count_repeats=True, max_anchors=max_anchors
        )
        view = self._view(augmentation)
        self.encoder.check(view)
        self.views = view.for_nodes('pairs'), view.for_nodes(self.contrast.key_nodes)

    def _view(self, augmentation: str | Callable | View) -> View:
        if not isinstance(augmentation, str):
            return (
                augmentation if isinstance(augmentation, View) else View(augmentation)
            )
        named = {
            'ND': T.NodeDropout(self.drop_rate, exact=True),
            'ED': T.EdgeDropout(self.drop_rate, exact=True),
            'RW': T.LayerwiseEdgeDropout(
                self.num_layers or 1, self.drop_rate, exact=True
            ),
            'WA': None,
        }
        return View(
            named[check.choice('augmentation', augmentation, named)], strict=False
        )

    @classmethod
    def unused_settings(cls, settings: Mapping[str, Any]) -> dict[str, str]:
        is_named = isinstance(settings.get('augmentation', ''), str)
        unused = super().unused_settings(settings)
        return unused if is_named else unused | {'drop_rate': 'augmentation'}

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        z, first, second = self.encoder(self.embedding, batch, View(), *self.views)
        return {
            **self.rank(z.mean()),
            'l2': self.l2_weight * self.l2(*z[0]),
            'contrast': self.contrast_weight
            * self.contrast(first.mean(), second.mean()),
        }
