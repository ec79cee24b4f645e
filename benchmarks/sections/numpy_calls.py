"""Calls on NumPy arrays, against the same function in pybind11, tvm-ffi and bare C."""

import os
from collections.abc import Iterator
from pathlib import Path

import ninja
import numpy as np
import tvm_ffi.cpp

import customop
from benchmarks.by_hand import build_by_hand
from benchmarks.measuring import Row, seconds_per_call

OPS = Path(__file__).parent.parent / "ops"

# What is timed, its arguments, and the target.
CALLS = [
    ("Call", "x, 2.0", 0.5),
    ("Call on float64", "doubles, 2.0", 0.5),
    ("Call by keyword", "x=x, a=2.0", 1.0),
    ("Call with an int for the attr", "x, 2", 1.0),
    ("Call with a NumPy scalar for the attr", "x, scalar", 1.0),
    ("Call on an input that needs a copy", "stepped, 2.0", 3.0),
    ("Call on 3 x 7 x 50 elements", "medium, 2.0", None),
    ("Call on a transposed 1,000 x 1,000 input", "transposed, 2.0", None),
]


def rows(scratch: Path) -> Iterator[Row]:
    by_hand = build_by_hand(OPS / "scale_pybind11.cc", scratch)
    random = np.random.default_rng(0)
    names = {
        "ours": customop.load("scale", OPS / "scale.cc").scale,
        "peer": by_hand.scale,
        "loop": by_hand.scale_into,
        "np": np,
        "x": random.random(8, np.float32),
        "doubles": random.random(8),
        "scalar": np.float32(2),
        "stepped": random.random(16, np.float32)[::2],
        "medium": random.random((3, 7, 50), np.float32),
        "transposed": random.random((1000, 1000), np.float32).T,
    }
    for what, arguments, target in CALLS:
        statements = f"ours({arguments})", f"peer({arguments})"
        np.testing.assert_array_equal(*(eval(statement, names) for statement in statements))
        yield Row(what, *seconds_per_call(*statements, names=names), "pybind11", target)

    names["bare"] = build_by_hand(OPS / "scale_floor.cc", scratch).scale
    os.environ["TVM_FFI_CACHE_DIR"] = str(scratch)
    os.environ["PATH"] += os.pathsep + ninja.BIN_DIR
    names["tvm"] = tvm_ffi.cpp.load("scale", sources=[str(OPS / "scale_tvm_ffi.cc")]).scale
    statements = "ours(x, 2.0)", "tvm(x, np.empty_like(x), 2.0)", "bare(x, 2.0)"
    ours, tvm, bare = seconds_per_call(*statements, names=names)
    yield Row("Call", ours, tvm, "tvm-ffi", 0.5)
    yield Row("Call", ours, bare, "a bare function with no checks")

    for millions, target in ((16, 1.05), (160, None)):
        names["large"] = np.ones(millions << 20, np.float32)
        floor = "loop(large, 2.0, np.empty(large.shape, np.float32))"
        times = seconds_per_call("ours(large, 2.0)", floor, names=names)
        yield Row(f"Call on {millions}M elements", *times, "the loop and np.empty", target)
