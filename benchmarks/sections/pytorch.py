"""Calls on PyTorch tensors, against its own pybind11 extension and a torch.library op over that."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ninja
import torch
from torch.utils import cpp_extension

import customop
from benchmarks.measuring import Row, seconds_per_call

OPS = Path(__file__).parents[1] / "ops"
EXTENSION, LIBRARY = "its pybind11 extension", "torch.library"
LARGE = 1 << 24
CALLED = re.compile(r"\b(f|f_|chain|write)\(")

# What is timed, with `f` for the op; the peer; the target.
CASES = [
    ("Call", "f(x, 0.5)", EXTENSION, 0.9),
    ("Call", "f(x, 0.5)", LIBRARY, None),
    ("Call on a 4-d float64 tensor", "f(doubles, 0.5)", EXTENSION, None),
    ("Call in place", "f_(x, 1.0)", EXTENSION, None),
    ("Call on an input that needs a copy", "f(stepped, 0.5)", EXTENSION, None),
    ("Call on 100k elements", "f(medium, 0.5)", EXTENSION, None),
    ("Call on 16M elements", "f(large, 0.5)", EXTENSION, None),
    ("Call on 16M elements, transposed", "f(large.T, 0.5)", EXTENSION, None),
    ("Call, recording a gradient", "f(leaf, 0.5)", LIBRARY, 0.4),
    ("Call and backward", "grad(f(leaf, 0.5), leaf, x)", LIBRARY, None),
    ("Call and backward of a sum", "grad(f(leaf, 0.5).sum(), leaf)", LIBRARY, None),
    ("8 calls in torch.compile", "chain(x)", LIBRARY, None),
    ("8 calls in torch.compile, and backward", "grad(chain(leaf), leaf, x)", LIBRARY, None),
    ("Call in place in torch.compile, 16M elements", "write(large)", LIBRARY, None),
]


def build_extension(folder: Path) -> Any:
    folder.mkdir(exist_ok=True)
    os.environ["PATH"] += os.pathsep + ninja.BIN_DIR
    sources = [str(OPS / "scale_torch.cc")]
    return cpp_extension.load("scale_torch", sources, ["-O3"], build_directory=str(folder))


def library_ops(extension: Any) -> tuple[Any, Any]:
    """The extension, wrapped as PyTorch's manual says to for gradients and torch.compile."""

    @torch.library.custom_op("peer::scale", mutates_args=())
    def scale(x: torch.Tensor, a: float) -> torch.Tensor:
        return extension.scale(x, a)

    @torch.library.custom_op("peer::scale_", mutates_args=["x"])
    def scale_(x: torch.Tensor, a: float) -> None:
        extension.scale_(x, a)

    def remember(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.a = inputs[1]

    scale.register_fake(lambda x, a: x.new_empty(x.shape))
    scale.register_autograd(lambda ctx, dy: (scale(dy, ctx.a), None), setup_context=remember)
    return scale, scale_


def interfaces(scale: Any, scale_: Any) -> dict[str, Any]:
    def chain(x: torch.Tensor) -> torch.Tensor:
        for _ in range(8):
            x = scale(x, 0.5)
        return x

    def write(x: torch.Tensor) -> None:
        scale_(x, 1.0)

    # Contenders that shared a code object would pay for each other's guards.
    for function in chain, write:
        function.__code__ = function.__code__.replace()
    compiled = {f.__name__: torch.compile(f, fullgraph=True, dynamic=False) for f in (chain, write)}
    return {"f": scale, "f_": scale_, **compiled}


def rows(scratch: Path) -> Iterator[Row]:
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(scratch / "inductor")
    ops = customop.load("scale", [OPS / "scale.cc", OPS / "scale_in_place.cc"])
    extension = build_extension(scratch / "extension")
    ours = interfaces(ops.scale, ops.scale_)
    peers = {
        EXTENSION: {"f": extension.scale, "f_": extension.scale_},
        LIBRARY: interfaces(*library_ops(extension)),
    }
    names = {
        "grad": torch.autograd.grad,
        "x": torch.ones(8),
        "leaf": torch.ones(8, requires_grad=True),
        "doubles": torch.ones(2, 3, 2, 2, dtype=torch.float64),
        "stepped": torch.ones(16)[::2],
        "medium": torch.ones(100_000),
        "large": torch.ones(LARGE).view(4096, -1),
    }
    for what, statement, peer, target in CASES:
        contenders = {
            f"{side}_{name}": function
            for side, functions in (("our", ours), ("peer", peers[peer]))
            for name, function in functions.items()
        }
        statements = (CALLED.sub(rf"{side}_\g<0>", statement) for side in ("our", "peer"))
        yield Row(what, *seconds_per_call(*statements, names=names | contenders), peer, target)
