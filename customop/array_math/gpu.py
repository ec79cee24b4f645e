"""Runs the array functions on GPU tensors, through CuPy and on the caller's stream."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from customop.array_math import find
from customop.array_math.operands import Array, Dtype
from customop.runtime import native

try:
    import cupy
except ImportError as error:
    raise ImportError(
        f"array math on a GPU needs CuPy 14 or later ({error}); "
        "install cupy-cuda12x or cupy-cuda13x"
    ) from error

# Where a result starts and its strides; then the address, shape and dtype of its values in dense
# memory, and what keeps that alive.
Description = tuple[int, tuple[int, ...], int, tuple[int, ...], int, Array]


def borrow(address: int, shape: tuple[int, ...], dtype: Dtype, device: int) -> Array:
    size = int(np.prod(shape, dtype="int64")) * dtype.itemsize
    memory = cupy.cuda.UnownedMemory(address, size, None, device)
    return cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, 0))


def run(name: str, device: int, stream: int, args: tuple[Any, ...]) -> list[Description]:
    """CuPy's pool hands memory out again only on the same stream, so a result may be dropped as
    soon as the runtime has queued its copy."""
    in_place = name.endswith("_")
    if in_place and isinstance(args[0], np.ndarray):
        raise ValueError("cannot write a GPU result to a CPU tensor; move one with copy_to()")
    handle = SimpleNamespace(__cuda_stream__=lambda: (0, stream))
    with cupy.cuda.Device(device), cupy.cuda.Stream.from_external(handle):
        answer = find(name, cupy)(*map(_on_gpu, args))
        if in_place or answer is None:
            return []
        return [_describe(array) for array in (answer if type(answer) is list else [answer])]


def _on_gpu(argument: Any) -> Any:
    if type(argument) is list:
        return [_on_gpu(item) for item in argument]
    # The copy is over when this returns, as it must be: the kernel may then free the tensor.
    return cupy.asarray(argument, blocking=True) if type(argument) is np.ndarray else argument


def _describe(array: Array) -> Description:
    dense = array if array.flags.c_contiguous else array.copy(order="C")
    dtype = native.DTYPES[array.dtype.name]
    return array.data.ptr, array.strides, dense.data.ptr, array.shape, dtype, dense
