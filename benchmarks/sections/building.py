"""Building and loading, against tvm-ffi.

Each sample is a new process that has imported NumPy. It times the import of the tool and one
`load`, then checks the op's result. PyTorch is hidden from it, since tvm-ffi would import it.
"""

import compileall
import itertools
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import customop
from benchmarks.measuring import Row, in_turn
from customop.builder.cache import Cache
from customop.builder.cuda import find_cuda
from customop.builder.spec import make_spec, source_files
from customop.builder.toolchain import find_toolchain

OPS = Path(__file__).parents[1] / "ops"
ROUNDS = 5
MEMORY_LIMIT = 10e6
SAMPLE = """
import json, os, sys, time
import numpy as np

def memory():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

sys.modules["torch"] = None
sources, x = sys.argv[1:], np.ones(8)
before, start = memory(), time.perf_counter()
{load}
print(json.dumps([time.perf_counter() - start, memory() - before]))
if not sources[0].endswith(".cu"):
    {call}
    assert (x == 2).all()
"""
OURS = SAMPLE.format(
    load="import customop; ops = customop.load('scale', sources)", call="x = ops.scale(x, 2.0)"
)
TVM_FFI = SAMPLE.format(
    load="import tvm_ffi.cpp; ops = tvm_ffi.cpp.load('scale', sources=sources)",
    call="ops.scale(x, x, 2.0)",
)


class Project:
    """Sources and a cache of their own, in a folder."""

    edits = itertools.count()

    def __init__(self, folder: Path, script: str, files: dict[str, str], **variables: str) -> None:
        folder.mkdir()
        self.script = script
        self.cache = folder / "cache"
        self.sources = [folder / name for name in files]
        for source in self.sources:
            source.write_text(files[source.name])
        caches = dict.fromkeys(("CUSTOMOP_CACHE_DIR", "TVM_FFI_CACHE_DIR"), str(self.cache))
        self.environment = {**os.environ, **caches, **variables}

    def load(self) -> list[float]:
        """Seconds, and bytes of memory."""
        command = [sys.executable, "-c", self.script, *self.sources]
        return json.loads(subprocess.check_output(command, env=self.environment))

    def first_build(self) -> float:
        shutil.rmtree(self.cache, ignore_errors=True)
        return self.load()[0]

    def second_build(self) -> float:
        self.first_build()
        return self.rebuild()

    def rebuild(self) -> float:
        with self.sources[0].open("a") as file:
            file.write(f"int edit{next(self.edits)}() {{ return 1; }}\n")
        return self.load()[0]

    def cached(self) -> float:
        return self.load()[0]

    def memory(self) -> float:
        return self.load()[1]


def rows(scratch: Path) -> Iterator[Row]:
    # As pip has done for the peer, and does for customop unless the install is editable.
    compileall.compile_dir(Path(customop.__file__).parent, quiet=1)
    text = (OPS / "scale.cc").read_text()
    paddle_text = text.replace("customop/extension.h", "paddle/extension.h")
    peer_text = (OPS / "scale_tvm_ffi.cc").read_text()
    ours = Project(scratch / "ours", OURS, {"scale.cc": text})
    paddle = Project(scratch / "paddle", OURS, {"scale.cc": paddle_text})
    peer = Project(scratch / "peer", TVM_FFI, {"scale.cc": peer_text})

    times = in_turn(ours.first_build, paddle.first_build, peer.first_build, rounds=ROUNDS)
    yield Row("first build", times[0], times[2], "tvm-ffi", 0.4)
    yield Row("first build, paddle/extension.h", times[1], times[2], "tvm-ffi", 0.6)

    times = in_turn(ours.second_build, paddle.second_build, peer.rebuild, rounds=3)
    yield Row("second build, which precompiles headers", times[0], times[2], "tvm-ffi")
    yield Row("second build, paddle/extension.h", times[1], times[2], "tvm-ffi")

    times = in_turn(ours.rebuild, paddle.rebuild, peer.rebuild, rounds=ROUNDS)
    yield Row("rebuild after an edit", times[0], times[2], "tvm-ffi", 0.25)
    yield Row("rebuild after an edit, paddle/extension.h", times[1], times[2], "tvm-ffi", 0.25)

    yield from _cached_rows(scratch, text, ours, paddle, peer)
    yield from _growth_rows(scratch, text)
    yield _cuda_row(scratch, peer_text)


def _cached_rows(
    scratch: Path, text: str, ours: Project, paddle: Project, peer: Project
) -> Iterator[Row]:
    crowded = Project(scratch / "crowded", OURS, {"scale.cc": text})
    crowded.first_build()
    (slot,) = Path(Cache.at(crowded.cache).path("libraries", "scale")).iterdir()
    for number in range(999):
        shutil.copytree(slot, slot.with_name(f"{number:032x}"))
    times = in_turn(ours.cached, paddle.cached, crowded.cached, peer.cached, rounds=3 * ROUNDS)
    for variant, time in zip(("", ", paddle/extension.h", ", 1,000 entries"), times, strict=False):
        yield Row(f"import and cached load{variant}", time, times[3], "tvm-ffi", 0.05)
    memory, peer_memory = in_turn(ours.memory, peer.memory, rounds=3)
    yield Row("memory for that", memory, peer_memory, "tvm-ffi", unit="B")
    yield Row("memory for that", memory, MEMORY_LIMIT, "the limit,", 1, unit="B")


def _growth_rows(scratch: Path, text: str) -> Iterator[Row]:
    include, _, op = text.partition('extension.h"\n')

    def library(files: int, ops: int) -> Project:
        sources = {f"part{n}.cc": f'{include}extension.h"\n' for n in range(files)}
        for n in range(ops):
            suffix = str(n or "")
            renamed = op.replace("Scale", f"Scale{suffix}").replace("scale", f"scale{suffix}")
            sources[f"part{n % files}.cc"] += renamed
        return Project(scratch / f"{files} files", OURS, sources)

    large, small = library(30, 200), library(6, 40)
    times = in_turn(large.first_build, small.first_build, rounds=3)
    yield Row("first build, 30 files and 200 ops", times[0], 5 * times[1], "5 x 6 files,", 1)
    small.rebuild()
    times = in_turn(large.rebuild, small.rebuild, rounds=ROUNDS)
    yield Row("rebuild after an edit to one of 30 files", times[0], times[1], "one of 6,")
    times = in_turn(large.cached, small.cached, rounds=ROUNDS)
    yield Row("import and cached load, 200 ops", times[0], 5 * times[1], "5 x 40 ops,", 1)


def _cuda_row(scratch: Path, peer_text: str) -> Row:
    source = OPS / "scale.cu"
    cuda = find_cuda(make_spec("scale", source_files(source)), find_toolchain(cuda=True))
    assert cuda
    # tvm-ffi cannot find the toolkit behind a wrapper script.
    variables = {"CUDA_HOME": str(Path(cuda.parts[0]).parents[1])}
    variables |= dict.fromkeys(("CUSTOMOP_CUDA_ARCH_LIST", "TVM_FFI_CUDA_ARCH_LIST"), "8.0")
    variables["LD_LIBRARY_PATH"] = cuda.library_folders[0]
    ours = Project(scratch / "ours-cuda", OURS, {"scale.cu": source.read_text()}, **variables)
    peer = Project(scratch / "peer-cuda", TVM_FFI, {"scale.cu": peer_text}, **variables)
    times = in_turn(ours.first_build, peer.first_build, rounds=3)
    return Row("CUDA build, one architecture", times[0], times[1], "tvm-ffi", 0.5)
