"""The settings of a blend's members, which a flat table cannot hold."""

from collections.abc import Mapping

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.models import ZOO, Blend, Model
from torch_geometric_gcl.pipeline.settings import Settings, defaults, keywords
from torch_geometric_gcl.tasks import RankingTask


def nested(cls: type[Model], given: Settings) -> Settings:
    """With `members` as settings by label, each with its `model`. A key such as
    'XSimGCL.noise' moves there."""
    dotted = [key for key in given if '.' in key]
    if not issubclass(cls, Blend) or not (dotted or 'members' in given):
        return given
    listed = given.get('members', keywords(cls)['members'])
    if not isinstance(listed, list | tuple | Mapping) or not all(
        isinstance(m, str) for m in listed
    ):
        raise TypeError(f"'members' must list names from the zoo (got {listed!r})")
    members = {}
    for label in listed:
        own = dict(listed[label]) if isinstance(listed, Mapping) else {}
        model = check.lookup('model', str(own.get('model', label)), ZOO)
        if model.task is not RankingTask or model is Blend:
            raise ValueError(
                f'{model.__name__} cannot be a member: it is no plain ranking model'
            )
        if (label := label if 'model' in own else model.__name__) in members:
            raise ValueError(
                f"'{label}' is listed twice: give each a label and a 'model'"
            )
        members[label] = own | {'model': model.__name__}
    for key in dotted:
        label, _, name = key.rpartition('.')
        check.lookup('member', label, members)[name] = given[key]
    return {k: v for k, v in given.items() if k not in dotted} | {'members': members}


def given_to(member: Settings, shared: Settings) -> tuple[type[Model], Settings]:
    """A member takes those of the blend's settings that it knows."""
    cls = ZOO[member['model']]
    given = {k: v for k, v in shared.items() if k in defaults(cls)} | member
    return cls, {k: v for k, v in given.items() if k != 'model'}
