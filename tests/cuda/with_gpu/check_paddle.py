import gc

import awkward
import gpu
import numpy as np
import paddle
import paddle_modes
import pytest
from awkward import X, Y
from paddle_modes import tensor

from customop import KernelError

paddle.set_device("cpu" if gpu.REHEARSING else "gpu")


class OnDevice:
    def numpy(self, array):
        assert array.place.is_gpu_place() != gpu.REHEARSING
        return super().numpy(array)


class Eager(OnDevice, paddle_modes.Eager):
    pass


class Retained(OnDevice, paddle_modes.Retained):
    pass


class OneAtATime(OnDevice, paddle_modes.OneAtATime):
    pass


class ToStatic(OnDevice, paddle_modes.ToStatic):
    pass


class TestValues(awkward.Values):
    @pytest.fixture
    def mode(self):
        return Eager()


class TestGradients(awkward.Gradients, awkward.SecondDerivatives):
    @pytest.fixture(params=[Eager, OneAtATime, Retained])
    def mode(self, request):
        return request.param()


@pytest.mark.parametrize("full_graph", [False, True])
def test_to_static_runs_it_forward_and_backward(ops, full_graph):
    mode = ToStatic(full_graph)
    gradients = mode.gradient(
        lambda x, w: ops.affine(ops.cube(x), w).sum(), [tensor(X), tensor(Y)], [0, 1]
    )
    awkward.assert_close(mode, gradients, [3 * X**2 * Y, X**3], rtol=1e-12)


def test_a_write_to_a_view_reaches_its_base(ops):
    x = tensor(np.arange(6.0))
    ops.multiply_(x[::2], x[1::2])
    assert x.tolist() == [0, 1, 6, 3, 20, 5]


@gpu.only
def test_auto_cast_changes_neither_values_nor_gradients(ops):
    x = tensor(X.astype(np.float32), gradient=True)
    with paddle.amp.auto_cast(level="O2"):
        out = ops.affine(x, x)
    out.sum().backward()
    np.testing.assert_allclose([out.numpy(), x.grad.numpy()], [X * X, 2 * X], rtol=1e-6)


@gpu.only
def test_a_side_stream_is_used(ops):
    x, side = paddle.ones([2048, 2048]), paddle.device.Stream()
    paddle.device.synchronize()
    with paddle.device.stream_guard(side):
        for _ in range(50):
            x = x @ x / 2048
        result = ops.cube(x + 1)
        assert ops.surroundings(x).tolist()[0] == side.stream_base.cuda_stream
    side.synchronize()
    assert np.all(result.numpy() == 8)


@gpu.only
def test_outputs_come_from_paddles_allocator(ops):
    x = paddle.ones([1 << 20])
    gc.collect()
    before = paddle.device.cuda.memory_allocated()
    outputs = ops.butterfly(x, x)
    grown = paddle.device.cuda.memory_allocated() - before
    assert grown == pytest.approx(len(outputs) * x.size * x.element_size(), rel=0.01)


@gpu.only
def test_a_failed_launch_is_raised_by_its_own_call(ops):
    with pytest.raises(KernelError, match=r"bad_launch\(\): CUDA error \d+: invalid"):
        ops.bad_launch(tensor(X))
    np.testing.assert_array_equal(ops.negate(tensor(X)).numpy(), -X)
