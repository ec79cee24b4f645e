"""`customop doctor`: reports the toolchains, and proves each with a tiny build."""

import argparse
import shlex
import subprocess
import tempfile
import time
from collections.abc import Callable

from customop.builder import gpus, pruning
from customop.builder.cache import Cache
from customop.builder.jobs import job_count
from customop.builder.toolchain import find_cxx, find_nvcc
from customop.builder.workspace import find_ninja
from customop.cli.cache import total_size
from customop.errors import BuildError, LibraryError
from customop.loader import load_inline
from customop.runtime.native import cpu_level

TRIAL = """
std::vector<customop::Tensor> Ones() { return {customop::ones({3})}; }
PD_BUILD_OP(ones).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Ones));
"""
CUDA_TRIAL = f"__global__ void fill(float* out) {{ out[threadIdx.x] = 1; }}\n{TRIAL}"


def run(arguments: argparse.Namespace) -> int:
    """A machine without nvcc is healthy; one whose nvcc cannot build is not."""
    healthy = all(
        [
            _examine("CPU", lambda: f"x86-64-v{cpu_level()}" if cpu_level() else "not x86-64"),
            _examine("jobs", lambda: str(job_count())),
            _examine("cache", _try_cache),
            _examine("ninja", lambda: _version(find_ninja())),
            _examine("C++ compiler", lambda: _version(*find_cxx()))
            and _examine("C++ build", lambda: _try_build(TRIAL, None)),
        ]
    )
    if _examine("nvcc", lambda: _version(find_nvcc()), failure="none"):
        _examine("GPUs", lambda: ", ".join(f"sm_{gpu}" for gpu in gpus.visible_gpus()) or "none")
        healthy &= _examine("CUDA build", lambda: _try_build(None, CUDA_TRIAL))
    return 0 if healthy else 1


def _examine(label: str, check: Callable[[], str], failure: str = "FAILED") -> bool:
    try:
        print(f"{label + ':':14}{check()}", flush=True)
    except (BuildError, LibraryError, OSError) as error:
        print(f"{label + ':':14}{failure}: {error}", flush=True)
        return False
    return True


def _version(*command: str) -> str:
    said = subprocess.run([*command, "--version"], capture_output=True, text=True, errors="replace")
    lines = said.stdout.splitlines() or ["it gives no version"]
    return f"{shlex.join(command)} ({next((line for line in lines if ', V' in line), lines[0])})"


def _try_cache() -> str:
    cache = Cache.at()
    with _scratch_in(cache):
        return f"{cache.root} ({total_size(list(pruning.slots(cache)))})"


def _scratch_in(cache: Cache) -> "tempfile.TemporaryDirectory[str]":
    cache.create()
    return tempfile.TemporaryDirectory(dir=cache.path("work"), ignore_cleanup_errors=True)


def _try_build(cpp_source: str | None, cuda_source: str | None) -> str:
    start = time.perf_counter()
    # An empty cache on the real one's disk, which might be full or forbid running code.
    with _scratch_in(Cache.at()) as scratch:
        ops = load_inline("trial", cpp_source, cuda_source, build_directory=scratch)
    if (result := ops.ones().tolist()) != [1, 1, 1]:
        raise BuildError(f"an op that should return three ones returned {result}")
    return f"built, loaded and called on the CPU in {time.perf_counter() - start:.1f} s"
