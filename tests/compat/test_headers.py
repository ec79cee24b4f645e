import re
import subprocess
from pathlib import Path

import pytest

import customop

SOURCES = Path(__file__).parent / "sources"
INCLUDE = Path(customop.__file__).parent / "include"
PATHS = """include/experimental/ext_all.h include/paddle/extension.h common/exception.h
    phi/common/data_type.h phi/common/place.h phi/core/enforce.h phi/core/kernel_registry.h"""


def test_each_of_paddles_include_paths_brings_all_of_the_names():
    for path in PATHS.split():
        command = ["c++", "-std=c++17", "-MM", f"-I{INCLUDE}", "-xc++", INCLUDE / "paddle" / path]
        assert "include/paddle/extension.h" in subprocess.check_output(command, text=True)


def test_the_gpu_helpers_ask_the_cuda_runtime_once_and_report_its_errors(library):
    plan = subprocess.getoutput("nvcc --dryrun -E -x cu /dev/null")
    includes = re.findall(r'"(-I[^"]+)"', plan)
    ask = library(SOURCES / "gpu_names.cc", ["-O0", "-DPADDLE_WITH_CUDA", *includes]).ask
    assert ask(1, 0) is ask(-1, 0) is None
    with pytest.raises(IndexError, match="no GPU 2; 2 are visible"):
        ask(2, 0)
    with pytest.raises(customop.KernelError, match=r"invalid argument \(cudaErrorInvalidValue\)"):
        ask(1, 1)
    with pytest.raises(customop.KernelError, match=r"with status 13 \[.*gpu_names.cc:\d+\]"):
        ask(1, 13)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["names.cc", "kernel_math.cc"])
@pytest.mark.parametrize("compiler", ["g++", "clang++", "nvcc"])
def test_every_compiler_takes_the_names_without_a_warning_about_our_headers(source, compiler):
    flags = ["-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-fsyntax-only"]
    if compiler == "nvcc":
        flags = [
            "-x",
            "cu",
            "-DPADDLE_WITH_CUDA",
            "--expt-relaxed-constexpr",
            "-c",
            "-o",
            "/dev/null",
        ]
    command = [compiler, "-std=c++17", f"-I{INCLUDE}", *flags, SOURCES / source]
    result = subprocess.run(command, text=True, capture_output=True)
    assert result.returncode == 0, result.stderr
    warnings = [line for line in result.stderr.splitlines() if ": warning" in line]
    assert not [line for line in warnings if line.startswith(str(INCLUDE))]
