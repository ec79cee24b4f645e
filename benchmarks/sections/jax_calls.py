"""Calls on JAX arrays, against the multiply that JAX has built in."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

import customop
from benchmarks.measuring import Row, seconds_per_call

SOURCE = Path(__file__).parents[1] / "ops" / "scale.cc"

Function = Callable[[Any], Any]


def gradient(function: Function) -> Any:
    return jax.grad(lambda x: (function(x) ** 2).sum())


def loop(function: Function) -> Function:
    return lambda x: jax.lax.fori_loop(0, 1000, lambda _, x: function(x), x)


# What is timed, how the function is wrapped, the input's shape, and the target.
CASES: list[tuple[str, Callable[[Function], Any], tuple[int, ...], float | None]] = [
    ("Call in jax.jit", jax.jit, (8,), 1.3),
    ("Call in jax.jit, 64k elements", jax.jit, (1 << 16,), None),
    ("Call in jax.jit, 16M elements", jax.jit, (1 << 24,), None),
    ("1,000 calls in one jitted loop", lambda f: jax.jit(loop(f)), (8,), None),
    ("Eager call", lambda f: f, (8,), None),
    ("Eager call, 16M elements", lambda f: f, (1 << 24,), None),
    ("jit of grad", lambda f: jax.jit(gradient(f)), (8,), None),
    ("jit of grad, 1M elements", lambda f: jax.jit(gradient(f)), (1 << 20,), None),
    ("Eager grad", gradient, (8,), None),
    ("jit of vmap, 1,000 rows of 8", lambda f: jax.jit(jax.vmap(f)), (1000, 8), None),
    ("jit of vmap, 256 rows of 4,096", lambda f: jax.jit(jax.vmap(f)), (256, 4096), None),
    ("Eager vmap, 16 rows of 8", jax.vmap, (16, 8), None),
]


def rows(scratch: Path) -> Iterator[Row]:
    scale = customop.load("scale", SOURCE).scale
    for what, wrap, shape, target in CASES:
        names = {
            "ours": wrap(lambda x: scale(x, 1.001)),
            "peer": wrap(lambda x: x * 1.001),
            "x": jnp.ones(shape, jnp.float32),
        }
        ours, peer = seconds_per_call(
            "ours(x).block_until_ready()", "peer(x).block_until_ready()", names=names
        )
        yield Row(what, ours, peer, "built-in", target)
