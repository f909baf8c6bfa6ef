"""The folder of a study, and Optuna's journal in it."""

import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.storage.folder import RunFolder
from torch_geometric_gcl.storage.lock import locked

JOURNAL, BEST = 'study.log', 'best.json'
WARM_UP = 10  # Epochs before any pruning: contrastive models dip at first.


@contextmanager
def locked_study(path: Path, resume: bool) -> Iterator[None]:
    """The folder is free again if a new study fails in its first trial."""

    def refuse_if_taken() -> None:
        if RunFolder(path).files() and not (resume and (path / JOURNAL).exists()):
            raise FileExistsError(
                f"'{path}' already exists: resume its study (--resume), or choose "
                'another folder (--out)'
            )

    refuse_if_taken()
    with locked(path):
        refuse_if_taken()
        is_new = not (path / JOURNAL).exists()
        try:
            yield
        except Exception as error:
            is_disk = isinstance(error, OSError)  # Its first trial may have ended.
            if is_new and not is_disk and not (path / BEST).exists():
                (path / JOURNAL).unlink(missing_ok=True)
            raise


def open_study(optuna: Any, path: Path, maximize: bool, identity: dict) -> Any:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    file = path / JOURNAL
    _drop_cut_line(file)
    # The folder's lock serves instead of Optuna's, which would outlast a kill.
    journal = optuna.storages.journal.JournalFileBackend(str(file), threading.Lock())
    try:
        storage = optuna.storages.JournalStorage(journal)
    except (ValueError, LookupError, AssertionError) as error:
        raise InputError(f"'{file}' is damaged: {error}") from None
    study = optuna.create_study(
        study_name='tune',
        storage=storage,
        direction='maximize' if maximize else 'minimize',
        pruner=optuna.pruners.MedianPruner(n_warmup_steps=WARM_UP),
        load_if_exists=True,
    )
    for key, value in identity.items():
        old, same = study.user_attrs.get(key, value), value
        if key == 'settings':  # Keywords may have been added since it was saved.
            same = {name: value.get(name) for name in old}
        if old != same:
            raise InputError(f"Cannot resume '{path}': its {key} differed")
        study.set_user_attr(key, value)
    return study


def _drop_cut_line(file: Path) -> None:
    """The journal is JSON lines, and a full disk leaves half of the last one."""
    content = file.read_bytes() if file.exists() else b''
    whole = content.rfind(b'\n') + 1
    if whole < len(content):
        warnings.warn(
            f"The last line of '{file}' was cut short, and is dropped. The study goes "
            'on from its finished trials',
            stacklevel=4,
        )
        os.truncate(file, whole)
