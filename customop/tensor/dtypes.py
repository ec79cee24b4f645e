"""Dtypes by the runtime's codes, and the dtype that arithmetic gives, which is Paddle's."""

from functools import cache
from typing import Any

import numpy as np

from customop.ops.shapes import DTYPE_NAMES, dtype_name
from customop.runtime import native

CODES = {name: code for name, code in native.DTYPES.items() if name not in ("undefined", "pstring")}
NAMES = DTYPE_NAMES

BOOL, INTEGER, FLOAT, COMPLEX = range(4)
KINDS = {
    code: COMPLEX if "complex" in name else FLOAT if "float" in name else int("int" in name)
    for name, code in CODES.items()
}
SCALAR_KINDS = {bool: BOOL, int: INTEGER, float: FLOAT, complex: COMPLEX}
#: The dtype of Python's numbers, by kind.
DEFAULTS = tuple(CODES[name] for name in ("bool", "int64", "float32", "complex64"))
FLOAT32, FLOAT64 = CODES["float32"], CODES["float64"]
COMPLEX64, COMPLEX128 = CODES["complex64"], CODES["complex128"]
#: These compute in float32, and round once.
SMALL_FLOATS = frozenset(code for code in KINDS if KINDS[code] == FLOAT) - {FLOAT32, FLOAT64}


@cache
def numpy_dtype(code: int) -> "np.dtype[Any]":
    return native.empty_tensor((), code, (1, 0))._view().dtype  # type: ignore[no-any-return]


@cache
def code_of(dtype: Any) -> int:
    """For a name, a scalar type, or the dtype of any array library."""
    name = dtype_name(dtype.name if isinstance(dtype, np.dtype) else dtype)
    if name not in CODES:
        raise TypeError(f"a Tensor holds numbers, not {name}; use StringTensor")
    return CODES[name]


def with_scalar(code: int, kind: int) -> int:
    """A number changes a tensor's dtype only if it is of a higher kind."""
    if kind <= KINDS[code]:
        return code
    return COMPLEX128 if code == FLOAT64 else DEFAULTS[kind]


@cache
def with_tensor(first: int, first_is_0d: bool, second: int, second_is_0d: bool) -> int:
    (low, lower), (high, higher) = sorted((KINDS[code], code) for code in (first, second))
    if first == second:
        return first
    if low == high and first_is_0d != second_is_0d:
        return second if first_is_0d else first
    if high == COMPLEX:
        return COMPLEX128 if COMPLEX128 in (lower, higher) or lower == FLOAT64 else COMPLEX64
    if low == FLOAT:
        return FLOAT64 if FLOAT64 in (first, second) else FLOAT32
    if first_is_0d or second_is_0d:
        return higher if low != high else code_of(np.promote_types(NAMES[first], NAMES[second]))
    raise TypeError(
        f"cannot combine {NAMES[first]} and {NAMES[second]} tensors; convert one with astype()"
    )
