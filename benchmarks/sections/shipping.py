"""Built packages against Paddle's setup() and against `load`, and ops in pickles."""

import compileall
import pickle
import runpy
import shutil
import subprocess
import sys
import time
import zipfile
from collections.abc import Iterator
from os import environ
from pathlib import Path

import numpy as np

import customop
from benchmarks.measuring import Row, in_turn, seconds_per_call

SOURCE = Path(__file__).parents[1] / "ops" / "scale.cc"
SETUP = """
from {} import CppExtension, setup
setup(name="scale_ops", ext_modules=CppExtension(sources=["scale.cc"]))
"""
TIMED = """
import pickle, time, numpy
{before}
start = time.perf_counter()
{timed}
print(time.perf_counter() - start)
"""


class Project:
    """One source, in Paddle's spelling, and a setup.py that differs only in its import."""

    def __init__(self, folder: Path, tool: str) -> None:
        folder.mkdir()
        self.folder, self.site = folder, folder / "site"
        (folder / "setup.py").write_text(SETUP.format(tool))
        source = SOURCE.read_text().replace("customop", "paddle")
        # Paddle has no double attrs.
        (folder / "scale.cc").write_text(source.replace("double", "float"))
        self.variables = {**environ, "CUSTOMOP_CACHE_DIR": str(folder / "build/cache")}
        self.variables["CCACHE_DISABLE"] = "1"

    def python(self, *words: str, folder: Path) -> str:
        command = [sys.executable, *words]
        options = {"cwd": folder, "env": self.variables, "stderr": subprocess.DEVNULL}
        return subprocess.check_output(command, text=True, **options)

    def build(self) -> float:
        shutil.rmtree(self.folder / "build", ignore_errors=True)
        start = time.perf_counter()
        self.python("setup.py", "bdist_wheel", folder=self.folder)
        return time.perf_counter() - start

    def install(self) -> None:
        zipfile.ZipFile(*self.folder.glob("dist/*.whl")).extractall(self.site)
        compileall.compile_dir(self.site, quiet=2)

    def seconds(self, timed: str, before: str = "") -> float:
        """In a new process that has imported NumPy."""
        said = self.python("-c", TIMED.format(before=before, timed=timed), folder=self.site)
        return float(said.split()[-1])


def rows(scratch: Path) -> Iterator[Row]:
    compileall.compile_dir(Path(customop.__file__).parent, quiet=2)
    ours = Project(scratch / "ours", "customop")
    paddle = Project(scratch / "paddle", "paddle.utils.cpp_extension")
    times = in_turn(ours.build, paddle.build, rounds=3)
    yield Row("Build a wheel, empty cache (ours has two CPU levels)", *times, "Paddle", 0.5)

    ours.install()
    paddle.install()
    load = "customop.load('scale_ops', '../scale.cc')"
    shipped, theirs, cached = in_turn(
        lambda: ours.seconds("from scale_ops import scale"),
        lambda: paddle.seconds("from scale_ops import scale"),
        lambda: ours.seconds(f"import customop; {load}"),
        rounds=5,
    )
    yield Row("Import an installed package, NumPy already imported", shipped, theirs, "Paddle", 0.5)
    yield Row("The same", shipped, cached, "import and cached load", 1.0)

    package = runpy.run_path(str(ours.site / "scale_ops/__init__.py"))
    jit = customop.load("scale_ops", ours.folder / "scale.cc")
    for size in (8, 4096, 1 << 24):
        names = {"wheel": package["scale"], "jit": jit.scale, "x": np.ones(size, np.float32)}
        assert (package["scale"](names["x"], 2.0) == 2).all()
        times = seconds_per_call("wheel(x, 2.0)", "jit(x, 2.0)", names=names)
        yield Row(f"Call from a wheel, {size:,} elements", *times, "load", 1.05)

    # Nothing that carries the library can cost less than carrying its bytes.
    image = Path(jit.__file__).read_bytes()
    names = {"pickle": pickle, "op": jit.scale, "image": image}
    names |= {"sent_op": pickle.dumps(jit.scale), "sent_image": pickle.dumps(image)}
    times = seconds_per_call("pickle.dumps(op)", "pickle.dumps(image)", names=names)
    yield Row("Pickle an op", *times, "its library's bytes")
    times = seconds_per_call("pickle.loads(sent_op)", "pickle.loads(sent_image)", names=names)
    yield Row("Unpickle an op that the process has seen", *times, "its library's bytes")

    (ours.site / "op.pickle").write_bytes(names["sent_op"])
    times = in_turn(
        lambda: ours.seconds("pickle.load(open('op.pickle', 'rb'))", "import customop"),
        lambda: ours.seconds(load, "import customop"),
        rounds=5,
    )
    yield Row("Unpickle an op in a new worker", *times, "cached load")
