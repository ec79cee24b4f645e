"""The rules for axes, indices and dtypes that Paddle's array functions share."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

# An array of NumPy or CuPy, and that module.
Array = Any
Module = Any
Dtype = np.dtype[Any]
Number = bool | int | float | complex
Function = Callable[..., Any]

NUMBERS = (bool, int, float, complex)
FLOAT32 = np.dtype("float32")
INT64 = np.dtype("int64")


def is_narrow(dtype: Dtype) -> bool:
    """Whether it is a float of 16 bits or fewer. Those compute in float32, and round once."""
    return dtype.itemsize < 4 and dtype.kind not in "biu"


def widened(x: Array) -> Array:
    return x.astype(FLOAT32) if is_narrow(x.dtype) else x


def narrowed(result: Array, dtype: Dtype) -> Array:
    if result.dtype == dtype:
        return result
    return (result if dtype.kind in "bc" else result.real).astype(dtype)


def require_one_dtype(first: Array, *others: Array) -> None:
    for other in others:
        if other.dtype != first.dtype:
            raise ValueError(
                f"the tensors must have one dtype, got {first.dtype} and {other.dtype}; cast() one"
            )


def axis_of(axis: Number, rank: int) -> int:
    """The axis counted from the front. A tensor without axes answers to 0 and -1."""
    count = rank or 1
    if type(axis) is not int or not -count <= axis < count:
        raise ValueError(f"axis must be an integer from {-count} to {count - 1}, got {axis}")
    return axis % count


def axes_of(axes: Sequence[int], rank: int) -> tuple[int, ...] | None:
    """The axes to reduce; None is all of them."""
    found = tuple([axis_of(axis, rank) for axis in axes])
    return found if found and rank else None


def require_integers(index: Array) -> None:
    if index.dtype.kind not in "iu":
        raise ValueError(f"the index must hold integers, got {index.dtype}")


def positions(xp: Module, index: Array, size: int) -> Array:
    """`index` as int64 from 0 to `size`. CuPy would wrap an index that is out of range."""
    require_integers(index)
    low, high = (int(index.min()), int(index.max())) if index.size else (0, -1)
    if low < -size or high >= size:
        outside = high if high >= size else low
        raise IndexError(f"index {outside} is out of range for an axis of size {size}")
    index = narrowed(index, INT64)
    return xp.where(index < 0, index + size, index) if low < 0 else index
