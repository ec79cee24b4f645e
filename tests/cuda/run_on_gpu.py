"""Runs the tests and the benchmark that need a GPU. It needs no network, no make and no install.

With --rehearse, it runs all of them that can run on the CPU instead.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CHECKS = ROOT / "tests/cuda/with_gpu"
PYTEST = [sys.executable, "-m", "pytest", "-q", "--tb=short", "--disable-warnings", "-rfE"]
PYTEST += ["-p", "no:cacheprovider"]
STEP_SECONDS = 300
# Each file of checks, and the framework that it needs.
NEEDS = {"torch": "torch", "rms_norm": "torch", "jax": "jax", "cupy": "cupy", "paddle": "paddle"}


def run(title, command):
    start = time.monotonic()
    # A file keeps what a step printed before it hung, which says where.
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:
            done = subprocess.run(command, cwd=ROOT, stdout=log, stderr=log, timeout=STEP_SECONDS)
            verdict = "FAILED" if done.returncode else "passed"
        except subprocess.TimeoutExpired:
            verdict = "TIMED OUT"
        log.seek(0)
        output = log.read()
    summary = f"== {title}: {verdict} in {time.monotonic() - start:.0f} s"
    print(f"{summary}\n{output}", flush=True)
    return verdict == "passed", summary


def test_steps(rehearse):
    for name, framework in NEEDS.items():
        if not find_spec(framework):
            print(f"== {name}: not run, as {framework} is not installed")
            continue
        # CuPy has no CPU arrays.
        options = ["--collect-only", "-q"] if rehearse and name == "cupy" else []
        yield name, [*PYTEST, *options, CHECKS / f"check_{name}.py"]
    if not rehearse:
        # Without PyTorch's cache, each tensor is an allocation whose bounds the tool knows.
        memcheck = ["env", "PYTORCH_NO_CUDA_MEMORY_CACHING=1", "compute-sanitizer"]
        memcheck += ["--tool=memcheck", "--error-exitcode=1", "--report-api-errors=no"]
        memcheck += ["--target-processes=application-only"]
        chosen = [CHECKS / "check_torch.py", CHECKS / "check_rms_norm.py"]
        chosen += ["-k", "TestEager or cast_and_full or device_code or match_a_reference"]
        yield "compute-sanitizer", [*memcheck, *PYTEST, *chosen]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true")
    rehearse = parser.parse_args().rehearse
    if not shutil.which("nvcc"):
        parser.error("nvcc is not on PATH")
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(
            CUSTOMOP_TEST_DEVICE="cpu" if rehearse else "gpu",
            CUSTOMOP_TEST_CACHE=cache,
            PYTHONPATH=os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])),
            PYTHONUNBUFFERED="1",
            XLA_PYTHON_CLIENT_PREALLOCATE="false",
        )
        if not run("runtime", [sys.executable, "setup.py", "-q", "build_ext", "--inplace"])[0]:
            return 1
        with ThreadPoolExecutor(max(1, os.cpu_count() // 2)) as pool:
            results = list(pool.map(lambda step: run(*step), test_steps(rehearse)))
        results.append(run("benchmark", [sys.executable, "-m", "benchmarks", "gpu_calls"]))
    print(*(summary for _, summary in results), sep="\n")
    return 0 if all(passed for passed, _ in results) else 1


if __name__ == "__main__":
    sys.exit(main())
