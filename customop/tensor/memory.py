"""Moves values into, out of and between tensors. Nothing here records a gradient."""

from typing import Any

from customop.runtime.native import TensorBase, empty_tensor
from customop.tensor.dtypes import code_of
from customop.tensor.places import GPU, HOST, Device


def converted(tensor: TensorBase, code: int, device: Device) -> Any:
    """Always a copy."""
    result = empty_tensor(tensor._shape, code, device)
    result._copy_from(tensor)
    return result


def copied(tensor: TensorBase) -> Any:
    return converted(tensor, tensor._code, tensor._device)


def filled(shape: tuple[int, ...], value: float, code: int, device: Device) -> Any:
    result = empty_tensor(shape, code, device)
    result._fill(value)
    return result


def from_array(array: Any, device: Device = HOST) -> Any:
    """A copy of a NumPy array."""
    result = empty_tensor(array.shape, code_of(array.dtype), HOST)
    result._view()[...] = array
    return result if device == HOST else converted(result, result._code, device)


def host_view(tensor: TensorBase) -> Any:
    """A NumPy array of the values, to read and then drop."""
    return (converted(tensor, tensor._code, HOST) if tensor._device[0] == GPU else tensor)._view()
