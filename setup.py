"""Builds the compiled kernel. Without a C compiler the install goes on, and numpy does its work."""

from Cython.Build import cythonize
from setuptools import Extension, setup

kernel = Extension(
    "logsieve.kernels.compiled_loops",
    ["lib/logsieve/kernels/compiled_loops.pyx"],
    # Fused multiply-add would round sums differently from one processor to another.
    extra_compile_args=["-O3", "-g0", "-ffp-contract=off"],
)
[built] = cythonize([kernel], build_dir="build/cython")
built.optional = True
setup(ext_modules=[built])
