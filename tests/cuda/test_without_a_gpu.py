"""Real CUDA libraries where there is no GPU, and the runtime against a double of the driver."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import awkward
import ml_dtypes
import numpy as np
import pytest

import customop

HERE = Path(__file__).parent
PACKAGE = Path(customop.__file__).parent


@pytest.fixture(scope="module")
def with_double(tmp_path_factory, shared_cache):
    """Runs Python with these arguments where the driver and CuPy are doubles."""
    folder = tmp_path_factory.mktemp("driver")
    flags = ["-std=c++17", "-DCUSTOMOP_HOST_SIDE", f"-I{PACKAGE}/include", f"-I{PACKAGE}/runtime"]
    flags += ["-shared", "-cudart=none", "-Xcompiler=-fPIC", "-Xlinker=-soname,libcuda.so.1"]
    source = HERE / "doubles/driver.cc"
    subprocess.run(["nvcc", *flags, source, "-o", folder / "libcuda.so.1"], check=True)
    paths = os.pathsep.join([str(HERE / "doubles"), *sys.path])
    changes = {"LD_LIBRARY_PATH": str(folder), "PYTHONPATH": paths}

    def run(*arguments):
        environment = os.environ | changes | {"CUSTOMOP_TEST_CACHE": str(shared_cache)}
        command = [sys.executable, *arguments]
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


class TestCpuKernelsOfACudaLibrary(awkward.Values):
    @pytest.fixture
    def ops(self, library):
        return library("awkward.cu")

    @pytest.fixture
    def mode(self):
        return awkward.Numpy()

    def test_small_floats_have_arithmetic(self, ops):
        x = np.array([1, 2, -0.5], ml_dtypes.float8_e4m3fn)
        assert ops.small_arithmetic(x).tolist() == [2, 6, -0.25]


@pytest.mark.parametrize("file", sorted(HERE.glob("with_double/check_*.py")), ids=lambda f: f.stem)
def test_against_the_double(with_double, file):
    assert re.search(
        r"\d+ passed", with_double("-m", "pytest", "-q", "-p", "no:cacheprovider", file)
    )


def test_loading_and_cpu_calls_leave_cuda_alone_so_a_fork_is_safe(with_double, library):
    script = f"""if True:
        import numpy as np, customop
        customop.load_library({library("awkward.cu").__file__!r}).negate(np.ones(3))
        print("libcuda.so" in open("/proc/self/maps").read())
    """
    assert with_double("-c", script) == "False\n"


def test_asking_for_a_gpu_without_a_driver_says_so(library):
    script = f"""if True:
        import numpy as np, customop
        customop.load_library({library("devices.cc").__file__!r}).travel(np.ones(3), ["gpu"])
    """
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run(
        [sys.executable, "-c", script], env=hidden, capture_output=True, text=True
    )
    assert re.search(
        r"KernelError: travel\(\): (.*no NVIDIA driver|cannot start CUDA)", result.stderr
    )


def test_the_stored_conversion_kernel_is_current_and_assembles(tmp_path):
    stored = (PACKAGE / "runtime/gpu_convert.ptx.h").read_text()
    fresh = runpy.run_path(str(HERE / "ptx.py"))["generate"]()
    same_nvcc = stored.splitlines()[0] == fresh.splitlines()[0]
    assert stored == fresh or not same_nvcc, "run `make ptx`"
    (tmp_path / "kernel.ptx").write_text(stored.partition('R"(')[2].rpartition(')"')[0])
    subprocess.run(["nvcc", "-cubin", "-arch=sm_90", "kernel.ptx"], cwd=tmp_path, check=True)
    assert b"customop_convert" in (tmp_path / "kernel.cubin").read_bytes()
