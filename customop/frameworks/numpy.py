"""NumPy, and through it any object that exports its memory by DLPack."""

import sys
from typing import Any

import numpy as np

from customop.frameworks.adapter import Adapter
from customop.ops.nesting import flatten, map_tensors
from customop.ops.operator import Operator
from customop.ops.shapes import TEXT_KINDS
from customop.ops.staging import Arrays, Footprint
from customop.runtime import native

DLPACK_VERSION = (1, 3)
DLPACK_CPU, _DLPACK_GPU = 1, 2
_READ_ONLY = "is written in place, but it is read-only; pass a writable copy"


def capsule_of(producer: Any, stream: int | None) -> object:
    try:
        return producer.__dlpack__(stream=stream, max_version=DLPACK_VERSION)
    except TypeError:
        # The protocol's way to ask a producer from before version 1.
        return producer.__dlpack__(**{} if stream is None else {"stream": stream})


def gpu_of(array: Any) -> int | None:
    kind, gpu = (
        array.__dlpack_device__() if hasattr(array, "__dlpack_device__") else (DLPACK_CPU, 0)
    )
    return int(gpu) if kind == _DLPACK_GPU else None


def _from_dlpack(producer: Any, gpu_too: bool) -> Any:
    """A NumPy array, or a Guest if it is on a GPU."""
    try:
        if gpu_of(producer) is None:
            return native.array_from_capsule(capsule_of(producer, None))
        if not gpu_too:
            raise BufferError("it is on a GPU; convert it with the other arrays' from_dlpack")
        from customop.tensor.exchange import Guest

        return Guest.of(producer)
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
    takes_gpu_guests = True

    def __init__(self) -> None:
        #: The types, besides NumPy's own, that are read through DLPack.
        self.producers: set[type] = set()
        #: The types that other adapters serve. Some are subclasses of ndarray.
        self.claimed: set[type] = set()

    def call(self, inputs: list[Any], operator: Operator, attrs: tuple[Any, ...]) -> list[Any]:
        return operator.run(self, inputs, attrs)

    def attr_values(self, array: Any) -> Any:
        if gpu_of(array) is not None:
            return _from_dlpack(array, gpu_too=True).dense_copy().numpy()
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
                array = _from_dlpack(array, gpu_too=False)
        if written and not array.flags.writeable:
            raise ValueError(_READ_ONLY)
        if written and array.dtype.kind in TEXT_KINDS:
            raise TypeError(
                "is written in place, which NumPy's strings cannot be; pass a StringTensor"
            )
        return array

    def dense_copy(self, array: Any) -> Any:
        copy = native.dense_copy(array)
        if copy is None and array.dtype.kind in TEXT_KINDS:
            # The gate takes any array of text, so this says which element is not.
            return native.tensor_from_strings(array)
        if copy is None:
            raise TypeError(f"has the unsupported dtype {array.dtype}")
        return copy

    def write_back(self, array: Any, copy: Any) -> None:
        array[...] = copy

    def footprint(self, array: Any) -> Footprint:
        return Footprint(array.ctypes.data, array.shape, array.strides, array.itemsize)


class NumpyOrGpu(Numpy):
    """Also stages a producer's GPU memory: as a Tensor if it is plain, and as a Guest if not."""

    def __init__(self, numpy: Numpy) -> None:
        self.producers, self.claimed = numpy.producers, numpy.claimed

    def unwrap(self, array: Any, written: bool) -> Any:
        if isinstance(array, (np.ndarray, np.generic)):
            return super().unwrap(array, written)
        guest = _from_dlpack(array, gpu_too=True)
        if type(guest) is np.ndarray:
            return super().unwrap(guest, written) if written else guest
        if written and not guest.writable:
            raise ValueError(_READ_ONLY)
        return guest if guest.strides is not None else _marked(guest.tensor)

    def dense_copy(self, array: Any) -> Any:
        if isinstance(array, np.ndarray):
            return super().dense_copy(array)
        return _marked(array.dense_copy())

    def write_back(self, array: Any, copy: Any) -> None:
        if isinstance(array, np.ndarray):
            super().write_back(array, copy)
        else:
            array.write_back(copy)

    def footprint(self, array: Any) -> Footprint:
        if isinstance(array, np.ndarray):
            return super().footprint(array)
        return array._footprint()  # type: ignore[no-any-return]


def _marked(tensor: Any) -> Any:
    """It stands for an array that cannot join a graph."""
    tensor._guest = True
    return tensor


class Namespace(Adapter):
    """A library of the array API standard: read through DLPack, and answered in its own type."""

    takes_gpu_guests = True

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
