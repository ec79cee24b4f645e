"""Functions of each element. Those that take `out` write to it, if it is given."""

from typing import Any

import numpy as np

from customop.array_math.operands import (
    FLOAT32,
    NUMBERS,
    Array,
    Function,
    Module,
    Number,
    is_narrow,
    narrowed,
    require_one_dtype,
    widened,
)


def store(out: Array, result: Array) -> None:
    if result.shape != out.shape or result.dtype != out.dtype:
        raise ValueError(
            f"the result is {result.dtype}{list(result.shape)}, "
            f"which does not fit in {out.dtype}{list(out.shape)}"
        )
    out[...] = result


def _stored(result: Array, out: Array) -> Array:
    return result if out is None else store(out, result)


def ufunc(name: str) -> Function:
    return lambda xp, *operands, out: getattr(xp, name)(*operands, out=out)


def unary(compute: Function, *, integers: str = "as they are") -> Function:
    """`integers` says what becomes of them: "as they are", "float32" or "unchanged"."""

    def function(xp: Module, x: Array, *settings: Number, out: Array = None) -> Array:
        dtype = x.dtype
        if dtype.kind in "biu":
            if integers == "unchanged":
                return _stored(x.copy(), out)
            if integers == "float32":
                return _stored(compute(xp, x.astype(FLOAT32), *settings, out=None), out)
        elif dtype.itemsize < 4:
            return _stored(compute(xp, x.astype(FLOAT32), *settings, out=None).astype(dtype), out)
        return compute(xp, x, *settings, out=out)

    return function


def predicate(name: str) -> Function:
    return lambda xp, x: getattr(xp, name)(widened(x))


def _paired(x: Any, y: Any) -> tuple[Array, Array]:
    """A scalar takes the tensor's dtype. Of two dtypes, only a complex one absorbs the other."""
    if type(y) in NUMBERS:
        return x, x.dtype.type(y)
    if type(x) in NUMBERS:
        return y.dtype.type(x), y
    if x.dtype.kind != "c" and y.dtype.kind != "c":
        require_one_dtype(x, y)
    return x, y


def binary(compute: Function) -> Function:
    def function(xp: Module, x: Any, y: Any, out: Array = None) -> Array:
        if type(x) is not type(y) or x.dtype is not y.dtype:
            x, y = _paired(x, y)
            if out is not None and x.dtype != y.dtype:
                return store(out, compute(xp, x, y, out=None))
        if is_narrow(x.dtype) and x.dtype == y.dtype:
            result = compute(xp, x.astype(FLOAT32), y.astype(FLOAT32), out=None)
            return _stored(result.astype(x.dtype), out)
        return compute(xp, x, y, out=out)

    return function


def comparison(name: str) -> Function:
    """A scalar is rounded for a float tensor, but not for an integer one: 2 < 2.5."""

    def function(xp: Module, x: Any, y: Any) -> Array:
        tensor, other = (y, x) if type(x) in NUMBERS else (x, y)
        if type(other) in NUMBERS and tensor.dtype.kind in "biu":
            return getattr(xp, name)(x, y)
        return getattr(xp, name)(*map(widened, _paired(x, y)))

    return function


_product = binary(ufunc("multiply"))


def multiply(xp: Module, x: Any, y: Any, out: Array = None) -> Array:
    """A scalar factor keeps float32's precision for a narrower tensor."""
    if type(x) in NUMBERS:
        x, y = y, x
    if type(y) in NUMBERS and is_narrow(x.dtype):
        return _stored((x.astype(FLOAT32) * y).astype(x.dtype), out)
    return _product(xp, x, y, out)


def _require_divisor(y: Array) -> None:
    if y.dtype.kind in "biu" and not y.all():
        raise ValueError("integer division by zero")


def divide(xp: Module, x: Array, y: Array, out: Array) -> Array:
    """Integers divide as they do in C++, towards zero."""
    if x.dtype.kind not in "biu" or y.dtype.kind == "c":
        return xp.divide(x, y, out=out)
    _require_divisor(y)
    return _stored(narrowed((x - xp.fmod(x, y)) // y, x.dtype), out)


def dividing(name: str) -> Function:
    def compute(xp: Module, x: Array, y: Array, out: Array) -> Array:
        _require_divisor(y)
        return getattr(xp, name)(x, y, out=out)

    return compute


def copysign(xp: Module, x: Array, y: Array, out: Array) -> Array:
    if x.dtype.kind == "f":
        return xp.copysign(x, y, out=out)
    return _stored(narrowed(xp.where(y < 0, 0 - abs(x), abs(x)), x.dtype), out)


def atan2(xp: Module, x: Array, y: Array, out: Array) -> Array:
    return xp.arctan2(x, y, dtype=x.dtype if x.dtype.kind == "f" else np.float64)


def absolute(xp: Module, x: Array, out: Array) -> Array:
    return _stored(abs(x), out) if x.dtype.kind == "c" else xp.absolute(x, out=out)


def rsqrt(xp: Module, x: Array, out: Array) -> Array:
    out = xp.sqrt(x, out=xp.empty_like(x) if out is None else out)
    return xp.divide(1, out, out=out)


def _one_plus_exp_of_minus(xp: Module, x: Array) -> Array:
    total = xp.negative(x, out=xp.empty_like(x))
    xp.exp(total, out=total)
    total += 1
    return total


def sigmoid(xp: Module, x: Array, out: Array) -> Array:
    total = _one_plus_exp_of_minus(xp, x)
    return xp.divide(1, total, out=total if out is None else out)


def silu(xp: Module, x: Array, out: Array) -> Array:
    total = _one_plus_exp_of_minus(xp, x)
    return xp.divide(x, total, out=total if out is None else out)


def relu(xp: Module, x: Array, out: Array) -> Array:
    return xp.maximum(x, x.dtype.type(0), out=out)


def clip(xp: Module, x: Array, low: Number, high: Number, out: Array) -> Array:
    if low > high:  # type: ignore[operator]
        raise ValueError(f"the lower bound {low} is above the upper bound {high}")
    if x.dtype.kind in "iu":
        limits = np.iinfo(x.dtype)
        low, high = (min(max(bound, limits.min), limits.max) for bound in (low, high))  # type: ignore[type-var]
    return x.clip(x.dtype.type(low), x.dtype.type(high), out=out)


def power(xp: Module, x: Array, exponent: Number, out: Array) -> Array:
    if exponent == 2:
        return xp.multiply(x, x, out=out)
    return xp.power(x, x.dtype.type(exponent), out=out)


def round_to(xp: Module, x: Array, decimals: int, out: Array) -> Array:
    return _stored(x.round(decimals), out)


def scale(xp: Module, x: Array, by: Number, bias: Number, bias_after: bool, out: Array) -> Array:
    convert = x.dtype.type
    if not bias:
        return xp.multiply(x, convert(by), out=out)
    if bias_after:
        result = xp.multiply(x, convert(by), out=out)
        result += convert(bias)
    else:
        result = xp.add(x, convert(bias), out=out)
        result *= convert(by)
    return result


def where(xp: Module, mask: Array, x: Array, y: Array) -> Array:
    require_mask(mask)
    require_one_dtype(x, y)
    return xp.where(mask, x, y)


def require_mask(mask: Array) -> None:
    if mask.dtype.kind != "b":
        raise ValueError(f"the mask must be bool, got {mask.dtype}")
