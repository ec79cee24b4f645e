"""The checks' names, and how one says what it found."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from customop.ops.schema import Port
from customop.ops.shapes import TEXT_KINDS

#: What can be skipped. A crash, a hang, an error or a wrong declaration is always a failure.
CHECKS = (
    "bounds",
    "mutation",
    "determinism",
    "unwritten",
    "leaks",
    "stream",
    "shapes",
    "gradient",
    "second_gradient",
    "reference",
    "frameworks",
)

# How far a sound result of each dtype may be from the true one, relative to its array's values.
_TOLERANCES = {1: 0.25, 2: 2e-2, 4: 1e-4, 8: 1e-7}


class Finding(Exception):
    def __init__(self, check: str, what: str, cause: str) -> None:
        super().__init__(check, what, cause)

    def report(self, op: str) -> str:
        check, what, cause = self.args
        lines = [f"{op}(): the '{check}' check failed: {what}", f"Likely cause: {cause}."]
        return "\n".join(lines + [f"If that is intended, pass skip='{check}'."] * (check in CHECKS))


def outside(act: str, name: str, shape: Sequence[int], itemsize: int, offset: int) -> Finding:
    """For an access `offset` bytes from the start of a buffer."""
    return Finding(
        "bounds",
        f"{act} outside {name}, at flat index {offset // itemsize} of the shape {list(shape)}",
        "a loop bound or an offset that is wrong, or a tensor that was allocated too small",
    )


def named(ports: Sequence[Port], values: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    """Each tensor among one value per port, with its name in quotes."""
    for port, value in zip(ports, values, strict=True):
        if isinstance(value, list):
            yield from ((f"'{port.key}'[{i}]", v) for i, v in enumerate(value) if v is not None)
        elif value is not None:
            yield f"'{port.key}'", value


def is_inexact(array: Any) -> bool:
    return "float" in array.dtype.name or "complex" in array.dtype.name


def part_size(array: Any) -> int:
    """The bytes in one number, or in one part of a complex one."""
    return int(array.itemsize // (2 if array.dtype.kind == "c" else 1))


def widened(array: Any) -> Any:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def typical(array: Any) -> float:
    """The mean size of the finite elements."""
    sizes = np.abs(widened(array))
    sizes = sizes[np.isfinite(sizes)]
    return float((sizes / max(sizes.size, 1)).sum())


def index_of(flat: int, shape: Sequence[int]) -> list[int]:
    return [int(i) for i in np.unravel_index(flat, shape)]


def first(mask: Any) -> list[int] | None:
    """The index of the first true element."""
    return index_of(int(np.argmax(mask)), np.shape(mask)) if np.any(mask) else None


def element_bytes(array: Any) -> Any:
    """The array with one more axis, over the bytes of each element."""
    return np.array(array, order="C")[..., None].view(np.uint8)


def bits_differ(a: Any, b: Any) -> Any:
    if a.dtype.kind in TEXT_KINDS:
        return a != b
    return (element_bytes(a) != element_bytes(b)).any(axis=-1)


def values_differ(actual: Any, expected: Any) -> Any:
    """Beyond the rounding that `actual`'s dtype excuses."""
    if not is_inexact(actual):
        return actual != expected
    tolerance = _TOLERANCES[part_size(actual)]
    with np.errstate(all="ignore"):
        limit = tolerance * typical(expected)
        return ~np.isclose(widened(actual), widened(expected), tolerance, limit, equal_nan=True)


def difference(
    ports: Sequence[Port], actual: Sequence[Any], expected: Sequence[Any], exact: bool = False
) -> str | None:
    """Where two sets of outputs first differ, as in "output 'Out' at [1] is 2.0, against 3.0"."""
    ours, theirs = dict(named(ports, actual)), dict(named(ports, expected))
    for name in ours | theirs:
        a, b = ours.get(name), theirs.get(name)
        if a is None or b is None or a.shape != b.shape:
            sides = ["missing" if x is None else f"of shape {list(x.shape)}" for x in (a, b)]
            return f"output {name} is {sides[0]}, against {sides[1]}"
        if (index := first((bits_differ if exact else values_differ)(a, b))) is not None:
            return f"output {name} at {index} is {a[tuple(index)]}, against {b[tuple(index)]}"
    return None
