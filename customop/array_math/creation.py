"""Functions that make ranges and random tensors."""

from math import ceil
from typing import Any

import numpy as np

from customop.array_math.operands import FLOAT32, INT64, Array, Dtype, Module, narrowed

Shape = tuple[int, ...]


def arange(xp: Module, start: float, end: float, step: float, dtype: Dtype | None) -> Array:
    dtype = FLOAT32 if dtype is None else dtype
    if not step:
        raise ValueError("the step is 0")
    if all(type(value) is int for value in (start, end, step)):
        return narrowed(xp.arange(start, end, step), dtype)
    count = max(ceil((end - start) / step), 0)
    return narrowed(start + step * xp.arange(count, dtype="float64"), dtype)


def _generator(xp: Module, seed: int) -> Any:
    """Seed 0 draws from the library's global generator, which `xp.random.seed` controls."""
    return xp.random.RandomState(seed % 2**32) if seed else xp.random


def randint(xp: Module, low: int, high: int, shape: Shape, dtype: Dtype | None) -> Array:
    return narrowed(xp.asarray(xp.random.randint(low, high, shape)), dtype or INT64)


def randperm(xp: Module, count: int, dtype: Dtype | None) -> Array:
    return narrowed(xp.random.permutation(count), dtype or INT64)


def uniform(
    xp: Module, shape: Shape, dtype: Dtype | None, low: float, high: float, seed: int
) -> Array:
    dtype = FLOAT32 if dtype is None else dtype
    values = xp.asarray(_generator(xp, seed).uniform(low, high, shape)).astype(dtype, copy=False)
    # Rounding can reach the upper bound, which is excluded.
    return (
        xp.minimum(values, np.nextafter(dtype.type(high), dtype.type(low)))
        if low < high
        else values
    )


def gaussian(
    xp: Module, shape: Shape, mean: float, deviation: float, seed: int, dtype: Dtype | None
) -> Array:
    return narrowed(
        xp.asarray(_generator(xp, seed).normal(mean, deviation, shape)), dtype or FLOAT32
    )
