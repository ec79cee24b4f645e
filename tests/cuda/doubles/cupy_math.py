"""Stands in for the part of CuPy that computes, with NumPy on the driver double's memory.

Like CuPy, it takes no NumPy arrays as operands and gives no NumPy scalars as results.
"""

import contextlib
import ctypes
from functools import partial
from types import ModuleType, SimpleNamespace

import cupy
import numpy as np

#: The device and the stream of each function that has run.
launches = []
_streams = [None]
_OPERATORS = "add sub mul truediv floordiv matmul"


def _unwrapped(value):
    if type(value) in (list, tuple):
        return type(value)(map(_unwrapped, value))
    assert not isinstance(value, np.ndarray), "a host array reached the GPU"
    return value.values if isinstance(value, _Array) else value


def _wrapped(value):
    if type(value) in (list, tuple):
        return type(value)(map(_wrapped, value))
    if isinstance(value, (np.ndarray, np.generic)):
        return _Array(np.asarray(value))
    return _Function(value) if callable(value) or isinstance(value, ModuleType) else value


class _Function:
    """A function of NumPy, or a module of them."""

    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        return _wrapped(getattr(self.inner, name))

    def __call__(self, *args, **options):
        launches.append((cupy.driver.double_device(), _streams[-1]))
        options = {name: _unwrapped(value) for name, value in options.items()}
        return _wrapped(self.inner(*_unwrapped(args), **options))


class _Array:
    __array_ufunc__ = None

    def __init__(self, values):
        self.values = values

    def __getattr__(self, name):
        return _wrapped(getattr(self.values, name))

    @property
    def data(self):
        return SimpleNamespace(ptr=self.values.ctypes.data)


for _name in [
    *(f"{side}{name}" for name in _OPERATORS.split() for side in ("", "r", "i")),
    *["abs", "bool", "eq", "getitem", "int", "len", "lt", "setitem"],
]:
    _method = _Function(getattr(np.ndarray, f"__{_name}__"))
    setattr(_Array, f"__{_name}__", lambda *args, method=_method: method(*args))


def ndarray(shape, dtype, memory):
    address, size = memory
    return _Array(np.ndarray(shape, dtype, (ctypes.c_char * size).from_address(address)))


def asarray(values, blocking=False):
    assert blocking or not isinstance(values, np.ndarray), "the host array may be gone too soon"
    return values if isinstance(values, _Array) else _Array(np.array(values))


@contextlib.contextmanager
def _on_stream(handle):
    _streams.append(handle.__cuda_stream__()[1])
    try:
        yield
    finally:
        _streams.pop()


cuda = SimpleNamespace(
    Device=cupy.Device,
    MemoryPointer=lambda memory, offset: memory,
    Stream=SimpleNamespace(from_external=_on_stream),
    UnownedMemory=lambda address, size, owner, device: (address, size),
)
__getattr__ = partial(getattr, _Function(np))
