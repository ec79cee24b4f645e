"""Paddle's eager tensors, as the gate and staging see them."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import paddle
from paddle import _C_ops
from paddle.base import core

from customop.ops.shapes import Spec, dtype_name
from customop.ops.staging import Arrays, Footprint
from customop.runtime import native

Tensor = paddle.Tensor
DIFFERENTIABLE = frozenset(
    getattr(paddle, name) for name in native.DTYPES if Spec((), name).differentiable
)
_grad_enabled = core._has_grad
_in_dynamic_mode = paddle.in_dynamic_mode


@lru_cache(maxsize=1024, typed=True)
def _spec(shape: tuple[int, ...], dtype: Any) -> Spec:
    return Spec(shape, dtype_name(dtype))


def spec_of(shape: Sequence[int], dtype: Any) -> Spec:
    return _spec(tuple(shape), dtype)


def spec(array: Any) -> Spec:
    """Of a tensor, a graph value or a NumPy array."""
    return _spec(tuple(array.shape), array.dtype)


def needs_gradient(tensor: Any) -> bool:
    return not tensor.stop_gradient and _grad_enabled()


def _has_no_dense_memory(tensor: Any) -> bool:
    return not (tensor.is_dense() and tensor._is_dense_tensor_hold_allocation())


class Tensors(Arrays):
    family = native.exchange_family(
        Tensor,
        not_plain=[_has_no_dense_memory],
        declines_tensor=[needs_gradient],
        declines_call=[lambda: not _in_dynamic_mode()],
        mark_written=Tensor._bump_inplace_version,
    )

    def owns(self, array: Any) -> bool:
        return isinstance(array, Tensor)

    def unwrap(self, array: Any, written: bool) -> Any:
        if array.is_dist():
            raise TypeError("is a distributed tensor; gather it with unshard_dtensor")
        if not array.is_dense():
            raise TypeError("is a sparse tensor; pass its to_dense()")
        if _has_no_dense_memory(array) and array.size:
            raise ValueError("has no data: it was never initialised, or its memory was released")
        return array

    def dense_copy(self, array: Any) -> Any:
        if _has_no_dense_memory(array):
            return paddle.empty(array.shape, array.dtype)
        # contiguous() moves the tensor that it is called on, so it gets one of its own.
        own = _C_ops.share_data(array)
        return own.clone() if array.is_contiguous() else own.contiguous()

    def write_back(self, array: Any, copy: Any) -> None:
        array.detach().copy_(copy)
        array._bump_inplace_version()

    def footprint(self, array: Any) -> Footprint:
        size = array.element_size()
        strides = tuple(stride * size for stride in array.strides)
        return Footprint(array.data_ptr() if array.size else 0, tuple(array.shape), strides, size)


def empty(shape: tuple[int, ...], dtype: str, gpu: int) -> Any:
    """A tensor from Paddle's allocator, which frees it in stream order. -1 is the CPU."""
    place = paddle.CPUPlace() if gpu < 0 else paddle.CUDAPlace(gpu)
    # paddle.uint16 means bfloat16.
    code = getattr(core.DataType, dtype.upper())
    if dtype in ("uint16", "uint32", "uint64"):
        # Paddle has these dtypes, but no kernel that makes them.
        return _C_ops.view_dtype(empty(shape, dtype[1:], gpu), code)
    return _C_ops.empty(list(shape), code, place)


TENSORS = Tensors()
TENSORS.family.allocate_gpu_arrays_with(empty)
