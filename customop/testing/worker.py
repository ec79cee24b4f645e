"""The process in which an op is examined: `python -m customop.testing.worker FOLDER`.

It reads the job from the folder, and keeps a log there from which a crash can be explained.
"""

import json
import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from customop.errors import DeclarationError
from customop.ops.nesting import flatten
from customop.ops.operator import Operator
from customop.runtime import native
from customop.testing.agreement import check_functions
from customop.testing.bench import Bench
from customop.testing.derivatives import backward, check_derivative, with_constants_recomputed
from customop.testing.findings import Finding
from customop.testing.isolation import JOB, LOG, RESULT, Job, Verdict
from customop.testing.memory import check_memory
from customop.testing.samples import Call
from customop.testing.slopes import Evaluate


def examine(job: Job, note: Callable[..., None]) -> Verdict:
    operator, call, skipped = job.op._operator, job.call, job.skipped
    bench = Bench(call.gpu, "bounds" not in skipped, note)
    latest: tuple[list[Any], bool]

    def watched(operator: Operator, call: Call) -> list[Any]:
        nonlocal latest
        note(doing=operator.schema.name)
        latest = check_memory(bench, operator, call, skipped)
        return latest[0]

    outputs = watched(operator, call)
    result = Verdict(*latest, doubts=[])
    if "shapes" not in skipped:
        note(doing=f"a shape or dtype function of {operator.schema.name}")
        check_functions(operator, call, outputs)

    constant: set[int] = set()
    evaluate: Evaluate = bench.values
    for check in ("gradient", "second_gradient"):
        if operator.grad is None or check in skipped or not latest[1]:
            break
        run = backward(operator, call, outputs, watched)
        inputs = flatten(call.inputs)[0]
        # A double grad op may leave out only what was constant to the op itself.
        wrt = run.differentiable
        if check == "second_gradient":
            wrt |= {i for i, array in enumerate(inputs) if id(array) not in constant}
        note(doing=f"{operator.schema.name}, on inputs near the sample or of a wider dtype")
        result.doubts.extend(
            check_derivative(check, operator, call, run, wrt, evaluate, bench.values)
        )
        evaluate = with_constants_recomputed(operator, call, outputs, run, bench.values)
        constant = {id(array) for i, array in enumerate(inputs) if i not in wrt}
        operator, call, outputs = operator.grad, run.call, latest[0]
    return result


def main(folder: Path) -> None:
    log = os.open(folder / LOG, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    native.report_faults(log)

    def note(**fields: Any) -> None:
        os.write(log, json.dumps(fields).encode() + b"\n")

    result: object
    try:
        job = pickle.loads((folder / JOB).read_bytes())
        with np.errstate(all="ignore"):
            result = examine(job, note)
    except Finding as finding:
        result = finding
    except DeclarationError as error:
        result = Finding(
            "declaration", str(error), "the declaration and the code have drifted apart"
        )
    except (RuntimeError, ValueError, TypeError, IndexError, MemoryError) as error:
        cause = "sample arguments that the op does not take, or a bug that it noticed itself"
        result = Finding("error", f"{type(error).__name__}: {error}", cause)
    (folder / RESULT).write_bytes(pickle.dumps(result))
    # Tensors that the kernel kept are in our buffers, which would not outlast Python.
    os._exit(0)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
