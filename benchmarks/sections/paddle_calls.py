"""Calls on Paddle tensors, against the same sources built as Paddle's own custom ops."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import paddle

import customop
from benchmarks import paddle_build
from benchmarks.measuring import Row, seconds_per_call

SOURCES = [Path(__file__).parents[1] / "ops" / name for name in ("scale.cc", "polynomial.cc")]
LARGE = 1 << 24

# What is timed, with `{}` for the contender; the target.
CASES = [
    ("Call", "{}.scale(x, 0.5)", 0.5),
    ("Call on a 4-d float64 tensor", "{}.scale(doubles, 0.5)", None),
    ("Call on an input that needs a copy", "{}.scale(whole[::2], 0.5)", None),
    ("Call on 100k elements", "{}.scale(medium, 0.5)", None),
    ("Call on 16M elements", "{}.scale(large, 0.5)", None),
    ("Call, recording a gradient", "{}.scale(leaf, 0.5)", None),
    ("Call and backward", "{}.scale(leaf, 0.5).backward(x)", None),
    ("Call and backward, 100k elements", "{}.scale(medium_leaf, 0.5).backward(medium)", None),
    ("Call and backward, 16M elements", "{}.scale(large_leaf, 0.5).backward(large)", None),
    ("Call in to_static", "{}_default(x)", None),
    ("Call in to_static with full_graph", "{}_full(x)", None),
    ("Vectorisable kernel, default flags", "{}.polynomial(cached)", 0.65),
]


def compiled(op: Any, full_graph: bool) -> Any:
    def step(x: Any) -> Any:
        return op(x + 1) + 1

    # Contenders that shared a code object would pay for each other's guards.
    step.__code__ = step.__code__.replace(co_name=f"step_{id(op)}")
    return paddle.jit.to_static(step, full_graph=full_graph)


def rows(scratch: Path) -> Iterator[Row]:
    ours = customop.load("ours", SOURCES)
    peer = paddle_build.build("peer", SOURCES, scratch / "paddle")
    values = np.random.default_rng(0).uniform(-1, 1, 1 << 15).astype(np.float32)
    names = {
        "x": paddle.ones([8]),
        "doubles": paddle.ones([2, 3, 2, 2], "float64"),
        "whole": paddle.ones([16]),
        "medium": paddle.ones([100_000]),
        "large": paddle.ones([LARGE]),
        "cached": paddle.to_tensor(values),
    }
    for leaf, like in ("leaf", "x"), ("medium_leaf", "medium"), ("large_leaf", "large"):
        names[leaf] = paddle.to_tensor(names[like].numpy(), stop_gradient=False)
    for side, ops in ("ours", ours), ("peer", peer):
        names[side] = ops
        # Paddle's own static graph cannot pass scale's double attr.
        names[f"{side}_default"] = compiled(ops.polynomial, full_graph=False)
        names[f"{side}_full"] = compiled(ops.polynomial, full_graph=True)

    bits = [ops.polynomial(names["cached"]).numpy().tobytes() for ops in (ours, peer)]
    assert bits[0] == bits[1], "the two builds give different results"
    for what, statement, target in CASES:
        times = seconds_per_call(statement.format("ours"), statement.format("peer"), names=names)
        yield Row(what, *times, "Paddle's custom op", target)
