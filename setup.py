"""Compiles the native runtime. Everything else about the package is in pyproject.toml."""

from glob import glob
from pathlib import Path

import numpy
from pybind11.setup_helpers import ParallelCompile, Pybind11Extension
from setuptools import setup

files = sorted(glob("customop/runtime/*.cc"))
module = Path("customop/runtime/module.cc").read_text()
included = [file for file in files if f'#include "{Path(file).name}"' in module]
headers = sorted(glob("customop/runtime/*.h") + glob("customop/include/customop/*.h"))

runtime = Pybind11Extension(
    "customop.runtime.native",
    sources=[file for file in files if file not in included],
    depends=headers + included,
    include_dirs=["customop/include", numpy.get_include()],
    define_macros=[("CUSTOMOP_HOST_SIDE", None)],
    cxx_std=17,
    extra_compile_args=["-O3", "-g0", "-fno-plt", "-flto"],
    extra_link_args=["-flto=auto"],
    libraries=["dl"],
)

with ParallelCompile("MAX_JOBS"):
    setup(ext_modules=[runtime])
