"""Functions that rearrange elements.

A result that lies in the first argument's memory becomes a view of that tensor, so each function
here gives a view exactly where Paddle's does, and a copy elsewhere.
"""

from itertools import accumulate
from math import prod

from customop.array_math.operands import Array, Function, Module, axis_of, require_one_dtype

Integers = tuple[int, ...]


def squeeze(xp: Module, x: Array, axes: Integers) -> Array:
    named = [axis_of(axis, x.ndim) for axis in axes] or range(x.ndim)
    return x.reshape([size for axis, size in enumerate(x.shape) if size != 1 or axis not in named])


def unsqueeze(xp: Module, x: Array, axes: Integers) -> Array:
    shape = list(x.shape)
    for axis in axes:
        shape.insert(axis_of(axis, len(shape) + 1), 1)
    return x.reshape(shape)


def flatten(xp: Module, x: Array, first: int, last: int) -> Array:
    first, last = axis_of(first, x.ndim), axis_of(last, x.ndim)
    if first > last:
        raise ValueError(f"the first axis {first} comes after the last axis {last}")
    return x.reshape(*x.shape[:first], prod(x.shape[first : last + 1]), *x.shape[last + 1 :])


def transpose(xp: Module, x: Array, order: Integers) -> Array:
    return x.transpose(order)


def window(
    xp: Module, x: Array, axes: Integers, starts: Integers, ends: Integers, dropped: Integers
) -> Array:
    if not len(axes) == len(starts) == len(ends):
        raise ValueError(f"got {len(axes)} axes, {len(starts)} starts and {len(ends)} ends")
    ranges = [slice(None)] * x.ndim
    for axis, start, end in zip(axes, starts, ends, strict=True):
        ranges[axis_of(axis, x.ndim)] = slice(start, end)
    view = x[(*ranges, ...)]
    return view.squeeze(dropped) if dropped else view


def unbind(xp: Module, x: Array, axis: int) -> list[Array]:
    before = (slice(None),) * axis_of(axis, x.ndim)
    return [x[(*before, i, ...)] for i in range(x.shape[axis])]


def split(xp: Module, x: Array, sections: Integers, axis: int) -> list[Array]:
    axis = axis_of(axis, x.ndim)
    rest = x.shape[axis] - sum(size for size in sections if size != -1)
    sizes = [rest if size == -1 else size for size in sections]
    if sum(sizes) != x.shape[axis] or min(sizes, default=0) < 0 or sections.count(-1) > 1:
        raise ValueError(f"sections {list(sections)} do not add up to {x.shape[axis]}")
    return [part.copy() for part in xp.split(x, list(accumulate(sizes[:-1])), axis)]


def split_with_num(xp: Module, x: Array, count: int, axis: int) -> list[Array]:
    size = x.shape[axis_of(axis, x.ndim)]
    if count < 1 or size % count:
        raise ValueError(f"an axis of size {size} does not split into {count} equal parts")
    return split(xp, x, (size // count,) * count, axis)


def joining(name: str) -> Function:
    def function(xp: Module, xs: list[Array], axis: int) -> Array:
        if not xs:
            raise ValueError("needs at least one tensor")
        require_one_dtype(*xs)
        return getattr(xp, name)(xs, axis)

    return function


def expand(xp: Module, x: Array, shape: Integers) -> Array:
    own = (-1,) * (len(shape) - x.ndim) + x.shape
    sizes = [kept if size == -1 else size for size, kept in zip(shape, own, strict=False)]
    return xp.broadcast_to(x, sizes).copy()


def tile(xp: Module, x: Array, repeats: Integers) -> Array:
    return xp.tile(x, repeats) if repeats else x.copy()


def flip(xp: Module, x: Array, axes: Integers) -> Array:
    return xp.flip(x, axes).copy()


def roll(xp: Module, x: Array, shifts: Integers, axes: Integers) -> Array:
    if len(shifts) != (len(axes) or 1):
        raise ValueError(f"got {len(shifts)} shifts for {len(axes)} axes")
    return xp.roll(x, shifts, axes) if axes else xp.roll(x, shifts[0])


def triangle(name: str) -> Function:
    def function(xp: Module, x: Array, diagonal: int) -> Array:
        if x.ndim < 2:
            raise ValueError(f"needs two axes or more, got the shape {list(x.shape)}")
        return getattr(xp, name)(x, diagonal)

    return function


def _strided(xp: Module, base: Array, copy: Array, offset: int, strides: Integers) -> Array:
    """The view that `copy` was made from, as bytes, with one more axis for those of an element."""
    memory = base.reshape(-1)[offset:].view("uint8")
    return xp.lib.stride_tricks.as_strided(memory, (*copy.shape, copy.itemsize), (*strides, 1))


def require_unchanged(xp: Module, base: Array, copy: Array, offset: int, strides: Integers) -> None:
    view = _strided(xp, base, copy, offset, strides)
    if not (view == copy.view("uint8").reshape(view.shape)).all():
        raise ValueError(
            "cannot write through this slice or transpose: it is a dense copy, and it or its base "
            "has been changed through data(); take it again, or write to its contiguous()"
        )


def write_back(xp: Module, base: Array, copy: Array, offset: int, strides: Integers) -> None:
    view = _strided(xp, base, copy, offset, strides)
    view[...] = copy.view("uint8").reshape(view.shape)


def read_again(xp: Module, base: Array, copy: Array, offset: int, strides: Integers) -> None:
    view = _strided(xp, base, copy, offset, strides)
    copy.view("uint8").reshape(view.shape)[...] = view
