"""Builds the C++ core: one source, one shared library per instruction set.

The libraries include no torch or Python header and are loaded with ctypes.
They are optional: without a compiler the package installs all the same.
"""

import platform
import sys
import sysconfig
from glob import glob

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCES = 'torch_geometric_gcl/ops/csrc'
OPENMP = ['-fopenmp'] if sys.platform == 'linux' else []
FLAGS = ['-std=c++17', '-O3', '-g0', '-ffp-contract=fast', '-fno-math-errno']
# Free-threaded Python has no stable ABI, and refuses a wheel that claims it.
IS_STABLE = not sysconfig.get_config_var('Py_GIL_DISABLED')

INSTRUCTION_SETS = {'portable': []}
if platform.machine() == 'x86_64':
    INSTRUCTION_SETS['avx2'] = ['-DGCL_LANES=8', '-mavx2', '-mfma']
    INSTRUCTION_SETS['avx512'] = [
        '-DGCL_LANES=16',
        '-mavx512bw',
        '-mavx512vnni',
        '-mfma',
    ]


class SerialBuild(build_ext):
    def build_extensions(self):
        self.parallel = None  # The libraries share their object files' paths.
        super().build_extensions()


setup(
    ext_modules=[
        Extension(
            f'torch_geometric_gcl.ops.backends._core_{name}',
            sources=sorted(glob(f'{SOURCES}/*.cpp')),
            depends=sorted(glob(f'{SOURCES}/*.h')),
            extra_compile_args=[*FLAGS, '-fvisibility=hidden', *OPENMP, *flags],
            extra_link_args=OPENMP,
            py_limited_api=IS_STABLE,
            optional=True,
        )
        for name, flags in INSTRUCTION_SETS.items()
    ],
    cmdclass={'build_ext': SerialBuild},
    options={'bdist_wheel': {'py_limited_api': 'cp311'}} if IS_STABLE else {},
)
