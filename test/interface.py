"""The public interface as a table. `python test/interface.py` records additions."""

import inspect
import json
from importlib import import_module
from pathlib import Path

from typer.main import get_command

import torch_geometric_gcl as gcl
from torch_geometric_gcl.cli import app
from torch_geometric_gcl.pipeline.settings import defaults

RECORD = Path(__file__).with_name('interface.json')


def arguments(function):
    """Each one as it is written; those that can go by position, with it."""
    return [
        f'{place}: ' * (p.kind is p.POSITIONAL_OR_KEYWORD)
        + str(p.replace(annotation=p.empty)).split(' at 0x')[0]
        for place, p in enumerate(inspect.signature(function).parameters.values())
    ]


def describe(name, value):
    yield name, arguments(value) if callable(value) else []
    if inspect.ismodule(value):
        for member in value.__all__:
            yield from describe(f'{name}.{member}', getattr(value, member))
    elif inspect.isclass(value):
        ours = [cls for cls in value.__mro__ if cls.__module__.startswith(gcl.__name__)]
        members = {
            m for cls in ours for m in (*vars(cls), *inspect.get_annotations(cls))
        }
        members -= {'collect', 'propagate'}  # PyG adds these to a layer's class.
        members = sorted(member for member in members if not member.startswith('_'))
        yield f'{name} has', members
        for member in members:  # Inherited ones too, so a method may move to a base.
            method = getattr(value, member, None)
            if inspect.isroutine(method) and not inspect.ismethoddescriptor(method):
                yield f'{name}.{member}', arguments(method)


def interface():
    table = dict(describe('gcl', gcl))
    table |= describe('gcl.testing', import_module('torch_geometric_gcl.testing'))
    table['datasets'] = list(gcl.datasets.DATASETS)
    for name, cls in gcl.models.ZOO.items():
        table[f'settings of {name}'] = sorted(defaults(cls))
    for name, command in get_command(app).commands.items():
        table[f'torch-gcl {name}'] = [
            f'{flag}={"required" if p.required else p.default}'
            for p in command.params
            for flag in p.opts
        ]
    return table


def breaks(old, new):
    """What a program written against `old` would miss, or newly have to pass."""
    found = [name for name in old if name not in new]
    for name in old.keys() & new.keys():
        found += [f'{name}: {x}' for x in old[name] if x not in new[name]]
        if name.startswith(('gcl', 'torch-gcl')) and not name.endswith(' has'):
            added = (x for x in new[name] if x not in old[name] and x[0] != '*')
            found += [f'{name}: {x}' for x in added if '=' not in x or '=required' in x]
    return found


if __name__ == '__main__':
    now = interface()
    if RECORD.exists() and (found := breaks(json.loads(RECORD.read_text()), now)):
        raise SystemExit('\n'.join(['These would break programs:', *found]))
    lines = (f'{json.dumps(name)}: {json.dumps(now[name])}' for name in sorted(now))
    RECORD.write_text('{\n' + ',\n'.join(lines) + '\n}\n')
