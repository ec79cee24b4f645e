"""CuPy: calls run on its current stream, and allocate from its memory pool."""

from functools import cache
from typing import Any

import cupy
import numpy as np

from customop.frameworks.adapter import Adapter
from customop.ops.operator import Operator
from customop.ops.staging import Arrays, Footprint
from customop.runtime import native


@cache
def _code(dtype: Any) -> int:
    return native.DTYPES.get(dtype.name, 0) if dtype.isnative else 0


@cache
def _dtype(name: str) -> Any:
    import ml_dtypes

    return np.dtype(getattr(ml_dtypes, name, name))


def _describe(array: Any) -> tuple[int, tuple[int, ...], int, int] | None:
    if not isinstance(array, cupy.ndarray) or not array.flags.c_contiguous:
        return None
    memory, dtype = array.data, array.dtype
    code = _code(dtype)
    if not code or memory.ptr % dtype.alignment:
        return None
    return memory.ptr, array.shape, code, memory.device_id


def _empty(shape: tuple[int, ...], dtype: str, device: int) -> Any:
    # The runtime has made the device current.
    return cupy.empty(shape, _dtype(dtype))


def _stream(device: int) -> int:
    return int(cupy.cuda.get_current_stream(device).ptr)


class Cupy(Adapter, Arrays):
    name = "CuPy"
    family = native.described_family(_describe, _stream)

    def call(self, inputs: list[Any], operator: Operator, attrs: tuple[Any, ...]) -> list[Any]:
        return operator.run(self, inputs, attrs)

    def attr_values(self, array: Any) -> Any:
        return array.get()

    def owns(self, array: Any) -> bool:
        return isinstance(array, cupy.ndarray)

    def dense_copy(self, array: Any) -> Any:
        with array.device:
            return array.copy(order="C")

    def write_back(self, array: Any, copy: Any) -> None:
        with array.device:
            array[...] = copy

    def footprint(self, array: Any) -> Footprint:
        return Footprint(array.data.ptr, array.shape, array.strides, array.itemsize)


CUPY = Cupy()
CUPY.arrays = CUPY
CUPY.family.allocate_gpu_arrays_with(_empty)
CUPY.family.admit(cupy.ndarray)


def adapter_for(kind: type) -> Adapter | None:
    return CUPY if issubclass(kind, cupy.ndarray) else None
