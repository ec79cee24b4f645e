"""Between one value per input or output (a tensor, a list of them, or None) and a flat list."""

from collections.abc import Callable, Sequence
from typing import Any

# Per port: a list's length, ONE for a bare tensor, or None.
Nesting = tuple[int | None, ...]
ONE = -1


def flatten(values: Sequence[Any]) -> tuple[list[Any], Nesting]:
    """A list or tuple among the values counts as several tensors."""
    flat: list[Any] = []
    nesting: list[int | None] = []
    for value in values:
        if value is None:
            nesting.append(None)
        elif isinstance(value, (list, tuple)):
            flat += value
            nesting.append(len(value))
        else:
            flat.append(value)
            nesting.append(ONE)
    return flat, tuple(nesting)


def nest(flat: Sequence[Any], nesting: Nesting) -> list[Any]:
    if nesting.count(ONE) == len(nesting) == len(flat):
        return list(flat)
    values: list[Any] = []
    start = 0
    for count in nesting:
        if count is None:
            values.append(None)
        elif count == ONE:
            values.append(flat[start])
            start += 1
        else:
            values.append(list(flat[start : start + count]))
            start += count
    return values


def flat_positions(nesting: Nesting) -> list[Any]:
    """Each tensor's place in the flat list, nested as the tensors are."""
    return nest(range(sum(1 if n == ONE else n for n in nesting if n is not None)), nesting)


def map_tensors(function: Callable[[Any], Any], values: Sequence[Any]) -> list[Any]:
    """Applies `function` to each tensor. An optional list may have None among its items."""
    flat, nesting = flatten(values)
    return nest([None if tensor is None else function(tensor) for tensor in flat], nesting)
