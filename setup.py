"""Compiles the native runtime. Everything else about the package is in pyproject.toml."""

from glob import glob

import numpy
from pybind11.setup_helpers import ParallelCompile, Pybind11Extension
from setuptools import setup

runtime = Pybind11Extension(
    "customop.runtime.native",
    sources=sorted(glob("customop/runtime/*.cc")),
    depends=sorted(glob("customop/runtime/*.h") + glob("customop/include/customop/*.h")),
    include_dirs=["customop/include", numpy.get_include()],
    define_macros=[("CUSTOMOP_HOST_SIDE", None)],
    cxx_std=17,
    extra_compile_args=["-O3", "-g0", "-fno-plt", "-flto"],
    extra_link_args=["-flto=auto"],
    libraries=["dl"],
)

with ParallelCompile("MAX_JOBS"):
    setup(ext_modules=[runtime])
