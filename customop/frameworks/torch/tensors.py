"""PyTorch's tensors as a kernel's inputs."""

from functools import lru_cache
from typing import Any

import torch

from customop.frameworks.torch import exported, modes
from customop.ops.shapes import Spec
from customop.ops.staging import Arrays, Footprint
from customop.runtime import native

_CPU = torch.device("cpu")
DTYPES = {name: getattr(torch, name) for name in native.DTYPES if hasattr(torch, name)}
DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}

# PyTorch's own subclasses that have a rule for each op, and so none for ours. They go by name, as
# their modules are slow to import.
_REFUSED_SUBCLASSES = {
    "DTensor": "its to_local() or full_tensor(), or use local_map",
    "MaskedTensor": "its to_tensor(value)",
}


@lru_cache(maxsize=1024)
def _spec(shape: Any, dtype: Any) -> Spec:
    return Spec(tuple(shape), DTYPE_NAMES[dtype])


def spec_of(shape: Any, dtype: Any, device: Any = None) -> Spec:
    try:
        return _spec(shape, dtype)
    except TypeError:
        # A symbolic size has no hash.
        return _spec.__wrapped__(shape, dtype)


def spec(tensor: Any) -> Spec:
    return spec_of(tensor.shape, tensor.dtype)


def require_supported(tensor: Any) -> None:
    """Raises TypeError, with a predicate as its text, if no dense copy has the tensor's meaning."""
    if tensor.is_nested:
        raise TypeError("is a nested tensor; pass its values(), or its parts from unbind()")
    if fix := _REFUSED_SUBCLASSES.get(type(tensor).__name__):
        raise TypeError(f"is a {type(tensor).__name__}, which a kernel cannot take; pass {fix}")
    if tensor.layout is not torch.strided:
        raise TypeError(f"has the layout {tensor.layout}; pass its to_dense()")
    if tensor.dtype not in DTYPE_NAMES:
        fix = "; pass its dequantize()" if tensor.is_quantized else ""
        raise TypeError(f"has the unsupported dtype {tensor.dtype}{fix}")


def from_numpy(array: Any, device: Any) -> Any:
    """A copy: autograd could not tell if the array were changed before the backward pass."""
    # PyTorch does not know NumPy's extension dtypes, such as bfloat16.
    if array.dtype.isbuiltin == 2:
        return from_numpy(array.view(f"i{array.itemsize}"), device).view(DTYPES[array.dtype.name])
    return torch.from_numpy(array.copy()).to(device)


def device_of(tensors: Any) -> Any:
    """Where a call runs: beside an accelerator's tensors, those on the CPU are only parameters."""
    for tensor in tensors:
        if not tensor.is_cpu:
            return tensor.device
    return _CPU


class Tensors(Arrays):
    family = native.exchange_family(
        torch.Tensor,
        not_plain=[exported.IS_NEGATED],
        not_plain_if_complex=[torch.Tensor.is_conj],
        declines_tensor=[(exported.REQUIRES_GRAD, torch.is_grad_enabled)],
        declines_call=modes.GATE_TESTS,
        unversioned=[exported.IS_INFERENCE],
        mark_written=exported.BUMP_VERSION,
        densify=lambda tensor: tensor.contiguous() if tensor.data_ptr() else None,
    )

    def owns(self, array: Any) -> bool:
        return isinstance(array, torch.Tensor)

    def unwrap(self, array: Any, written: bool) -> Any:
        require_supported(array)
        if not (array.is_cpu or array.is_cuda):
            raise TypeError(f"is on {array.device}; move it to the CPU or a CUDA device")
        if not array.data_ptr() and array.numel() and not array._is_zerotensor():
            raise ValueError("has no memory: its storage was resized to nothing")
        return array

    def dense_copy(self, array: Any) -> Any:
        return array.clone(memory_format=torch.contiguous_format)

    def write_back(self, array: Any, copy: Any) -> None:
        array.copy_(copy)

    def footprint(self, array: Any) -> Footprint:
        strides = tuple(stride * array.itemsize for stride in array.stride())
        return Footprint(array.data_ptr(), tuple(array.shape), strides, array.itemsize)


def _empty_on_gpu(shape: tuple[int, ...], dtype: str, device: int) -> Any:
    return torch.empty(shape, dtype=DTYPES[dtype], device=device)


TENSORS = Tensors()
TENSORS.family.allocate_gpu_arrays_with(_empty_on_gpu)
for ordinary in modes.ORDINARY_TYPES:
    TENSORS.family.admit(ordinary)
