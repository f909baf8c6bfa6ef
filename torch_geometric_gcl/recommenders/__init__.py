"""One interface to fit, rank and export, behind which a model, a blend and a search
look alike."""

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputTypeError
from torch_geometric_gcl.models import ZOO, Model, RankingModel
from torch_geometric_gcl.recommenders.auto.auto import Auto, saved_fit
from torch_geometric_gcl.recommenders.base import Fit, FitContext, Recommender
from torch_geometric_gcl.recommenders.blend.blend import adapter_of
from torch_geometric_gcl.settings.parts import find_code

__all__ = ['Fit', 'FitContext', 'Recommender', 'recommender_of', 'saved_fit']


def recommender_of(model: str | type[Model]) -> Recommender:
    """Returns a recommender without settings. 'module:Class' imports code, so this is
    for what the user has typed, and never for what a file says."""
    cls: object = model
    if isinstance(model, str):
        known = {'Auto': Auto, **ZOO}
        cls = find_code(model) if ':' in model else check.lookup('model', model, known)
    if cls is Auto:
        return Auto(RankingModel)
    if not (isinstance(cls, type) and issubclass(cls, RankingModel)):
        raise InputTypeError(
            f"'model' must be a name or a subclass of Model (got {cls!r})"
        )
    return adapter_of(cls)
