"""Prints the runtime's conversion kernel as PTX in a C++ string. `make ptx` stores it."""

import re
import subprocess
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "customop"


def generate():
    flags = [
        "-ptx",
        "-std=c++17",
        "-arch=sm_75",
        "-DCUSTOMOP_HOST_SIDE",
        f"-I{PACKAGE / 'include'}",
    ]
    source = PACKAGE / "runtime/gpu_convert.cu"
    ptx = subprocess.check_output(["nvcc", *flags, source, "-o", "/dev/stdout"], text=True)
    release = re.search(r"V[\d.]+", ptx)[0]
    # The kernel uses nothing recent, so it can say that any CUDA 12 driver and GPU will do.
    ptx = re.sub(r"\.version .*\n\.target .*", ".version 8.0\n.target sm_52", ptx)
    lines = (" ".join(line.partition("//")[0].split()) for line in ptx.splitlines())
    body = "\n".join(filter(None, lines))
    return f'// Made by `make ptx` with nvcc {release}.\n// clang-format off\nR"(\n{body}\n)"\n'


if __name__ == "__main__":
    print(generate(), end="")
