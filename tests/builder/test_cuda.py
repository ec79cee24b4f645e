"""Finding nvcc, choosing architectures, and building with no GPU or driver."""

import ctypes
import os
import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from customop.builder import gpus, toolchain
from customop.builder.cuda import find_cuda
from customop.builder.toolchain import find_nvcc, find_toolchain
from customop.errors import BuildError

KERNEL = "__global__ void kernel(int* out) { *out = 1; }\nvoid launch() { kernel<<<1, 1>>>(0); }"
NVML = """
static const int capabilities[] = {86, 75, 86};
int nvmlInit_v2(void) { return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned* count) { *count = 4; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, const int** device) {
  *device = capabilities + index;
  return index == 3 ? 4 : 0;  /* no permission */
}
int nvmlDeviceGetCudaComputeCapability(const int* device, int* major, int* minor) {
  *major = *device / 10, *minor = *device % 10;
  return 0;
}
"""


@pytest.fixture(autouse=True)
def no_gpu(project, monkeypatch):
    project.setenv("CXX", "g++")
    project.setenv("CUSTOMOP_CUDA_ARCH_LIST", "")
    project.setenv("PADDLE_CUDA_ARCH_LIST", "")
    monkeypatch.setattr(gpus, "visible_gpus", list)


def targets(library):
    return set(re.findall(r"-arch (sm_\d+)", library.read_bytes().decode("latin-1")))


def test_a_mixed_library_loads_with_no_toolkit_and_follows_its_headers(project):
    project.setenv("CUSTOMOP_CUDA_ARCH_LIST", "8.0")
    head = '#include <cuda_runtime.h>\nextern "C" int from_cuda();'
    project.source("from_cuda() + PADDLE_WITH_CUDA + sizeof(dim3)", head, "op.cc")
    host_only = (
        '#ifndef __CUDA_ARCH__\n#include "v.cuh"\nextern "C" int from_cuda() { return V; }\n#endif'
    )
    project.write("op.cu", f"{KERNEL}\n{host_only}\n")
    for value in (100, 200):
        project.write("v.cuh", f"#define V {value}\n")
        assert project.value("op.cc", "op.cu", cpu_level=3) == value + 1 + 12
    library = project.build("op.cc", "op.cu", cpu_level=3)
    assert b"libcuda" not in subprocess.check_output(["readelf", "--dynamic", library])
    assert targets(library) == {"sm_80"}


def test_the_default_build_serves_the_gpus_that_can_run_it(project, monkeypatch):
    project.source(1, KERNEL, "op.cu")
    library = project.build("op.cu")
    assert targets(library) == {"sm_80", "sm_90"}
    project.setenv("CUSTOMOP_NO_BUILD", "1")
    project.setenv("PATH", "")
    monkeypatch.setattr(gpus, "visible_gpus", lambda: [86, 120])
    assert project.build("op.cu") == library
    monkeypatch.setattr(gpus, "visible_gpus", lambda: [75])
    with pytest.raises(
        BuildError, match="built for compute_90, sm_80, sm_90, and the GPU is sm_75"
    ):
        project.build("op.cu")
    project.setenv("PADDLE_CUDA_ARCH_LIST", "75")
    with pytest.raises(BuildError, match="sm_90, not sm_75"):
        project.build("op.cu")


def test_the_users_flags_win_and_awkward_paths_run_nothing(project):
    name = "a b,$(touch $MARK)`touch $MARK`'\"é"
    project.setenv("MARK", str(project.scratch / "mark"))
    project.setenv("CUSTOMOP_CACHE_DIR", str(project.cache / name))
    project.setenv("CUSTOMOP_CUDA_ARCH_LIST", "9.0")
    project.folder = project.folder / "two words"
    source = project.source(
        "V + __cplusplus / 100", f"#include <v.h>\n{KERNEL}", f"{name}/{name}.cu".replace('"', "")
    )
    folder = project.write(f"{name}/v.h", "#define V 1\n").parent
    flags = ["-arch=sm_86", "-std=c++20", "-O1"]
    library = project.build(source, cuda_flags=flags, include_paths=folder)
    assert (ctypes.CDLL(library).customop_value(), targets(library)) == (2021, {"sm_86"})
    assert not (project.scratch / "mark").exists()


def test_an_error_opens_at_the_users_line(project):
    source = project.write("two words/op.cu", "\n__global__ void kernel() { missing(); }\n")
    with pytest.raises(BuildError, match=rf"^{source}\(2\): error: .*missing"):
        project.build(source)


def test_a_host_compiler_that_is_too_new_gets_the_fix(project):
    project.wrap("g++ -U__GNUC__ -D__GNUC__=99")
    project.setenv("CXX", str(project.wrapper))
    project.write("op.cu", "")
    with pytest.raises(BuildError, match=r"(?s)unsupported GNU version.*Set CXX to an older one"):
        project.build("op.cu")


def test_visible_gpus_are_the_target(project, monkeypatch):
    project.write("op.cu", "")
    for visible, code in [([75, 86], ["sm_75", "sm_86"]), ([35, 90], ["sm_90"])]:
        monkeypatch.setattr(gpus, "visible_gpus", lambda visible=visible: visible)
        assert find_cuda(project.spec("op.cu"), find_toolchain(cuda=True)).code == code
    assert gpus.code_for([130], [80, 121, 120]) == ["compute_121"]
    with pytest.raises(BuildError, match="builds for sm_75 and later, but the GPU is sm_61"):
        gpus.code_for([61], [75, 80])


def test_gpus_are_listed_through_the_management_library(project):
    library = project.folder / "libnvidia-ml.so.1"
    subprocess.run(["gcc", "-shared", project.write("nvml.c", NVML), "-o", library], check=True)
    project.setenv("LD_LIBRARY_PATH", str(project.folder))
    script = "from customop.builder.gpus import visible_gpus; print(visible_gpus())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[75, 86]\n"


def test_nvcc_is_found_in_each_place_in_turn(project, monkeypatch):
    places = ["home", "path", "conda", "site/nvidia/cu13"]
    programs = [project.write(f"{place}/bin/nvcc", "") for place in places]
    for name, place in [("CUDA_HOME", "home"), ("PATH", "path/bin"), ("CONDA_PREFIX", "conda")]:
        project.setenv(name, str(project.folder / place))
    project.setenv("CUDA_PATH", "")
    monkeypatch.setattr(sys, "prefix", str(project.folder))
    monkeypatch.setattr(sys, "path", [str(project.folder / "site")])
    monkeypatch.setattr(toolchain, "SYSTEM_NVCC", os.devnull)
    with pytest.raises(BuildError, match=r"home/bin/nvcc, PATH, .*conda/bin/nvcc.*set CUDA_HOME"):
        find_nvcc()
    for program in reversed(programs):
        program.chmod(0o755)
        assert find_nvcc() == str(program)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("80", "sm_80"),
        ("8.0+PTX", "compute_80 sm_80"),
        ("Ampere", "compute_86 sm_80 sm_86"),
        ("9.0a;100, sm_120 12.0", "sm_100 sm_120 sm_90a"),
    ],
)
def test_architecture_lists(text, code):
    assert gpus.parse_architectures(text) == code.split()


def test_a_bad_architecture_is_named(project):
    project.setenv("CUSTOMOP_CUDA_ARCH_LIST", "8.0;fast")
    with pytest.raises(BuildError, match="CUSTOMOP_CUDA_ARCH_LIST: 'fast' is not a GPU arch"):
        gpus.requested_code()


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*"0189.af; $٣", "+PTX", "sm_", "Ada"]), max_size=6).map("".join))
def test_any_architecture_list_gives_nvccs_names_or_an_error(text):
    try:
        code = gpus.parse_architectures(text)
    except ValueError:
        return
    assert all(re.fullmatch(r"(sm|compute)_[0-9]{2,3}[af]?", name) for name in code)


@pytest.mark.parametrize(
    ("name", "runs"),
    [
        ("sm_86", [86, 89]),
        ("compute_90", [90, 100, 103]),
        ("compute_90a", [90]),
        ("compute_100f", [100, 103]),
    ],
)
def test_which_gpus_run_which_code(name, runs):
    assert [gpu for gpu in (80, 86, 89, 90, 100, 103) if gpus.runs_on([name], gpu)] == runs
