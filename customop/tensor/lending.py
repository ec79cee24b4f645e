"""Brings an array into plain form for a pybind11 function. The runtime calls this."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from customop.frameworks import NUMPY_OR_GPU, adapter_of
from customop.ops.shapes import TEXT_KINDS
from customop.ops.staging import Arrays
from customop.runtime import native

#: The plain array, whether a write may reach the given one, and what carries it there if need be.
Staged = tuple[Any, bool, Callable[[], None] | None]


def _stage(arrays: Arrays, given: Any) -> Staged:
    try:
        array, writable = arrays.unwrap(given, True), True
    except (TypeError, ValueError):
        # Whatever was wrong, besides being read-only, is raised again.
        array, writable = arrays.unwrap(given, False), False
    if isinstance(array, np.ndarray) and array.dtype.kind in TEXT_KINDS:
        return native.tensor_from_strings(array), False, None
    if arrays.family.is_plain(array, False):
        return array, writable, None
    copy = arrays.dense_copy(array)
    writable = writable and not arrays.footprint(array).overlaps_itself()
    return copy, writable, partial(arrays.write_back, array, copy)


def stage(array: Any) -> Staged | None:
    """None if it is not an array, so that pybind11 can try another overload."""
    adapter = adapter_of(array)
    if adapter is None or isinstance(array, np.generic):
        return None
    try:
        if adapter.arrays and not adapter.arrays.family.admits(array):
            raise TypeError(
                "needs a gradient, is traced, or is a special subclass, and a pybind11 function"
                " would ignore that; pass its detach(), or declare an op with PD_BUILD_OP"
            )
        return _stage(adapter.arrays or NUMPY_OR_GPU, array)
    except (TypeError, ValueError) as error:
        if type(error) not in (TypeError, ValueError):
            # A library's own error, such as JAX's for a tracer, is whole as it is.
            raise
        raise type(error)(f"the {type(array).__name__} given for a Tensor {error}") from None
