"""Examines an op in another process, and explains that process's death if it comes to that."""

import json
import math
import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from customop.ops.op import Op
from customop.testing.buffers import GUARD
from customop.testing.findings import Finding, outside
from customop.testing.samples import Call

JOB, LOG, RESULT, OUTPUT = "job", "log", "result", "output"
_DEBUG_HINT = "run it under `customop debug` for the line"


class Job(NamedTuple):
    op: Op
    call: Call
    skipped: frozenset[str]


class Verdict(NamedTuple):
    """Of an op in which nothing was found."""

    outputs: list[Any]
    repeatable: bool
    #: What a check could not tell.
    doubts: list[str]


def _run(folder: Path, timeout: float) -> int | None:
    """The exit status, or None after the timeout. Nothing that it started is left running."""
    # OpenBLAS would start its threads, which is most of the time that importing NumPy takes.
    changes = {
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "OPENBLAS_NUM_THREADS": "1",
    }
    with (folder / OUTPUT).open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", "customop.testing.worker", folder],
            env=os.environ | changes,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        return process.wait(timeout)
    except subprocess.TimeoutExpired:
        return None
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _source_line(op: Op, frames: list[str], folder: Path) -> str | None:
    """The innermost line of the user's code in a backtrace, if the library has symbols."""
    offsets = [found[1] for frame in frames if (found := re.fullmatch(r"op (0x\w+)", frame))]
    if not offsets or not shutil.which("addr2line"):
        return None
    (folder / "library").write_bytes(op._operator.binary.image)
    command = ["addr2line", "--inlines", "-e", str(folder / "library"), *offsets]
    lines = subprocess.run(command, capture_output=True, text=True, errors="replace").stdout
    foreign = r"\?|/include/(c\+\+|customop|paddle)/"
    return next(
        (line.split(" (")[0] for line in lines.splitlines() if not re.search(foreign, line)), None
    )


def _post_mortem(op: Op, status: int | None, timeout: float, folder: Path) -> Finding:
    lines = (folder / LOG).read_text().splitlines() if (folder / LOG).exists() else []
    notes = [json.loads(line) for line in lines if line.startswith("{") and line.endswith("}")]
    doing = next((note["doing"] for note in reversed(notes) if "doing" in note), "loading the op")
    if status is None:
        cause = "an endless loop or a deadlock; if the op is only slow, raise timeout="
        return Finding("hang", f"{doing} had not finished after {timeout} s", cause)

    line = _source_line(op, lines, folder)
    actor = f"{doing}, at {line}," if line else doing
    fault = next((int(text[6:], 16) for text in lines if text.startswith("fault ")), None)
    for name, address, shape, itemsize in (n["buffer"] for n in reversed(notes) if "buffer" in n):
        if fault is not None and -GUARD <= fault - address < math.prod(shape) * itemsize + GUARD:
            return outside(f"{actor} read or wrote", name, shape, itemsize, fault - address)

    end = (
        f"died of {signal.Signals(-status).name}"
        if status < 0
        else f"ended the process with status {status}"
    )
    said = (folder / OUTPUT).read_text(errors="replace").strip()
    if report := re.search(r"(?m)^.*(ERROR: \w+Sanitizer|runtime error: )", said):
        said = "\n".join(said[report.start() :].splitlines()[:5])
    cause = "a null or dangling pointer, a failed assertion, or a division by zero"
    return Finding(
        "crash",
        f"{actor} {end}\n{said[-3000:]}".strip(),
        cause if line or report else f"{cause}; {_DEBUG_HINT}",
    )


def examine(op: Op, call: Call, skipped: frozenset[str], timeout: float) -> Verdict:
    """Raises a Finding."""
    operator = op._operator
    if operator.rule is not None:
        # The rule is the caller's Python, and stands in for the op's own functions.
        op, skipped = Op(replace(operator, rule=None), op.__module__), skipped | {"shapes"}
    with tempfile.TemporaryDirectory(prefix="customop-check-") as name:
        folder = Path(name)
        (folder / JOB).write_bytes(pickle.dumps(Job(op, call, skipped)))
        status = _run(folder, timeout)
        if status != 0 or not (folder / RESULT).exists():
            raise _post_mortem(op, status, timeout, folder)
        result = pickle.loads((folder / RESULT).read_bytes())
    if isinstance(result, Finding):
        raise result
    return result  # type: ignore[no-any-return]
