"""The command line and check_op, against the start-up that no Python tool on NumPy avoids."""

import compileall
import itertools
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import customop
from benchmarks.measuring import Row, in_turn
from customop.testing import check_op

SOURCE = Path(__file__).parents[1] / "ops" / "scale.cc"
CHECK_SECONDS = 2


def timed(action: Callable[[], object]) -> Callable[[], float]:
    def sample() -> float:
        start = time.perf_counter()
        action()
        return time.perf_counter() - start

    return sample


def python(*words: object) -> None:
    subprocess.run([sys.executable, *map(str, words)], check=True, stdout=subprocess.DEVNULL)


def rows(scratch: Path) -> Iterator[Row]:
    compileall.compile_dir(Path(customop.__file__).parent, quiet=2)
    ops = customop.load("scale", SOURCE)
    projects = (scratch / f"project{number}" for number in itertools.count())
    call = "--call=scale(float32[3, 4], 2.0)"
    commands = {
        "--help": lambda: ["--help"],
        "build, cached": lambda: ["build", "scale", SOURCE],
        "inspect": lambda: ["inspect", ops.__file__],
        "cache list": lambda: ["cache", "list"],
        "new": lambda: ["new", next(projects)],
        "check": lambda: ["check", ops.__file__, call, "--skip=frameworks"],
    }
    samplers = [timed(lambda c=c: python("-m", "customop", *c())) for c in commands.values()]
    *times, floor = in_turn(*samplers, timed(lambda: python("-c", "import numpy")), rounds=9)
    for what, seconds in zip(commands, times, strict=True):
        yield Row(f"customop {what}", seconds, floor, "importing NumPy")

    for shape, target in ((3, 4), 1), ((100, 100), None), ((1000, 1000), None):
        x = np.random.default_rng(0).random(shape, np.float32)
        sample = timed(lambda x=x: check_op(ops.scale, x, 2.0, skip="frameworks"))
        what = f"check_op without the framework checks, {list(shape)}"
        yield Row(what, *in_turn(sample, rounds=3), CHECK_SECONDS, "the limit,", target)
