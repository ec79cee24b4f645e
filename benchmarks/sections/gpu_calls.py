"""Launches on PyTorch's CUDA tensors, against its own pybind11 extension and the card's copy."""

import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ninja
import torch

import customop
from benchmarks.measuring import Row, seconds_per_call

OPS = Path(__file__).parents[1] / "ops"
LAUNCH = OPS / "scale_launch.cu"


def build_extension(folder: Path) -> Any:
    # PyTorch takes the folder above a wrapper script for the toolkit's.
    ask = ["nvcc", "--dryrun", "-E", "-x", "cu", os.devnull]
    plan = subprocess.check_output(ask, stderr=subprocess.STDOUT, text=True)
    os.environ.setdefault("CUDA_HOME", os.path.normpath(re.search(r"TOP=(.*)", plan)[1]))
    os.environ["PATH"] += os.pathsep + ninja.BIN_DIR
    if not torch.cuda.is_available():
        os.environ.setdefault("TORCH_CUDA_ARCH_LIST", "9.0")
    from torch.utils import cpp_extension

    cpp_extension.CUDA_HOME = os.environ["CUDA_HOME"]
    sources = [str(OPS / "scale_gpu_torch.cc"), str(LAUNCH)]
    return cpp_extension.load("scale_gpu_torch", sources, ["-O3"], build_directory=str(folder))


def rows(scratch: Path) -> Iterator[Row]:
    if not torch.version.cuda:
        print("not run: this PyTorch has no CUDA")
        return
    ours = customop.load("scale_gpu", [OPS / "scale_gpu.cc", LAUNCH]).scale
    peer = build_extension(scratch).scale
    if not torch.cuda.is_available():
        print("built, but not run: there is no GPU")
        return
    names = {
        "ours": ours,
        "peer": peer,
        "wait": torch.cuda.synchronize,
        "x": torch.rand(8, device="cuda"),
        "large": torch.rand((1 << 28) + 3, device="cuda"),
    }
    for x in names["x"], names["large"][1:], names["large"]:
        torch.testing.assert_close(ours(x, 0.5), x * 0.5)
    card = torch.cuda.get_device_name()
    times = seconds_per_call("ours(x, 0.5)", "peer(x, 0.5)", names=names)
    yield Row(f"Launch on 8 elements, {card}", *times, "PyTorch's pybind11 extension", 1.0)
    times = seconds_per_call("ours(large, 0.5); wait()", "large.clone(); wait()", names=names)
    yield Row(f"Call on 1 GiB, {card}", *times, "a device-to-device copy", round(1 / 0.9, 2))
