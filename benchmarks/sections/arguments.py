"""Each kind of argument: on NumPy against pybind11 by hand, elsewhere against a built-in op."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import paddle
import torch

import customop
from benchmarks.by_hand import build_by_hand
from benchmarks.measuring import Row, seconds_per_call

OPS = Path(__file__).parents[1] / "ops"

# What is timed, the op, and its arguments, with {0} for the array library.
CASES = [
    ("One input", "plain", "{0}_x"),
    ("A list of 4", "list", "{0}_4"),
    ("A list of 1,000", "list", "{0}_1000"),
    ("An optional input, left out", "optional", "{0}_x"),
    ("An optional input, given", "optional", "{0}_x, {0}_x"),
    ("In place", "in_place", "{0}_x"),
    ("In place, a list of 1,000", "in_place_list", "{0}_1000"),
    ("A string", "string", "{0}_x, 'bilinear'"),
    ("A vector of 4", "vector", "{0}_x, [1, 2, 3, 4]"),
    ("A vector of 10,000", "vector", "{0}_x, long_vector"),
    ("37 inputs and 18 outputs", "wide", "*{0}_37"),
]


class Foreign:
    """An array of a library that customop knows only through DLPack."""

    def __init__(self, array: Any) -> None:
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


LIBRARIES = {
    "NumPy": np.array,
    "Tensor": customop.to_tensor,
    "PyTorch": torch.tensor,
    "Paddle": paddle.to_tensor,
    "JAX": jnp.array,
    "DLPack": Foreign,
}


def rows(scratch: Path) -> Iterator[Row]:
    ops = customop.load("arguments", OPS / "arguments.cc")
    by_hand = build_by_hand(OPS / "arguments_pybind11.cc", scratch)
    names: dict[str, Any] = {"np": np, "long_vector": list(range(10_000))}
    for library, make in LIBRARIES.items():
        arrays = [make(np.ones(8, np.float32)) for _ in range(1000)]
        names |= {f"{library}_{count}": arrays[:count] for count in (4, 37, 1000)}
        names[f"{library}_x"] = arrays[0]

    for what, op, arguments in CASES:
        names |= {"ours": getattr(ops, op), "peer": getattr(by_hand, op)}
        on_numpy = f"peer({arguments.format('NumPy')})"
        for library in LIBRARIES:
            ours = f"ours({arguments.format(library)})"
            np.testing.assert_array_equal(values(eval(ours, names)), values(eval(on_numpy, names)))
            if library == "NumPy":
                peer, label = on_numpy, "pybind11"
            else:
                peer = "np.from_dlpack(DLPack_x) + 1" if library == "DLPack" else f"{library}_x + 1"
                label = "one x + 1,"
            yield Row(f"{what}, {library}", *seconds_per_call(ours, peer, names=names), label)


def values(result: Any) -> list[Any]:
    return [np.from_dlpack(array) for array in (result if isinstance(result, list) else [result])]
