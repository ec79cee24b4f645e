"""Builds the peers that are extension modules written by hand."""

import importlib.util
import os
import shlex
import subprocess
import sysconfig
from pathlib import Path
from types import ModuleType

import numpy as np
import pybind11

FLAGS = ["-std=c++17", "-O3", "-march=native", "-DNDEBUG", "-fvisibility=hidden", "-fPIC"]


def build_by_hand(source: Path, scratch: Path) -> ModuleType:
    library = scratch / f"{source.stem}.so"
    includes = [
        f"-I{folder}"
        for folder in (pybind11.get_include(), np.get_include(), sysconfig.get_path("include"))
    ]
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    subprocess.run([*compiler, *FLAGS, *includes, "-shared", source, "-o", library], check=True)
    spec = importlib.util.spec_from_file_location(library.stem, library)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
