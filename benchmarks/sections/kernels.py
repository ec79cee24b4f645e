"""parallel_for against a plain loop, and the examples against the same work composed from calls."""

import runpy
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

import customop
from benchmarks.measuring import Row, seconds_per_call

ROOT = Path(__file__).parents[2]


def loop_rows() -> Iterator[Row]:
    busy = customop.load("busy", ROOT / "benchmarks/ops/busy.cc").busy
    for size, target in (8, 1.02), (3_000, None), (1_000_000, round(1 / 1.8, 3)):
        names = {"busy": busy, "x": np.ones(size, np.float32)}
        times = seconds_per_call("busy(x, 200)", "busy(x, 0)", names=names)
        yield Row(f"parallel_for, {size:,} elements, grain 200", *times, "a plain loop", target)


def example(name: str) -> dict:
    names = runpy.run_path(str(ROOT / "examples" / name / "run.py"))
    return names | {"ours": names["load"]()}


def rms_norm_rows() -> Iterator[Row]:
    names = example("rms_norm") | {"grad": torch.autograd.grad}
    for dtype in torch.float32, torch.bfloat16:
        for shape in (4, 768), (512, 1000), (8192, 4096):
            x, weight = torch.randn(shape, dtype=dtype), torch.randn(shape[1], dtype=dtype)
            names |= {
                "x": x,
                "w": weight,
                "leaves": [t.clone().requires_grad_() for t in (x, weight)],
            }
            for what, call in ("", "{}(x, w)"), (" and backward", "grad({}(*leaves), leaves, x)"):
                times = seconds_per_call(call.format("ours"), call.format("composed"), names=names)
                title = f"RMSNorm{what}, {str(dtype).removeprefix('torch.')} {list(shape)}"
                yield Row(title, *times, "eager PyTorch", 0.5)


def nms_rows() -> Iterator[Row]:
    names = example("nms")
    for count in 50, 2_000, 20_000:
        names["found"] = names["detections"](count)
        times = seconds_per_call("ours(*found)", "composed(*found)", names=names)
        yield Row(f"Non-maximum suppression, {count:,} boxes", *times, "NumPy", 0.5)


def rows(scratch: Path) -> Iterator[Row]:
    yield from loop_rows()
    yield from rms_norm_rows()
    yield from nms_rows()
