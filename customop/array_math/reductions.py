"""Functions that run along an axis: sums, extremes, sorts and products of matrices."""

from math import prod

from customop.array_math.operands import (
    INT64,
    Array,
    Dtype,
    Function,
    Module,
    axes_of,
    axis_of,
    narrowed,
    require_one_dtype,
    widened,
)

Axes = tuple[int, ...]


def reduction(method: str) -> Function:
    def function(xp: Module, x: Array, axes: Axes, keepdim: bool) -> Array:
        result = getattr(widened(x), method)(axes_of(axes, x.ndim), keepdims=keepdim)
        return result if method in ("all", "any") else narrowed(result, x.dtype)

    return function


def total(xp: Module, x: Array, axes: Axes, dtype: Dtype | None, keepdim: bool) -> Array:
    if dtype is None:
        dtype = INT64 if x.dtype.char in "?i" else x.dtype
    else:
        x = narrowed(x, dtype)
    return narrowed(widened(x).sum(axes_of(axes, x.ndim), keepdims=keepdim), dtype)


def product(xp: Module, x: Array, axes: Axes, keepdim: bool, reduce_all: bool) -> Array:
    over = None if reduce_all else axes_of(axes, x.ndim)
    return narrowed(widened(x).prod(over, keepdims=keepdim), x.dtype)


def mean(xp: Module, x: Array, axes: Axes, keepdim: bool) -> Array:
    over = axes_of(axes, x.ndim)
    count = x.size if over is None else prod([x.shape[axis] for axis in over])
    return narrowed(widened(x).sum(over, keepdims=keepdim) / count, x.dtype)


def position(method: str) -> Function:
    def function(
        xp: Module, x: Array, axis: int, keepdim: bool, flatten: bool, dtype: Dtype | None
    ) -> Array:
        along = None if flatten or not x.ndim else axis_of(axis, x.ndim)
        found = getattr(widened(x), method)(along, keepdims=keepdim)
        return narrowed(found, INT64 if dtype is None else dtype)

    return function


def cumsum(xp: Module, x: Array, axis: int, flatten: bool, exclusive: bool, reverse: bool) -> Array:
    values = widened(x.ravel() if flatten or not x.ndim else x)
    axis = axis_of(axis, values.ndim)
    result = sums = xp.empty_like(values)
    if reverse:
        values, sums = xp.flip(values, axis), xp.flip(sums, axis)
    if exclusive:
        before = (slice(None),) * axis
        sums[(*before, slice(1))] = 0
        values, sums = values[(*before, slice(-1))], sums[(*before, slice(1, None))]
    values.cumsum(axis, values.dtype, sums)
    return narrowed(result if flatten else result.reshape(x.shape), x.dtype)


def softmax(xp: Module, x: Array, axis: int) -> Array:
    values = widened(x if x.ndim else x.ravel())
    axis = axis_of(axis, x.ndim)
    if not x.size:
        return x.copy()
    result = values - values.max(axis, keepdims=True)
    xp.exp(result, out=result)
    result /= result.sum(axis, keepdims=True)
    return narrowed(result.reshape(x.shape), x.dtype)


def _order(xp: Module, x: Array, axis: int, descending: bool) -> Array:
    """Equal elements keep their order, so the answer is the same on every machine."""
    if descending:
        backwards = _order(xp, xp.flip(x, axis), axis, False)
        return x.shape[axis] - 1 - xp.flip(backwards, axis)
    return xp.argsort(x, axis, kind="stable")


def topk(xp: Module, x: Array, k: int | None, axis: int, largest: bool) -> list[Array]:
    axis = axis_of(axis, x.ndim)
    if not x.ndim:
        return [x.copy(), xp.zeros((), INT64)]
    if k is not None and not 0 <= k <= x.shape[axis]:
        raise ValueError(f"k must be from 0 to {x.shape[axis]}, got {k}")
    order = _order(xp, widened(x), axis, largest)[(*(slice(None),) * axis, slice(k))]
    return [x[order] if x.ndim == 1 else xp.take_along_axis(x, order, axis), order]


def argsort(xp: Module, x: Array, axis: int, descending: bool) -> list[Array]:
    return topk(xp, x, None, axis, descending)


def matmul(xp: Module, x: Array, y: Array, transpose_x: bool, transpose_y: bool) -> Array:
    require_one_dtype(x, y)
    left, right = widened(x), widened(y)
    if transpose_x and x.ndim > 1:
        left = left.swapaxes(-1, -2)
    if transpose_y and y.ndim > 1:
        right = right.swapaxes(-1, -2)
    return narrowed(left @ right, x.dtype)
