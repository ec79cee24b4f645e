"""NumPy, and through it any object that exports CPU memory by DLPack."""

import sys
from typing import Any

import numpy as np

from customop.frameworks.adapter import Adapter
from customop.ops.nesting import flatten, map_tensors
from customop.ops.operator import Operator
from customop.ops.staging import Arrays, Footprint
from customop.runtime import native

_DLPACK_VERSION = (1, 3)


def _from_dlpack(producer: Any) -> Any:
    try:
        try:
            capsule = producer.__dlpack__(stream=None, max_version=_DLPACK_VERSION)
        except TypeError:
            # The protocol's way to ask a producer from before version 1.
            capsule = producer.__dlpack__()
        return native.array_from_capsule(capsule)
    except BufferError as error:
        raise TypeError(f"cannot be read through DLPack: {error}") from error


def _from_subclass(array: Any) -> Any:
    kind = type(array)
    masked = "numpy.ma" in sys.modules and isinstance(array, np.ma.MaskedArray)
    if masked or kind.__array_ufunc__ is not np.ndarray.__array_ufunc__:
        lost, fix = ("mask", "its filled() values") if masked else ("meaning", "asarray() of it")
        raise TypeError(f"is a {kind.__name__}, and the kernel would ignore its {lost}; pass {fix}")
    return np.asarray(array)


class Numpy(Adapter, Arrays):
    name = "NumPy"
    family = native.NUMPY

    def __init__(self) -> None:
        #: The types, besides NumPy's own, that are read through DLPack.
        self.producers: set[type] = set()
        #: The types that other adapters serve. Some are subclasses of ndarray.
        self.claimed: set[type] = set()

    def call(self, inputs: list[Any], operator: Operator, attrs: tuple[Any, ...]) -> list[Any]:
        return operator.run(self, inputs, attrs)

    def attr_values(self, array: Any) -> Any:
        return self.unwrap(array, False)

    def owns(self, array: Any) -> bool:
        if isinstance(array, (np.ndarray, np.generic)):
            return type(array) not in self.claimed
        return type(array) in self.producers

    def unwrap(self, array: Any, written: bool) -> Any:
        if type(array) is not np.ndarray:
            if isinstance(array, np.ndarray):
                array = _from_subclass(array)
            elif isinstance(array, np.generic):
                array = np.broadcast_to(array, ())
            else:
                array = _from_dlpack(array)
        if written and not array.flags.writeable:
            raise ValueError("is written in place, but it is read-only; pass a writable copy")
        return array

    def dense_copy(self, array: Any) -> Any:
        copy = native.dense_copy(array)
        if copy is None:
            raise TypeError(f"has the unsupported dtype {array.dtype}")
        return copy

    def write_back(self, array: Any, copy: Any) -> None:
        array[...] = copy

    def footprint(self, array: Any) -> Footprint:
        return Footprint(array.ctypes.data, array.shape, array.strides, array.itemsize)


class Namespace(Adapter):
    """A library of the array API standard: read through DLPack, and answered in its own type."""

    def __init__(self, name: str, numpy: Numpy, namespace: Any) -> None:
        self.name = name
        self._numpy = numpy
        self._namespace = namespace

    def call(self, inputs: list[Any], operator: Operator, attrs: tuple[Any, ...]) -> list[Any]:
        given = {id(array) for array in flatten(inputs)[0]}
        return map_tensors(
            lambda array: array if id(array) in given else self._namespace.from_dlpack(array),
            self._numpy.call(inputs, operator, attrs),
        )

    def attr_values(self, array: Any) -> Any:
        return self._numpy.attr_values(array)
