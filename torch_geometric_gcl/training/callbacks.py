from pathlib import Path
from typing import Any

from torch_geometric_gcl._utils import check


class TensorBoard:
    r"""A callback for :meth:`Trainer.fit` that logs each epoch's loss terms and
    validation metrics. Those of a run's later fits start with :obj:`test/` or
    :obj:`refit/`. It needs the :obj:`[tensorboard]` extra.

    Args:
        log_dir (str or Path): The folder of the event files.
    """

    def __init__(self, log_dir: str | Path) -> None:
        self.log_dir = log_dir
        self._module = check.extra('torch.utils.tensorboard', 'tensorboard')

    def __call__(self, record: dict[str, Any]) -> None:
        stage = f'{record["fit"]}/' if record.get('fit') else ''
        with self._module.SummaryWriter(str(self.log_dir)) as writer:
            for group in ('loss', 'valid'):
                for name, value in record[group].items():
                    writer.add_scalar(f'{stage}{group}/{name}', value, record['epoch'])
