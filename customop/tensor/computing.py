"""Runs NumPy's functions on tensors, or CuPy's on a GPU. Nothing here records a gradient."""

from typing import Any

import numpy as np

from customop.runtime.native import TensorBase, empty_tensor
from customop.tensor.dtypes import FLOAT32, SMALL_FLOATS
from customop.tensor.exchange import Unwatched
from customop.tensor.memory import converted
from customop.tensor.places import GPU, Device


def compute(
    function: str, shape: tuple[int, ...], code: int, device: Device, *operands: Any, **options: Any
) -> Any:
    """`function(*operands, out=result)`, for a new result. Operands are tensors or numbers."""
    if code in SMALL_FLOATS:
        return converted(
            compute(function, shape, FLOAT32, device, *operands, **options), code, device
        )
    result = empty_tensor(shape, code, device)
    if device[0] != GPU:
        arrays = [_widened(x)._view() if isinstance(x, TensorBase) else x for x in operands]
        getattr(np, function)(*arrays, out=result._view(), **options)
        return result
    try:
        import cupy
    except ImportError as error:
        raise ImportError(
            "arithmetic on a GPU Tensor needs CuPy; install it, or move the tensor with to('cpu')"
        ) from error
    with cupy.cuda.Device(device[1]), cupy.cuda.Stream.null:
        *arrays, out = (
            cupy.from_dlpack(Unwatched(_widened(x))) if isinstance(x, TensorBase) else x
            for x in (*operands, result)
        )
        getattr(cupy, function)(*arrays, out=out, **options)
    return result


def _widened(tensor: TensorBase) -> Any:
    return converted(tensor, FLOAT32, tensor._device) if tensor._code in SMALL_FLOATS else tensor
