import threading

import awkward
import cupy
import ml_dtypes
import numpy as np
import pytest

from customop import KernelError

X = np.arange(6.0)
DTYPES = [*"?bBhHiIlLefdFD", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]


class Cupy(awkward.Mode):
    def array(self, values):
        return cupy.ndarray(values, device=1)

    def numpy(self, array):
        assert (type(array), array.device.id) == (cupy.ndarray, 1)
        return array.get()


class TestAwkwardOps(awkward.Values):
    @pytest.fixture
    def mode(self):
        return Cupy()


def test_the_stream_is_asked_for_on_every_call_and_the_input_is_not_copied(ops):
    x = cupy.ndarray(X)
    for stream in (0, 7, 2**40):
        cupy.streams[0] = stream
        assert ops.surroundings(x).tolist() == [stream, 0, x.data.ptr]
    assert cupy.events() == []


@pytest.mark.parametrize("outer", [-1, 0, 1])
def test_the_inputs_device_is_made_current_and_then_restored(ops, outer):
    x = cupy.ndarray(X, device=1)
    cupy.driver.double_set_device(outer)
    assert ops.surroundings(x).tolist()[:2] == [101, 1]
    assert ops.identity(x).device.id == 1
    with pytest.raises(KernelError):
        ops.fail(x)
    assert cupy.driver.double_device() == outer
    assert cupy.events() == [("copy", 1, 101)]


def test_a_thread_that_never_used_cuda_can_call(ops):
    results = []
    thread = threading.Thread(target=lambda: results.append(ops.scale(cupy.ndarray(X, 1), 2)))
    thread.start()
    thread.join()
    np.testing.assert_array_equal(results[0].get(), 2 * X)


def test_outputs_and_temporaries_come_from_the_callers_pool(ops):
    before = set(cupy.pool)
    outputs = ops.butterfly(cupy.ndarray(X), cupy.ndarray(X))
    assert set(cupy.pool) - before == set(outputs)
    assert cupy.events() == []


def test_an_output_that_is_part_of_a_tensor_becomes_an_array_of_its_own(ops):
    out = ops.pad.grad(cupy.ndarray(X), 2)
    assert out in cupy.pool
    assert out.get().tolist() == [0, 1, 2, 3]


def test_nothing_waits_or_uses_the_drivers_memory_so_a_graph_can_be_captured(ops):
    x, counts = cupy.ndarray(X), cupy.ndarray(np.arange(6))
    with cupy.capture():
        ops.pad(x, 2)
        ops.weigh(x, counts)
        ops.full_like(x, 1.5)
    assert {(device, stream) for _, device, stream in cupy.events()} == {(0, 100)}


def test_a_kept_input_is_copied_on_the_callers_stream_even_during_capture(ops):
    ops.recall(np.ones(1), forget=True)
    cupy.events()
    x = cupy.ndarray(X.copy())
    with cupy.capture():
        ops.recall(x, forget=True)
    assert {event[1:] for event in cupy.events()} == {(0, 100)}
    x.values[:] = 0
    np.testing.assert_array_equal(ops.recall(x)[1].get(), X)


@pytest.mark.parametrize(
    ("places", "blocking", "events"),
    [
        (["gpu"], False, [("copy", 0, 100)]),
        (["cpu"], True, [("copy", 0, 100), ("wait", 0, 100)]),
        (["gpu1"], False, [("wait", 1, 101), ("copy", 0, 100), ("wait", 0, 100)]),
        (["pinned", "gpu"], False, [("pin", 0, 0), *[("copy", 0, 100)] * 2, ("unpin", 0, 0)]),
    ],
)
def test_copy_to_keeps_stream_order_and_waits_only_when_it_must(ops, places, blocking, events):
    out = ops.travel(cupy.ndarray(X), places, blocking)
    assert cupy.events() == events
    np.testing.assert_array_equal(out if places == ["cpu"] else out.get(), X)


def test_a_numpy_caller_may_use_the_gpu_on_the_way(ops):
    cupy.driver.double_set_device(1)
    np.testing.assert_array_equal(ops.travel(X, ["gpu", "pinned"]), X)
    events = cupy.events()
    assert [event for event in events if event[0] in ("allocate", "free")] == [
        ("allocate", 1, 0),
        ("free", 1, 0),
    ]


@pytest.mark.parametrize("source", DTYPES)
def test_cast_and_full_give_what_they_give_on_the_cpu(ops, source):
    values = np.array([0, 1, 2.7, 100.2, 2**62 + 1 if source == "l" else 3], object).astype(source)
    for target in DTYPES:
        model = np.empty(5, target)
        expected = ops.convert_like(values, model).tobytes()
        for x, like in [(cupy.ndarray(values), cupy.ndarray(model)), (values, cupy.ndarray(model))]:
            assert ops.convert_like(x, like).get().tobytes() == expected
        assert ops.convert_like(cupy.ndarray(values), model).tobytes() == expected
    for value in (0.0, -0.0, 2.5):
        filled = ops.full_like(cupy.ndarray(values), value)
        assert filled.get().tobytes() == ops.full_like(values, value).tobytes()


def test_empty_tensors_ask_nothing_of_the_driver(ops):
    empty = cupy.ndarray(np.empty((0, 3)))
    assert ops.full_like(empty, 1.5).shape == ops.identity(empty).shape == (0, 3)
    assert ops.convert_like(empty, cupy.ndarray(np.empty(0, int))).dtype == int
    assert cupy.events() == []


def test_a_strided_array_is_read_and_written(ops):
    x = cupy.ndarray(X.copy(), device=1)
    view = x[::2]
    assert ops.multiply_(view, x[::-2]) is view
    assert x.get().tolist() == [0, 1, 6, 3, 4, 5]


def test_a_failed_launch_is_raised_by_the_call_that_made_it_and_no_other(ops):
    x = cupy.ndarray(X)
    with pytest.raises(KernelError, match=r"fail_launch\(\): CUDA error 9: invalid configuration"):
        ops.fail_launch(x)
    ops.negate(x)
    with pytest.raises(KernelError, match="thrown too"):
        ops.fail_launch(x, and_throw=True)
    np.testing.assert_array_equal(ops.negate(x).get(), -X)


def test_a_real_kernel_that_cannot_launch_is_an_error(library):
    with pytest.raises(KernelError, match=r"negate\(\): CUDA error \d+: "):
        library("awkward.cu").negate(cupy.ndarray(X))


def test_inputs_on_two_gpus_are_refused(ops):
    with pytest.raises(ValueError, match=r"'x' is on Place\(gpu:0\), but 'y' is on Place\(gpu:1\)"):
        ops.butterfly(cupy.ndarray(X, 0), cupy.ndarray(X, 1))


def test_a_library_without_cuda_refuses_a_gpu_tensor(library):
    with pytest.raises(ValueError, match=r"'x' is on Place\(gpu:0\), but .* built without CUDA"):
        library("awkward.cc").negate(cupy.ndarray(X))


def test_allocation_failures_are_exceptions(ops):
    with pytest.raises(MemoryError, match=r"allocate\(\): the pool is exhausted"):
        ops.allocate(cupy.ndarray(X), cupy.LARGEST + 1)
    with pytest.raises(KernelError, match="cannot find the GPU: invalid device ordinal"):
        ops.travel(X, ["gpu5"])
