"""Reading a further relation, or the items' vectors, into the graph of a log."""

import copy
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils.errors import InputError, InputTypeError
from torch_geometric_gcl.data.config import ReadConfig
from torch_geometric_gcl.data.io.database import label_of
from torch_geometric_gcl.data.io.files import suffix_of
from torch_geometric_gcl.data.relation_edges import KnownIds, add_edges
from torch_geometric_gcl.data.relation_tables import read_relation
from torch_geometric_gcl.data.relations import relations, target_edge_type
from torch_geometric_gcl.data.vector_files import add_arrays
from torch_geometric_gcl.serving.schema import Schema

#: RecBole gives all files of a dataset one name, and these tell them apart.
ATOMIC = '.link', '.kg', '.net'


def add_relation(
    data: HeteroData,
    source: Any,
    name: str | None = None,
    *,
    edge_type: EdgeType | str | None = None,
    earlier: HeteroData | None = None,
    **settings: Any,
) -> HeteroData:
    r"""Returns the graph with one more relation, or with vectors for its items, which
    :class:`~torch_geometric_gcl.models.MultiViewGCL` learns from. An id that the graph
    lacks gets a node, and :obj:`data.notes` say what was read.

    A table has two columns of ids, and optionally times and a :obj:`weight`. A column
    holds users or items if its ids match theirs, and otherwise entities, such as brands
    or groups. Where numbers could match by chance, the titles decide, as in
    :obj:`user,friend` or :obj:`item,brand`.

    Row :obj:`n` of a :obj:`.npy` file is the vector of the item with the id :obj:`n`. A
    :obj:`.npz` file may hold several matrices, and the :obj:`ids` of their rows.

    Args:
        data (HeteroData): The graph, before it is split. It is left intact.
        source (str or Path or DataFrame): The file or the table.
        name (str, optional): The relation's name. (default: the file's)
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        earlier (HeteroData, optional): The graph of a log that this one goes on with.
            Its ids count as the log's.
        **settings (optional): The keywords of :class:`ReadConfig` that the log was
            read with.
    """
    key, reading = target_edge_type(data, edge_type), ReadConfig(**settings)
    if isinstance(source, str | os.PathLike):
        if not (source := Path(source)).exists():
            raise FileNotFoundError(f"There is no file '{source}'")
        name = name or _name_of(source)
    elif not hasattr(source, 'columns'):
        raise InputTypeError(
            f'A relation must be a path or a data frame (got {type(source).__name__})'
        )
    name, known = name or 'relation', KnownIds(data, key, earlier)
    if isinstance(source, Path) and source.suffix.lower() in ('.npy', '.npz'):
        out, notes = add_arrays(data, key, source, name, {*known.sets['item'].names})
        out = copy.copy(out)
    else:
        if name in data.node_types:  # PyG could not tell the two apart.
            name += ' links'
        if name in (other[1] for other in relations(data)):
            raise InputError(
                f"Two relations are named '{name}': rename {label_of(source)}"
            )
        schema = Schema.of(data)
        table = read_relation(source, name, known, reading, schema)
        out, notes = add_edges(table, known, name, label_of(source))
        own = {**schema.relations, name: table.log.schema}
        out.log_schema = replace(schema, relations=own).to_dict()
    out.notes = [*getattr(data, 'notes', ()), *notes]
    return out


def by_name(sources: Any) -> list[tuple[str | None, Any]]:
    """Takes one relation, a list of them, or a dictionary by name."""
    if isinstance(sources, Mapping):
        return [*sources.items()]
    listed = sources if isinstance(sources, list | tuple) else [sources]
    return [(None, source) for source in listed if source is not None]


def _name_of(file: Path) -> str:
    stem, suffix = file.name.partition('.')[0], suffix_of(file)
    return f'{stem} {suffix[1:]}' if suffix in ATOMIC else stem
