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
PYTEST = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
STEP_SECONDS = 300


def run(title, command):
    start = time.monotonic()
    try:
        done = subprocess.run(
            command, cwd=ROOT, capture_output=True, text=True, timeout=STEP_SECONDS
        )
        passed, output = done.returncode == 0, done.stdout + done.stderr
    except subprocess.TimeoutExpired:
        passed, output = False, f"no result after {STEP_SECONDS} s"
    verdict = "passed" if passed else "FAILED"
    print(
        f"== {title}: {verdict} in {time.monotonic() - start:.0f} s\n{output[-6000:]}", flush=True
    )
    return passed


def test_steps(rehearse):
    for framework in ("torch", "jax", "cupy", "paddle"):
        if not find_spec(framework) or (rehearse and framework == "cupy"):
            print(f"== {framework}: not run")
        else:
            yield framework, [*PYTEST, CHECKS / f"check_{framework}.py"]
    sanitizer = shutil.which("compute-sanitizer")
    if sanitizer or not rehearse:
        memcheck = [sanitizer or "compute-sanitizer", "--tool=memcheck", "--error-exitcode=1"]
        # Without PyTorch's cache, each tensor is an allocation whose bounds the tool knows.
        uncached = ["env", "PYTORCH_NO_CUDA_MEMORY_CACHING=1"]
        chosen = [CHECKS / "check_torch.py", "-k", "TestEager or cast_and_full or device_code"]
        yield (
            "compute-sanitizer",
            [*uncached, *memcheck, "--report-api-errors=no", *PYTEST, *chosen],
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true")
    rehearse = parser.parse_args().rehearse
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(
            CUSTOMOP_TEST_DEVICE="cpu" if rehearse else "gpu",
            CUSTOMOP_TEST_CACHE=cache,
            PYTHONPATH=str(ROOT),
            XLA_PYTHON_CLIENT_PREALLOCATE="false",
        )
        if not run("runtime", [sys.executable, "setup.py", "-q", "build_ext", "--inplace"]):
            return 1
        with ThreadPoolExecutor(max(1, os.cpu_count() // 2)) as pool:
            passed = list(pool.map(lambda step: run(*step), test_steps(rehearse)))
        passed.append(run("benchmark", [sys.executable, "-m", "benchmarks", "gpu_calls"]))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
