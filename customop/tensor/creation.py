"""The functions that make tensors."""

import operator
from collections.abc import Iterable
from typing import Any

from customop.tensor import memory
from customop.tensor.dtypes import FLOAT32, code_of
from customop.tensor.numeric import Tensor
from customop.tensor.places import place_of
from customop.tensor.reading import read, share


def to_tensor(
    data: Any, dtype: Any = None, place: Any = None, stop_gradient: bool = True
) -> Tensor:
    """A copy of a number, of nested lists, or of any library's array.

    An array keeps its dtype. Python's floats become float32, and its ints int64.
    """
    tensor: Tensor = read(data, dtype, place_of(place))
    if not stop_gradient:
        tensor.stop_gradient = False
    return tensor


def from_dlpack(array: Any) -> Tensor:
    """A tensor on the array's own memory if that is dense and writable, and otherwise a copy."""
    if not hasattr(array, "__dlpack__"):
        raise TypeError(f"from_dlpack(): {type(array).__name__} has no __dlpack__; use to_tensor()")
    return share(array)  # type: ignore[no-any-return]


def _filled(shape: int | Iterable[int], value: float, dtype: Any, place: Any) -> Tensor:
    sizes = tuple(map(operator.index, shape if isinstance(shape, Iterable) else (shape,)))
    code = FLOAT32 if dtype is None else code_of(dtype)
    return memory.filled(sizes, value, code, place_of(place))  # type: ignore[no-any-return]


def ones(shape: int | Iterable[int], dtype: Any = None, place: Any = None) -> Tensor:
    """The dtype is float32 unless given."""
    return _filled(shape, 1, dtype, place)


def zeros(shape: int | Iterable[int], dtype: Any = None, place: Any = None) -> Tensor:
    """The dtype is float32 unless given."""
    return _filled(shape, 0, dtype, place)
