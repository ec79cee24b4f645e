"""Stands in for CuPy, on the driver's double: the few names that the adapter and the suite use."""

import contextlib
import ctypes
import weakref
from types import SimpleNamespace

import numpy as np

from customop.runtime import native

driver = ctypes.CDLL("libcuda.so.1")
driver.double_take_events.restype = ctypes.c_char_p

#: The current stream of each device.
streams = {0: 0, 1: 0}
#: The arrays that `empty` made and that are still alive.
pool = weakref.WeakSet()
LARGEST = 1 << 30


class Device:
    def __init__(self, id):
        self.id = id

    def __enter__(self):
        self.outer = driver.double_device()
        driver.double_set_device(self.id)

    def __exit__(self, *error):
        driver.double_set_device(self.outer)


class ndarray:
    def __init__(self, values, device=0):
        self.values = np.asarray(values)
        self.device = Device(device)

    def __getattr__(self, name):
        if name in ("shape", "dtype", "flags", "strides", "itemsize"):
            return getattr(self.values, name)
        raise AttributeError(name)

    @property
    def data(self):
        address = self.values.ctypes.data if self.values.size else 0
        return SimpleNamespace(ptr=address, device_id=self.device.id)

    def __dlpack_device__(self):
        return 2, self.device.id

    def __dlpack__(self, *, max_version, dl_device, copy):
        assert (dl_device, copy) == ((1, 0), True)
        return self.values.__dlpack__(max_version=max_version, copy=True)

    def get(self):
        return self.values.copy()

    def copy(self, order="C"):
        assert driver.double_device() == self.device.id
        return ndarray(self.values.copy(order), self.device.id)

    def __getitem__(self, index):
        return ndarray(self.values[index], self.device.id)

    def __setitem__(self, index, other):
        assert driver.double_device() == self.device.id
        self.values[index] = other.values

    def __mul__(self, number):
        return ndarray(self.values * number, self.device.id)


def empty(shape, dtype):
    if np.prod(shape) > LARGEST:
        raise MemoryError("the pool is exhausted")
    array = ndarray(np.empty(shape, dtype), driver.double_device())
    pool.add(array)
    return array


def events():
    """What the driver has been asked since the last time, as (what, device, stream)."""
    lines = (line.split() for line in driver.double_take_events().decode().splitlines())
    return [(what, int(device), int(stream)) for what, device, stream in lines]


@contextlib.contextmanager
def capture():
    driver.double_set_capturing(1)
    try:
        yield
    finally:
        driver.double_set_capturing(0)


def from_dlpack(producer):
    assert producer.__dlpack_device__() == (2, driver.double_device())
    tensor = native.tensor_from_capsule(producer.__dlpack__(stream=1, max_version=(1, 0)))[0]
    memory = (ctypes.c_char * (tensor.size * tensor.dtype.itemsize)).from_address(tensor.data_ptr())
    memory.owner = tensor
    return ndarray(np.ndarray(tensor.shape, tensor.dtype, memory), driver.double_device())


def __getattr__(name):
    """NumPy's function, for a result in `out`. Like CuPy's, it takes no NumPy array."""
    if name != "sum" and not isinstance(getattr(np, name, None), np.ufunc):
        raise AttributeError(name)

    def function(*operands, out, **options):
        assert not any(isinstance(x, np.ndarray) for x in operands)
        values = (x.values if isinstance(x, ndarray) else x for x in operands)
        getattr(np, name)(*values, out=out.values, **options)

    return function


cuda = SimpleNamespace(
    get_current_stream=lambda device: SimpleNamespace(ptr=streams[device]),
    Device=Device,
    Stream=SimpleNamespace(null=contextlib.nullcontext()),
)
