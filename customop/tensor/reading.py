"""Copies whatever a user gives as a tensor's data."""

from typing import Any

import numpy as np

from customop.frameworks import NUMPY
from customop.ops.shapes import TEXT_KINDS
from customop.runtime.native import TensorBase
from customop.tensor import dtypes, memory
from customop.tensor.exchange import Guest
from customop.tensor.places import Device

_NARROWED = {dtypes.FLOAT64: dtypes.FLOAT32, dtypes.COMPLEX128: dtypes.COMPLEX64}


def _all_integers(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return all(map(_all_integers, data))
    return np.asarray(data).dtype.kind in "biu"


def _from_python(data: Any, code: int | None) -> Any:
    array = np.asarray(data)
    if array.dtype.kind in TEXT_KINDS:
        raise TypeError(
            f"must be numbers that fit in 64 bits, got {type(data).__name__} of {array.dtype};"
            " for text, use StringTensor"
        )
    if code is None and array.dtype.kind == "f" and array.size and _all_integers(data):
        raise TypeError(
            "mixes signed integers with ones of 2**63 or more, or of uint64; give a dtype"
        )
    if code is not None and dtypes.KINDS[code] == dtypes.INTEGER:
        # Straight from Python's ints, so that NumPy refuses one that is out of range.
        array = np.array(data, dtypes.numpy_dtype(code))
    return memory.from_array(array)


def _resolved(array: Any) -> Any:
    """PyTorch negates and conjugates lazily, which DLPack cannot show."""
    return array.resolve_conj().resolve_neg() if hasattr(array, "resolve_neg") else array


def share(array: Any) -> Any:
    guest = Guest.of(
        _resolved(NUMPY.unwrap(array, False) if isinstance(array, np.ndarray) else array)
    )
    return guest.tensor if guest.writable and guest.strides is None else guest.dense_copy()


def read(data: Any, dtype: Any, device: Device) -> Any:
    code = None if dtype is None else dtypes.code_of(dtype)
    try:
        if isinstance(data, TensorBase):
            return memory.converted(data, code or dtypes.code_of(dtypes.NAMES[data._code]), device)
        if isinstance(data, np.ndarray | np.generic):
            array = NUMPY.unwrap(data, False)
            if array.dtype.kind in "UST":
                raise TypeError("is text; use StringTensor")
            tensor = memory.from_array(array)
        elif not hasattr(data, "__dlpack__"):
            tensor = _from_python(data, code)
            if code is None and not hasattr(data, "__array__"):
                code = _NARROWED.get(tensor._code)
        else:
            tensor = Guest.of(_resolved(data)).dense_copy()
    except TypeError as error:
        raise TypeError(f"to_tensor(): the data {error}") from None
    wanted = code or tensor._code, device
    return tensor if wanted == (tensor._code, tensor._device) else memory.converted(tensor, *wanted)
