"""Functions that read or write the elements that an index tensor names."""

from math import prod

import numpy as np

from customop.array_math.elementwise import require_mask
from customop.array_math.operands import (
    Array,
    Module,
    axis_of,
    narrowed,
    positions,
    require_integers,
    require_one_dtype,
    widened,
)

# The values of put_along_axis's `reduce`, and the ufunc for each.
REDUCTIONS = {
    "add": "add",
    "mean": "add",
    "mul": "multiply",
    "multiply": "multiply",
    "amax": "maximum",
    "amin": "minimum",
}


def _rows(index: Array) -> Array:
    """Paddle takes a column for a list."""
    if index.ndim == 2 and index.shape[1] == 1:
        return index.ravel()
    if index.ndim > 1:
        raise ValueError(f"the index must have one axis, got the shape {list(index.shape)}")
    return index


def _require_shape(values: Array, shape: tuple[int, ...]) -> None:
    if values.shape != shape:
        raise ValueError(f"the values must have the shape {list(shape)}, got {list(values.shape)}")


def gather(xp: Module, x: Array, index: Array, axis: int) -> Array:
    axis, index = axis_of(axis, x.ndim), _rows(index)
    if xp is not np:
        index = positions(xp, index, x.shape[axis])
    require_integers(index)
    return x.take(index, axis)


def _coordinates(xp: Module, x: Array, index: Array) -> tuple[Array, ...]:
    if not index.ndim or index.shape[-1] > x.ndim:
        raise ValueError(f"an index of shape {list(index.shape)} does not fit {list(x.shape)}")
    return tuple(positions(xp, index[..., i], x.shape[i]) for i in range(index.shape[-1]))


def gather_nd(xp: Module, x: Array, index: Array) -> Array:
    where = _coordinates(xp, x, index)
    return x[where] if where else xp.broadcast_to(x, index.shape[:-1] + x.shape).copy()


def _offsets(xp: Module, x: Array, index: Array, axis: int) -> Array:
    """Where in flat `x` each element of `index` points. Its other axes may be shorter than x's."""
    axis = axis_of(axis, x.ndim)
    others = [other for other in range(x.ndim) if other != axis]
    if index.ndim != x.ndim or any(index.shape[other] > x.shape[other] for other in others):
        raise ValueError(f"an index of shape {list(index.shape)} does not fit {list(x.shape)}")
    offsets = positions(xp, index, x.shape[axis] if x.ndim else 1) * prod(x.shape[axis + 1 :])
    for other in others:
        steps = xp.arange(index.shape[other]) * prod(x.shape[other + 1 :])
        offsets += steps.reshape(-1, *[1] * (x.ndim - 1 - other))
    return offsets


def take_along_axis(xp: Module, x: Array, index: Array, axis: int) -> Array:
    return x.take(_offsets(xp, x, index, axis))


def masked_select(xp: Module, x: Array, mask: Array) -> Array:
    require_mask(mask)
    if x.shape != mask.shape:
        x, mask = xp.broadcast_arrays(x, mask)
    # Several times as fast as x[mask], unless the mask has long runs.
    return x.ravel().take(mask.ravel().nonzero()[0])


def nonzero(xp: Module, x: Array) -> Array:
    return xp.argwhere(x).copy()


def _combine(xp: Module, ufunc: str, x: Array, where: Array, values: Array) -> None:
    wide = widened(x)
    getattr(xp, ufunc).at(wide, where, widened(values))
    if wide is not x:
        x[...] = wide.astype(x.dtype)


def put_along_axis_(
    xp: Module, x: Array, index: Array, values: Array, axis: int, reduce: str, include_self: bool
) -> None:
    if reduce != "assign" and reduce not in REDUCTIONS:
        raise ValueError(f"reduce must be assign or one of {', '.join(REDUCTIONS)}, got {reduce!r}")
    require_one_dtype(x, values)
    offsets = _offsets(xp, x, index, axis).ravel()
    if values.size == 1:
        values = xp.broadcast_to(values.reshape(()), index.shape)
    elif values.ndim == index.ndim:
        values = values[tuple(map(slice, index.shape))]
    _require_shape(values, index.shape)
    flat, values = x.reshape(-1), values.flatten()
    if reduce == "assign":
        flat[offsets] = values
        return
    if not include_self:
        flat[offsets] = {"add": 0, "multiply": 1}.get(REDUCTIONS[reduce], values)
    _combine(xp, REDUCTIONS[reduce], flat, offsets, values)
    if reduce == "mean" and offsets.size:
        sums, counts = widened(flat[offsets]), xp.bincount(offsets)[offsets] + include_self
        flat[offsets] = narrowed(sums // counts if x.dtype.kind in "iu" else sums / counts, x.dtype)


def index_add_(xp: Module, x: Array, index: Array, values: Array, axis: int) -> None:
    require_one_dtype(x, values)
    axis = axis_of(axis, x.ndim)
    index = positions(xp, _rows(index), x.shape[axis]).ravel()
    _require_shape(values, (*x.shape[:axis], index.size, *x.shape[axis + 1 :]))
    _combine(xp, "add", x, (*(slice(None),) * axis, index), values)


def scatter_(xp: Module, x: Array, index: Array, updates: Array, overwrite: bool) -> None:
    require_one_dtype(x, updates)
    index = positions(xp, _rows(index), len(x))
    updates = updates[: index.size] if index.ndim else updates
    _require_shape(updates, index.shape + x.shape[1:])
    if overwrite:
        x[index] = updates
    else:
        updates = updates.copy()
        x[index] = 0
        _combine(xp, "add", x, index, updates)


def scatter_nd_add_(xp: Module, x: Array, index: Array, updates: Array) -> None:
    require_one_dtype(x, updates)
    where = _coordinates(xp, x, index)
    _require_shape(updates, index.shape[:-1] + x.shape[len(where) :])
    if where:
        _combine(xp, "add", x, where, updates)
    else:
        x += narrowed(widened(updates).sum(tuple(range(index.ndim - 1))), x.dtype)
