"""Objects of libraries that customop has never heard of."""

import ctypes
import sys
import types

import numpy as np
import pytest


class Producer:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return 1, 0


class Legacy(Producer):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class Copying(Producer):
    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options, copy=True)


class Edited(Producer):
    """Changes words of the exported struct, to say what NumPy never does."""

    def __init__(self, array, edit):
        self.array, self.edit = array, edit

    def __dlpack__(self, **options):
        capsule = self.array.__dlpack__(**options)
        pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
            ("PyCapsule_GetPointer", ctypes.pythonapi)
        )
        self.edit((ctypes.c_uint64 * 10).from_address(pointer(capsule, b"dltensor_versioned")))
        return capsule


VERSION, DATA, DEVICE, RANK_AND_DTYPE, STRIDES, BYTE_OFFSET = 0, 4, 5, 6, 8, 9


class Standard(Producer):
    namespace = types.ModuleType("standard")
    namespace.from_dlpack = lambda array: Standard(np.from_dlpack(array))

    def __array_namespace__(self):
        return self.namespace


@pytest.mark.parametrize("kind", [Producer, Legacy])
def test_a_producer_is_read_without_a_copy_and_released(library, ops, kind):
    x = np.arange(6.0)
    references = sys.getrefcount(x)
    assert library("tensors.cc").addresses(kind(x))[0] == x.ctypes.data
    assert ops.scale(kind(x[::-2]), kind(np.array(2.0))).tolist() == [10, 6, 2]
    assert sys.getrefcount(x) == references


def test_byte_offset_and_null_strides_are_honoured(ops):
    def edit(words):
        words[DATA] -= 16
        words[BYTE_OFFSET] = 16
        words[STRIDES] = 0

    x = np.arange(6.0).reshape(2, 3)
    np.testing.assert_array_equal(ops.identity(Edited(x, edit)), x)


@pytest.mark.parametrize("step", [1, 2])
def test_a_write_reaches_the_producer(ops, step):
    x = np.ones(4)
    producer = Producer(x[::step])
    assert ops.multiply_(producer, np.full(4 // step, 3.0)) is producer
    assert set(x[::step]) == {3}


@pytest.mark.parametrize("wrap", [Legacy, Copying, lambda x: Producer(np.broadcast_to(x, 2))])
def test_a_write_that_may_not_reach_the_producer_is_refused(ops, wrap):
    with pytest.raises(ValueError, match="'x' is written in place, but it is read-only"):
        ops.multiply_(wrap(np.ones(2)), np.ones(2))


@pytest.mark.parametrize(
    ("word", "value", "message"),
    [
        (VERSION, 2, "uses DLPack 2"),
        (DEVICE, 8, "device type 8"),
        (RANK_AND_DTYPE, 1 + (17 << 32), "code 17"),
    ],
)
def test_a_capsule_that_cannot_be_read_is_refused_and_freed(ops, word, value, message):
    x = np.ones(2)
    references = sys.getrefcount(x)
    with pytest.raises(TypeError, match=f"'x' cannot be read through DLPack: .*{message}"):
        ops.identity(Edited(x, lambda words: words.__setitem__(word, value)))
    assert sys.getrefcount(x) == references


def test_a_library_of_the_array_api_standard_gets_its_own_type_back(ops):
    total = Standard(np.ones(4)[::2])
    out, same = ops.tally_(np.ones(2), total)
    assert same is total
    assert (type(out), out.array.tolist(), total.array.tolist()) == (Standard, [3, 3], [2, 2])


def test_arrays_of_two_libraries_are_refused(ops):
    class Other(Standard):
        namespace = types.ModuleType("other")

    with pytest.raises(
        TypeError, match=r"'y' is an array of other, but an earlier one is of standard"
    ):
        ops.butterfly(Standard(np.ones(1)), Other(np.ones(1)))
