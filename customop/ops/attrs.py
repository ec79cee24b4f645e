"""Attr types, and the conversion of Python values and declared defaults to them.

The types come from the ABI's table, and the runtime decides what fits each. This module only brings
other spellings of a value into the runtime's plain form, and explains what does not fit.
"""

import ast
import numbers
import operator
import re
import reprlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from customop.runtime import native


class AttrType(NamedTuple):
    spelling: str
    code: int
    element: type
    is_list: bool

    @property
    def annotation(self) -> Any:
        return Sequence[self.element] if self.is_list else self.element  # type: ignore[name-defined]


def _table() -> dict[str, AttrType]:
    types = []
    for spelling, code in native.ATTR_TYPES.items():
        # The first of these that the runtime reads as this type; an int would pass as a float.
        element = next(t for t in (bool, float, int, str) if native.canonical((code,), (t(),)))
        types.append(AttrType(spelling, code, element, is_list=False))
        types.append(AttrType(f"std::vector<{spelling}>", code | native.LIST, element, True))
    return {attr_type.spelling: attr_type for attr_type in types}


ATTR_TYPES = _table()


def _is_number(value: object, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool | np.timedelta64)


def _as_float(value: Any) -> float | None:
    if not _is_number(value, numbers.Real) and not _is_extension_float(value):
        return None
    number = float(value)
    if (np.isinf(number) or number == 0) and number != value:
        raise OverflowError
    return number


def _is_extension_float(value: object) -> bool:
    return isinstance(value, np.generic) and "float" in value.dtype.name


_PLAIN_FORM: dict[type, Callable[[Any], Any]] = {
    bool: lambda value: bool(value) if isinstance(value, bool | np.bool_) else None,
    int: lambda value: operator.index(value) if _is_number(value, numbers.Integral) else None,
    float: _as_float,
    str: lambda value: str.__str__(value) if isinstance(value, str) else None,
}


def _convert_element(attr_type: AttrType, value: Any, where: str) -> Any:
    code = attr_type.code & ~native.LIST
    try:
        plain = _PLAIN_FORM[attr_type.element](value)
    except OverflowError:
        fitted = None
    else:
        if plain is None:
            raise TypeError(f"must be {attr_type.spelling}, got {type(value).__name__}{where}")
        fitted = native.canonical((code,), (plain,))
    if fitted is not None:
        return fitted[0]
    if attr_type.element is str:
        raise ValueError(f"must be text that UTF-8 can encode, got {reprlib.repr(value)}{where}")
    shown = "a huge int" if isinstance(value, int) and value.bit_length() > 256 else value
    raise OverflowError(f"is out of range for {attr_type.spelling}: {shown}{where}")


def convert(attr_type: AttrType, value: Any) -> Any:
    """`value` as the kernel will see it: a bool, int, float or str, or a tuple of them.

    An error's text is a predicate, for the caller to put the argument's name before.
    """
    if not attr_type.is_list:
        return _convert_element(attr_type, value, "")
    if value is None:
        return ()
    if not isinstance(value, Sequence) or isinstance(value, str | bytes | bytearray):
        return (_convert_element(attr_type, value, ""),)
    fitted = native.canonical((attr_type.code,), (tuple(value),))
    if fitted is not None:
        return fitted[0]
    return tuple(_convert_element(attr_type, v, f" at index {i}") for i, v in enumerate(value))


_TOKEN = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|[{}]|[\w.]+""")
_SUFFIXED_NUMBER = re.compile(r"(0[xX][\da-fA-F]+)[uUlL]*|([\d.][\d.eE]*)[fFuUlL]*")
_WORDS = {"{": "[", "}": "]", "true": "True", "false": "False"}
_WORDS |= dict.fromkeys(("inf", "INFINITY"), "1e999")


def _python_token(match: re.Match[str]) -> str:
    if number := _SUFFIXED_NUMBER.fullmatch(match[0]):
        return number[1] or number[2]
    return _WORDS.get(match[0], match[0])


def parse_default(attr_type: AttrType, text: str) -> Any:
    """The value of a C++ literal or braced list. A string of one word needs no quotes."""
    if attr_type.element is str and re.fullmatch(r"[\w.-]+", text):
        return convert(attr_type, text)
    try:
        value = ast.literal_eval(_TOKEN.sub(_python_token, text))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise ValueError(f"must be a literal, got {reprlib.repr(text)}") from None
    return convert(attr_type, value)
