"""Array math inside a kernel, on Paddle tensors, against the same source built with Paddle."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import paddle

import customop
from benchmarks import paddle_build
from benchmarks.measuring import Row, seconds_per_call

SOURCE = Path(__file__).parent.parent / "ops/array_math.cc"
# In the order of the source's cases.
KERNELS = [
    "add",
    "six elementwise functions",
    "gather, slice and concat",
    "cumsum, sum and max",
    "argmax and sum of each row",
    "masked_select",
    "argsort",
    "matmul",
    "transpose",
    "put_along_axis",
]


def rows(scratch: Path) -> Iterator[Row]:
    ours = customop.load("array_math", SOURCE).math
    peer = paddle_build.build("array_math", [SOURCE], scratch / "paddle_array_math").math
    random = np.random.default_rng(0)
    for shape in (4, 6), (5000, 200):
        x = paddle.to_tensor(random.normal(1, 1, shape).astype("float32"))
        index = paddle.to_tensor(random.integers(0, shape[0], shape[0]))
        names = {"ours": ours, "peer": peer, "x": x, "index": index}
        for which, kernel in enumerate(KERNELS):
            np.testing.assert_allclose(ours(x, index, which), peer(x, index, which), 1e-3, 1e-3)
            calls = (f"{op}(x, index, {which})" for op in ("ours", "peer"))
            what = f"Array math, {shape[0]:,} x {shape[1]}: {kernel}"
            yield Row(what, *seconds_per_call(*calls, names=names), "Paddle's build")
