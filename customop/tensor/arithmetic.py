"""Arithmetic on tensors, with its gradients. Those are arithmetic too, so they have their own."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from customop.frameworks import NUMPY
from customop.runtime.native import TensorBase, empty_tensor, ufunc_on_alike
from customop.tensor import dtypes, memory
from customop.tensor.computing import compute
from customop.tensor.dtypes import COMPLEX, FLOAT, INTEGER, KINDS, SCALAR_KINDS
from customop.tensor.graph import Node, Saved
from customop.tensor.places import Device, spell

Axes = int | Sequence[int] | None
Shape = tuple[int, ...]


class Partial(NamedTuple):
    """One operand's gradient: a function of the cotangent, and of the operands at `reads`."""

    rule: Callable[..., Any]
    reads: tuple[int, ...] = ()


def _base_gradient(g: Any, x: Any, y: Any) -> Any:
    # Where y is 0 the gradient is too, even if x ** -1 is infinite.
    return g * y * x ** (y - _indicator(y != 0, g))


def _exponent_gradient(g: Any, x: Any, y: Any) -> Any:
    x = x if isinstance(x, TensorBase) else memory.filled((), x, g._code, g._device)
    return g * x**y * unary("log", x + _indicator(x == 0, g))


def _indicator(truth: Any, like: Any) -> Any:
    return convert(truth, like._code, like._device) if isinstance(truth, TensorBase) else truth


# By the name of NumPy's function. Comparisons have no partials.
PARTIALS: dict[str, tuple[Partial, ...]] = {
    "add": (Partial(lambda g: g), Partial(lambda g: g)),
    "subtract": (Partial(lambda g: g), Partial(lambda g: -g)),
    "multiply": (Partial(lambda g, y: g * y, (1,)), Partial(lambda g, x: g * x, (0,))),
    "divide": (
        Partial(lambda g, y: g / y, (1,)),
        Partial(lambda g, x, y: -g / y * (x / y), (0, 1)),
    ),
    "power": (Partial(_base_gradient, (0, 1)), Partial(_exponent_gradient, (0, 1))),
    "negative": (Partial(lambda g: -g),),
    "absolute": (Partial(lambda g, x: g * unary("sign", x), (0,)),),
    "sign": (Partial(lambda g: g * 0),),
    "log": (Partial(lambda g, x: g / x, (0,)),),
}
OPERATORS = {name for name, partials in PARTIALS.items() if len(partials) == 2} | {
    *("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
}


def _record(name: str, result: Any, operands: Sequence[Any], partials: Sequence[Partial]) -> Any:
    edges, steps = [], []
    reads: set[int] = set()
    refused = False
    for operand, partial in zip(operands, partials, strict=True):
        if isinstance(operand, TensorBase) and operand._edge:
            edges.append(operand._edge)
            steps.append((partial, operand._shape))
            reads.update(partial.reads)
            refused |= bool(partial.reads) and KINDS[operand._code] == COMPLEX
    saved: list[Any] = [None] * len(operands)
    for index in reads:
        operand = operands[index]
        saved[index] = Saved(operand, operand._edge) if isinstance(operand, TensorBase) else operand

    def rule(cotangents: list[Any], values: list[Any]) -> list[Any]:
        if refused:
            raise NotImplementedError(f"{name}(): complex tensors get no gradient through it")
        return [
            _sum_to(function(cotangents[0], *map(values.__getitem__, indices)), shape)
            for (function, indices), shape in steps
        ]

    result._edge = Node(name, rule, edges, saved), 0
    return result


def _record_linear(name: str, result: Any, x: Any, transpose: Callable[[Any], Any]) -> Any:
    if x._edge and KINDS[result._code] >= FLOAT:
        result._edge = Node(name, lambda cotangents, _: (transpose(cotangents[0]),), (x._edge,)), 0
    return result


def convert(x: Any, code: int, device: Device) -> Any:
    """Always a copy."""
    if not x._edge:
        return memory.converted(x, code, device)
    back = x._code, x._device
    return _record_linear("to", memory.converted(x, code, device), x, lambda g: convert(g, *back))


def _as(x: Any, code: int, device: Device) -> Any:
    return x if x._code == code and x._device == device else convert(x, code, device)


def unary(name: str, x: Any) -> Any:
    code = x._code
    if name == "absolute" and KINDS[code] == COMPLEX:
        code = dtypes.FLOAT32 if code == dtypes.COMPLEX64 else dtypes.FLOAT64
    result = compute(name, x._shape, code, x._device, x)
    return _record(name, result, (x,), PARTIALS[name]) if x._edge else result


def _operand(value: Any, device: Device) -> Any:
    """A tensor or a Python number, or else None."""
    if isinstance(value, TensorBase):
        return value if value._code in KINDS else None
    if isinstance(value, np.ndarray):
        try:
            return memory.from_array(NUMPY.unwrap(value, False), device)
        except TypeError:
            kind = f"{type(value).__name__} of {value.dtype}"
            raise TypeError(f"cannot combine a Tensor and a {kind}; pass plain numbers") from None
    if isinstance(value, list | tuple) or hasattr(value, "__dlpack__"):
        # Left to Python, `*` would repeat a list and `==` would say False.
        kind = f"{type(value).__module__}.{type(value).__name__}".removeprefix("builtins.")
        raise TypeError(f"cannot combine a Tensor and a {kind}; use to_tensor()")
    if isinstance(value, np.generic):
        value = value.item()
    return next((kind(value) for kind in SCALAR_KINDS if isinstance(value, kind)), None)


def _common_device(x: Any, y: Any) -> Any:
    if x._device != y._device and x._shape and y._shape:
        raise ValueError(
            f"cannot combine tensors on {spell(x._device)} and {spell(y._device)}; move one with"
            " to()"
        )
    return (x if x._shape else y)._device


def binary(name: str, reflected: bool = False) -> Callable[[Any, Any], Any]:
    """The method for `name(x, y)`, or `name(y, x)` if reflected. Only `x` need be a tensor."""
    ufunc, partials = getattr(np, name), PARTIALS.get(name)
    if partials is None:
        return lambda x, y: _binary(name, x, y, reflected)

    def method(x: Any, y: Any) -> Any:
        result = ufunc_on_alike(ufunc, y, x) if reflected else ufunc_on_alike(ufunc, x, y)
        if result is None:
            return _binary(name, x, y, reflected)
        if x._edge or (type(y) not in SCALAR_KINDS and y._edge):
            return _record(name, result, (y, x) if reflected else (x, y), partials)
        return result

    return method


def _binary(name: str, x: Any, y: Any, reflected: bool) -> Any:
    shape, code, device = x._layout
    if type(y) not in SCALAR_KINDS and (y := _operand(y, device)) is None:
        return NotImplemented
    kind = SCALAR_KINDS.get(type(y))
    mixed = kind is None and y._code != code
    if kind is not None:
        code = dtypes.with_scalar(code, kind)
    else:
        if mixed:
            code = dtypes.with_tensor(code, not shape, y._code, not y._shape)
        if y._device != device:
            device = _common_device(x, y)
        if y._shape != shape:
            shape = np.broadcast_shapes(shape, y._shape)
    if name == "divide" and KINDS[code] <= INTEGER:
        code = dtypes.FLOAT32
    partials = PARTIALS.get(name)
    if partials and code in dtypes.SMALL_FLOATS and (name == "power" or mixed):
        # Rounding an operand first, or a term of a power's gradient, could lose all of it.
        x, y = (v if type(v) in SCALAR_KINDS else _as(v, dtypes.FLOAT32, device) for v in (x, y))
        return _as(_binary(name, x, y, reflected), code, device)
    # Integers are compared as they are, since one may not fit in the other's dtype.
    exact = mixed and not partials and KINDS[code] <= INTEGER
    x = _as(x, x._code if exact else code, device)
    if kind is None:
        y = _as(y, y._code if exact else code, device)
    elif not partials and code in dtypes.SMALL_FLOATS:
        y = memory.filled((), y, code, device)
    operands = (y, x) if reflected else (x, y)
    result = compute(name, shape, code if partials else dtypes.CODES["bool"], device, *operands)
    if partials and (x._edge or (kind is None and y._edge)):
        return _record(name, result, operands, partials)
    return result


def _reshaped(x: Any, shape: Shape) -> Any:
    if shape == (before := x._shape):
        return x
    result = empty_tensor(shape, x._code, x._device)
    result._copy_from(x)
    return _record_linear("reshape", result, x, lambda g: _reshaped(g, before))


def _broadcast(x: Any, shape: Shape) -> Any:
    before = x._shape
    result = compute("positive", shape, x._code, x._device, x)
    return _record_linear("broadcast", result, x, lambda g: _sum_to(g, before))


def _sum_to(x: Any, shape: Shape) -> Any:
    """Undoes broadcasting from `shape`."""
    if x._shape == shape:
        return x
    padded = (1,) * (len(x._shape) - len(shape)) + shape
    axes = [axis for axis, size in enumerate(padded) if size != x._shape[axis]]
    return _reshaped(total(x, axes, False) if axes else x, shape)


def _axes(x: Any, axis: Axes) -> tuple[int, ...]:
    rank = len(x._shape)
    # As in Paddle, an empty list means all the axes.
    return (axis is not None and normalize_axis_tuple(axis, rank)) or tuple(range(rank))


def total(x: Any, axis: Axes, keepdim: bool) -> Any:
    before, code, axes = x._shape, x._code, _axes(x, axis)
    kept = tuple([1 if axis in axes else size for axis, size in enumerate(before)])
    shape = kept if keepdim else tuple([n for axis, n in enumerate(kept) if axis not in axes])
    if KINDS[code] <= INTEGER and dtypes.NAMES[code] != "uint64":
        code = dtypes.DEFAULTS[INTEGER]
    wide = dtypes.numpy_dtype(dtypes.FLOAT32 if code in dtypes.SMALL_FLOATS else code)
    # Only along the last axes does NumPy add in pairs. Elsewhere a float32 total stalls at 2**24.
    if KINDS[code] >= FLOAT and axes and min(axes) < len(before) - len(axes):
        wide = np.promote_types(wide, np.float64)
    result = compute("sum", shape, code, x._device, x, axis=axes, keepdims=keepdim, dtype=wide)
    # A 0-d cotangent broadcasts as it is.
    aligned = kept if shape else ()
    return _record_linear("sum", result, x, lambda g: _broadcast(_reshaped(g, aligned), before))


def mean(x: Any, axis: Axes, keepdim: bool) -> Any:
    code, device = x._code, x._device
    axes = _axes(x, axis)
    count = prod(x._shape[axis] for axis in axes)
    # The total may not fit in the dtype, though the mean does.
    if KINDS[code] <= INTEGER:
        x, code = convert(x, dtypes.FLOAT64, device), dtypes.FLOAT32
    elif code in dtypes.SMALL_FLOATS:
        x = convert(x, dtypes.FLOAT32, device)
    return _as(total(x, axes, keepdim) / count, code, device)
