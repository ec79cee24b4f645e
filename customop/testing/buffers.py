"""Tensors with a known pattern in and around them, so that a kernel's stray accesses show."""

import ctypes
import math
import mmap
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

# An access this far outside a CPU buffer is still known to be that buffer's.
GUARD = 1 << 20
_GPU_MARGIN = 4096


class Buffer(ABC):
    """A tensor at `offset` in a larger block, which is first filled with the byte `poison`."""

    def __init__(self, shape: tuple[int, ...], dtype: Any, poison: int, gpu: int | None) -> None:
        self.shape, self.dtype, self.poison, self.gpu = shape, np.dtype(dtype), poison, gpu
        self.nbytes = math.prod(shape) * self.dtype.itemsize
        self.start = self.offset = 0

    @abstractmethod
    def block(self) -> Any:
        """The whole block's bytes, as they are now."""

    @abstractmethod
    def write(self, values: Any) -> None: ...

    @property
    def address(self) -> int:
        return self.start + self.offset

    def _within(self, block: Any) -> Any:
        return block[self.offset : self.offset + self.nbytes].view(self.dtype).reshape(self.shape)

    def read(self) -> Any:
        return self._within(self.block()).copy()

    def trespass(self) -> int | None:
        """The offset from the tensor's start of the first byte outside it that was written."""
        changed = self.block() != self.poison
        changed[self.offset : self.offset + self.nbytes] = False
        return int(np.argmax(changed)) - self.offset if changed.any() else None


class CpuBuffer(Buffer):
    """The block is whole pages, and the tensor is against one end. What is beyond may be fenced."""

    def place(self, at_end: bool, alignment: int, fenced: bool) -> "CpuBuffer":
        size = -(-self.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
        whole = np.frombuffer(mmap.mmap(-1, size + 2 * GUARD, mmap.MAP_PRIVATE), np.uint8)
        self._block = whole[GUARD : GUARD + size]
        self._block[:] = self.poison
        self.start = whole.ctypes.data + GUARD
        self.offset = (size - self.nbytes) // alignment * alignment if at_end else 0
        for fence in (self.start - GUARD, self.start + size) if fenced else ():
            _libc().mprotect(ctypes.c_void_p(fence), ctypes.c_size_t(GUARD), 0)
        return self

    def block(self) -> Any:
        return self._block

    def write(self, values: Any) -> None:
        self._within(self._block)[...] = values


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


class Gpu:
    """One GPU, made current for good, and a stream that never waits for the default one."""

    def __init__(self, ordinal: int) -> None:
        self._driver = ctypes.CDLL("libcuda.so.1")
        self.stream, context, device = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_int()
        self.do("cuInit", 0)
        self.do("cuDeviceGet", ctypes.byref(device), ordinal)
        self.do("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
        self.do("cuCtxSetCurrent", context)
        self.do("cuStreamCreate", ctypes.byref(self.stream), non_blocking := 1)
        self._own = ctypes.c_void_p()
        self.do("cuStreamCreate", ctypes.byref(self._own), non_blocking)

    def do(self, function: str, *arguments: Any) -> None:
        if error := getattr(self._driver, function)(*arguments):
            text = ctypes.c_char_p()
            self._driver.cuGetErrorString(error, ctypes.byref(text))
            raise RuntimeError(f"{function} failed: {(text.value or b'').decode()}")

    def copy(self, target: int, source: int, size: int) -> None:
        """It waits only for itself, so it may happen during a capture."""
        words = map(ctypes.c_uint64, (target, source, size))
        self.do("cuMemcpyAsync", *words, self._own)
        self.do("cuStreamSynchronize", self._own)

    @contextmanager
    def capturing(self) -> Iterator[None]:
        """What is put on the stream meanwhile never runs."""
        relaxed = 2
        self.do("cuStreamBeginCapture_v2", self.stream, relaxed)
        try:
            yield
        finally:
            # This fails if the kernel waited for the stream, which it may.
            self._driver.cuStreamEndCapture(self.stream, ctypes.byref(ctypes.c_void_p()))


class GpuBuffer(Buffer):
    def place(self, device: Gpu) -> "GpuBuffer":
        self._device, self._size = device, self.nbytes + 2 * _GPU_MARGIN
        memory = ctypes.c_uint64()
        device.do("cuMemAlloc_v2", ctypes.byref(memory), ctypes.c_size_t(self._size))
        weakref.finalize(self, device.do, "cuMemFree_v2", memory).atexit = False
        self.start, self.offset = memory.value, _GPU_MARGIN
        poison = np.full(self._size, self.poison, np.uint8)
        device.copy(self.start, poison.ctypes.data, self._size)
        return self

    def block(self) -> Any:
        block = np.empty(self._size, np.uint8)
        self._device.copy(block.ctypes.data, self.start, self._size)
        return block

    def write(self, values: Any) -> None:
        self._device.copy(self.address, values.ctypes.data, self.nbytes)
