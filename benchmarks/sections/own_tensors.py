"""customop's own tensors, against NumPy where it can do the work, and PyTorch or Paddle if not."""

import runpy
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import paddle
import torch

import customop
from benchmarks.by_hand import build_by_hand
from benchmarks.measuring import Row, seconds_per_call
from benchmarks.sections.numpy_calls import OPS

TOKENIZER = Path(__file__).parents[2] / "examples/tokenizer/run.py"
TEXT = "The café opens at 8, and the bar an hour later."

# What is timed, our statement, the peer's statement and name, and the target.
CALLS = [
    ("Call on a Tensor", "op(x, 2.0)", "op(array, 2.0)", "the op on NumPy", 1.0),
    ("Call, recording", "op(leaf, 2.0)", "op(array, 2.0)", "the op on NumPy", None),
    ("Call, recording", "op(leaf, 2.0)", "torch_leaf * 2.0", "PyTorch's multiply", None),
    (
        "Call and backward",
        "op(leaf, 2.0).backward(x)",
        "(torch_leaf * 2.0).backward(torch_x)",
        "PyTorch's multiply",
        None,
    ),
    ("3 * x + 2", "3 * x + 2", "3 * array + 2", "NumPy", None),
    ("3 * x + 2", "3 * x + 2", "3 * paddle_x + 2", "Paddle", None),
    ("3 * x + 2 on 4M elements", "3 * large + 2", "3 * large_array + 2", "NumPy", None),
    (
        "(x * x).sum().backward()",
        "(leaf * leaf).sum().backward()",
        "(torch_leaf * torch_leaf).sum().backward()",
        "PyTorch",
        None,
    ),
    ("pybind11 function on a Tensor", "bound(x, 2.0)", "by_hand(array, 2.0)", "py::array_t", None),
    ("pybind11 function on NumPy", "bound(array, 2.0)", "by_hand(array, 2.0)", "py::array_t", None),
]


def rows(scratch: Path) -> Iterator[Row]:
    by_hand = build_by_hand(OPS / "scale_pybind11.cc", scratch)
    array, large = (np.random.default_rng(0).random(n, np.float32) for n in (8, 4 << 20))
    names = {
        "op": customop.load("scale", OPS / "scale.cc").scale,
        "bound": customop.load("scale_bound", OPS / "scale_bound.cc").scale,
        "by_hand": by_hand.scale,
        "array": array,
        "x": customop.to_tensor(array),
        "leaf": customop.to_tensor(array, stop_gradient=False),
        "torch_x": torch.tensor(array),
        "torch_leaf": torch.tensor(array, requires_grad=True),
        "paddle_x": paddle.to_tensor(array),
        "large_array": large,
        "large": customop.to_tensor(large),
    }
    for what, ours, theirs, peer, target in CALLS:
        if (result := eval(ours, names)) is not None:
            assert result.tolist() == eval(theirs, names).tolist()
        yield Row(what, *seconds_per_call(ours, theirs, names=names), peer, target)
    yield from _string_rows()


def _string_rows() -> Iterator[Row]:
    example = runpy.run_path(str(TOKENIZER))
    names = {"op": example["load"]().tokenize, "in_python": example["in_python"]}
    for count in (1, 10_000):
        texts = names["texts"] = [TEXT] * count
        names |= {"tensor": customop.StringTensor(texts), "array": np.array(texts, "T")}
        for given, kind in ("tensor", "a StringTensor"), ("array", "a NumPy array"):
            assert names["op"](names[given])[0].tolist() == names["in_python"](texts)[0]
            times = seconds_per_call(f"op({given})", "in_python(texts)", names=names)
            yield Row(f"Tokenising {kind} of {count:,}", *times, "re.findall")
