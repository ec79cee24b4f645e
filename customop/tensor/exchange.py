"""DLPack, in both directions. All work on a GPU tensor is queued on CUDA's default stream."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from customop.frameworks.numpy import capsule_of
from customop.ops.staging import Footprint
from customop.runtime import native
from customop.tensor import memory
from customop.tensor.places import CPU, GPU, HOST, PINNED, Device

# DLPack's numbers for the default stream, and for "do not order anything".
DEFAULT_STREAM, NO_STREAM = 1, -1


def export(
    tensor: native.TensorBase,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: Device | None = None,
    copy: bool | None = None,
) -> object:
    device = tensor._device if dl_device is None else (int(dl_device[0]), dl_device[1])
    moved = device != tensor._device
    if moved and (copy is False or device[0] not in (CPU, GPU, PINNED)):
        raise BufferError(f"cannot show a tensor on DLPack device {tensor._device} on {device}")
    if stream == 0 or (device[0] == CPU and stream not in (None, NO_STREAM)):
        raise ValueError(f"stream must be None on the CPU, and never 0, got {stream}")
    if moved or copy:
        tensor = memory.converted(tensor, tensor._code, device)
    if device[0] == GPU and stream not in (None, DEFAULT_STREAM, NO_STREAM):
        tensor._synchronize()
    return tensor._capsule(max_version is not None and max_version[0] >= 1, moved or bool(copy))


@dataclass(frozen=True)
class Unwatched:
    """Shows a tensor to a consumer that is known to keep no view of it."""

    tensor: native.TensorBase

    def __dlpack__(self, **options: Any) -> object:
        return export(self.tensor, **options)

    def __dlpack_device__(self) -> Device:
        return self.tensor._device


@dataclass(frozen=True)
class Guest:
    """Another library's array. If it has `strides`, `tensor` is the flat memory that it covers."""

    tensor: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    writable: bool

    @classmethod
    def of(cls, producer: Any) -> "Guest":
        on_gpu = producer.__dlpack_device__()[0] == GPU
        return cls(
            *native.tensor_from_capsule(capsule_of(producer, DEFAULT_STREAM if on_gpu else None))
        )

    def dense_copy(self) -> Any:
        if self.strides is None:
            return memory.copied(self.tensor)
        return memory.from_array(self._within(self._on_host()), self.tensor._device)

    def write_back(self, copy: Any) -> None:
        self._within(stretch := self._on_host())[...] = memory.host_view(copy)
        self.tensor._copy_from(stretch)

    def _footprint(self) -> Footprint:
        itemsize = self.tensor.dtype.itemsize
        strides = tuple(stride * itemsize for stride in self.strides or ())
        pairs = zip(strides, self.shape, strict=True)
        offset = -sum(stride * (size - 1) for stride, size in pairs if stride < 0)
        return Footprint(self.tensor.data_ptr() + offset, self.shape, strides, itemsize)

    def _on_host(self) -> Any:
        return memory.converted(self.tensor, self.tensor._code, HOST)

    def _within(self, stretch: Any) -> Any:
        footprint, flat = self._footprint(), stretch._view()
        first = (footprint.address - self.tensor.data_ptr()) // footprint.itemsize
        return np.ndarray(
            self.shape, flat.dtype, flat.base, first * flat.itemsize, footprint.strides
        )
