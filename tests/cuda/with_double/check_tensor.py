"""customop's own tensors on a GPU."""

import pickle
import sys

import awkward
import cupy
import numpy as np
import pytest

import customop
from customop import to_tensor

X = np.arange(6.0)


class OnGpu(awkward.Mode):
    def array(self, values):
        return to_tensor(values, place="gpu:1")

    def numpy(self, array):
        assert (type(array), str(array.place)) == (customop.Tensor, "Place(gpu:1)")
        return array.numpy()

    def gradient(self, loss, arrays, wrt):
        for position in wrt:
            arrays[position].stop_gradient = False
        loss(*arrays).backward()
        return [arrays[position].grad for position in wrt]


class TestAwkwardOps(awkward.Values, awkward.Gradients):
    @pytest.fixture
    def mode(self):
        return OnGpu()


class Foreign:
    """An array of a library that has no adapter."""

    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


def test_set_device_chooses_where_new_tensors_go():
    assert customop.is_compiled_with_cuda()
    try:
        place = customop.set_device("gpu:1")
        made = [to_tensor([1.0]), customop.ones([1]), customop.zeros([1])]
        assert [(x.place, x.item()) for x in made] == [(place, 1), (place, 1), (place, 0)]
        with pytest.raises(customop.KernelError, match="invalid device ordinal"):
            customop.set_device("gpu:2")
        assert customop.ones([]).place == place
    finally:
        customop.set_device("cpu")


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_to_moves_and_converts_and_apply_stays_there(dtype):
    x = to_tensor(X).to("gpu", dtype)
    assert x.to("gpu:0").data_ptr() == x.data_ptr()
    assert x.apply_(lambda t: 3 * t + 2) is x
    for place in ("gpu:0", "gpu:1", "gpu_pinned", "cpu"):
        y = pickle.loads(pickle.dumps(x.to(place)))
        assert (y.dtype, y.tolist(), str(y.place)) == (dtype, [*3 * X + 2], f"Place({place})")


def test_a_gradient_returns_to_its_tensors_place(ops):
    x = to_tensor(X, stop_gradient=False)
    ops.cube(x.to("gpu:1")).mean().backward()
    assert x.grad.place.is_cpu_place()
    np.testing.assert_allclose(x.grad.numpy(), X**2 / 2)


def test_dlpack_shares_the_memory_and_waits_only_for_another_stream():
    x = to_tensor(X, place="gpu:1")
    assert x.__dlpack_device__() == (2, 1)
    cupy.events()
    shared = customop.from_dlpack(Foreign(x))
    assert (shared.data_ptr(), shared.place, cupy.events()) == (x.data_ptr(), x.place, [])
    x.__dlpack__(stream=77)
    assert cupy.events() == [("wait", 1, 0)]
    np.testing.assert_array_equal(np.from_dlpack(x, device="cpu"), X)
    with pytest.raises(ValueError, match="without a copy"):
        np.asarray(x, copy=False)


def test_memory_is_freed_with_its_last_user():
    x = to_tensor(X, place="gpu")
    capsule = x.__dlpack__()
    cupy.events()
    del x
    assert cupy.events() == []
    del capsule
    assert cupy.events() == [("free", 0, 0)]


def test_a_gpu_result_that_the_caller_cannot_hold_is_a_tensor(ops):
    for result in (ops.travel(X, ["gpu"]), ops.identity(Foreign(to_tensor(X, place="gpu")))):
        assert (type(result), result.place.is_gpu_place()) == (customop.Tensor, True)
        assert result.tolist() == X.tolist()


def test_a_pybind11_function_takes_gpu_arrays_once_their_stream_is_done(library):
    bound, x = library("bindings.cc", ["-O0"]), cupy.ndarray(X.copy(), device=1)
    assert bound.address(x) == x.data.ptr
    assert cupy.events() == [("wait", 1, 101), ("wait", 1, 0)]
    assert (str(bound.same(x).place), bound.same(x[::2]).tolist()) == ("Place(gpu:1)", [0, 2, 4])
    bound.assign(x[::2], to_tensor(np.full(3, 9.0), place="gpu:1"))
    assert x.get().tolist() == [9, 1, 9, 3, 9, 5]
    own = to_tensor(X, place="gpu")
    assert bound.address(own) == bound.address(Foreign(own)) == own.data_ptr()


def test_arithmetic_says_what_it_lacks(monkeypatch):
    x = to_tensor(X, place="gpu")
    with pytest.raises(ValueError, match="cannot combine tensors on gpu:0 and cpu"):
        x + to_tensor(X)
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(ImportError, match="needs CuPy"):
        x + 1
