"""Speed, memory and accuracy. Run as `python -m benchmark.NAME` from the root."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# After `pip install .`, the clone has no compiled core, and must not hide the package
# that has one. That holds for the programs that a benchmark starts, too.
if not any(ROOT.glob('torch_geometric_gcl/ops/backends/_core_*')):
    sys.path.sort(key=lambda folder: Path(folder).resolve() == ROOT)
    os.environ['PYTHONSAFEPATH'] = '1'
