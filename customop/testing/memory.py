"""What a kernel does to memory: checks that compare runs on differently prepared buffers."""

from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from customop.ops.operator import Operator
from customop.ops.schema import Schema
from customop.testing.bench import POISONS, Bench, Run
from customop.testing.findings import (
    Finding,
    bits_differ,
    difference,
    element_bytes,
    first,
    named,
    outside,
)
from customop.testing.samples import Call, is_text


def _check_bounds(schema: Schema, run: Run) -> None:
    if run.trespass:
        raise outside(f"{schema.name} wrote", *run.trespass)


def _check_mutation(schema: Schema, call: Call, run: Run) -> None:
    for port, given, left in zip(schema.inputs, call.inputs, run.inputs, strict=True):
        for (name, before), (_, after) in zip(
            named([port], [given]), named([port], [left]), strict=True
        ):
            if not port.inplace and (index := first(bits_differ(before, after))) is not None:
                raise Finding(
                    "mutation",
                    f"{schema.name} changed input {name} at {index}",
                    "the kernel uses an input as an output or as scratch space; copy it, or declare"
                    " the write with SetInplaceMap or op.mutating",
                )


def _check_written(schema: Schema, runs: Sequence[Run]) -> None:
    """The last run has the other poison. It takes all of them to rule out a random byte."""
    every = [dict(named(schema.outputs, run.outputs)) for run in runs]
    for name, values in every[0].items():
        if is_text(values) or any(name not in o or o[name].shape != values.shape for o in every):
            continue
        seen = [element_bytes(outputs[name]) for outputs in every]
        untouched = (np.array(seen[:-1]) == POISONS[0]).all(axis=0) & (seen[-1] == POISONS[1])
        if (index := first(untouched.all(axis=-1))) is not None:
            raise Finding(
                "unwritten",
                f"{schema.name} never wrote output {name} at {index}",
                "a loop that ends early or skips elements; unlike zeros(), empty() clears nothing",
            )


def _check_stream(schema: Schema, captured: Run) -> None:
    if captured.changed_on_gpu:
        raise Finding(
            "stream",
            f"{schema.name} wrote {captured.changed_on_gpu} while its stream was held back",
            "a launch or a copy on the default stream; give it x.stream()",
        )


def _difference(schema: Schema, run: Run, earlier: Run, exact: bool) -> str | None:
    """A write that `mutating` declared is a result too."""
    written = [i for i, port in enumerate(schema.inputs) if port in schema.unreturned_writes]
    ours, theirs = ([*r.outputs, *(r.inputs[i] for i in written)] for r in (run, earlier))
    return difference([*schema.outputs, *schema.unreturned_writes], ours, theirs, exact)


def check_memory(
    bench: Bench, operator: Operator, call: Call, skipped: Container[str]
) -> tuple[list[Any], bool]:
    """Gives the outputs, and whether they are the same on every run."""
    schema = operator.schema
    # A GPU's atomic sums round differently from run to run.
    exact = call.gpu is None
    runs = [bench.run(operator, call) for _ in range(3)]
    repainted = bench.run(operator, call, poison=POISONS[1])
    for run in (*runs, repainted, bench.run(operator, call, at_end=False)):
        if "bounds" not in skipped:
            _check_bounds(schema, run)
        if "mutation" not in skipped:
            _check_mutation(schema, call, run)

    if call.gpu is not None and "stream" not in skipped:
        _check_stream(schema, bench.run(operator, call, captured=True))

    if "unwritten" not in skipped:
        _check_written(schema, [*runs, repainted])
    changes = (_difference(schema, run, runs[0], exact) for run in runs[1:])
    change = next(filter(None, changes), None)
    if change and "determinism" not in skipped:
        raise Finding(
            "determinism",
            f"on a later run of {schema.name}, {change}",
            "a static or uninitialised variable, a race between threads, or random numbers",
        )
    tainted = _difference(schema, repainted, runs[0], exact)
    if tainted and not change and "unwritten" not in skipped:
        raise Finding(
            "unwritten",
            f"{schema.name} depends on what fresh memory holds: {tainted}",
            "it adds to or reads a tensor from empty() before writing it, or reads past its end",
        )

    if "leaks" not in skipped and runs[0].alive < runs[1].alive < runs[2].alive < repainted.alive:
        raise Finding(
            "leaks",
            f"each run of {schema.name} leaves {runs[2].alive - runs[1].alive} more tensors alive",
            "a Tensor made with `new`, or added to a static container",
        )
    return runs[0].outputs, change is None
