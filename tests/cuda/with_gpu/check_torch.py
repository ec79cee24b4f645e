import gc

import awkward
import gpu
import numpy as np
import pytest
import torch
import torch_modes
from torch.testing import assert_close

from customop import KernelError
from customop.frameworks.torch.tensors import DTYPES

DEVICE = gpu.TORCH_DEVICE
SMALL_FLOATS = [torch.float16, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2]


class OnDevice:
    def array(self, values):
        return super().array(values).to(DEVICE)

    def numpy(self, array):
        assert array.device.type == DEVICE
        return super().numpy(array.cpu())


class Eager(OnDevice, torch_modes.Eager):
    pass


class Compiled(OnDevice, torch_modes.Compiled):
    pass


class TestEager(awkward.Values, awkward.Gradients, awkward.SecondDerivatives):
    @pytest.fixture
    def mode(self):
        return Eager()


class TestCompiled(awkward.Values, awkward.Gradients, awkward.Tracing):
    @pytest.fixture
    def mode(self):
        return Compiled()


def ramp(count=1000, dtype=torch.float32):
    return torch.linspace(0, 1, count, dtype=dtype, device=DEVICE)


def chain(ops, x):
    """Launches, a fill, a cast, a copy, a temporary and a strided input."""
    ones = ops.full_like(x, 1.0)
    weighed, _ = ops.weigh(ops.cube(x), ones.int() * 2)
    return ops.butterfly(ops.pad(weighed, 2)[:-2], torch.stack([x, x], 1)[:, 0])[0]


def same_bytes(a, b):
    return a.dtype == b.dtype and torch.equal(a.cpu().view(torch.uint8), b.cpu().view(torch.uint8))


@pytest.mark.parametrize("mode", ["default", pytest.param("reduce-overhead", marks=gpu.only)])
def test_inductor_runs_it_forward_and_backward(ops, mode):
    torch.compiler.reset()
    compiled = torch.compile(lambda x: ops.cube(x + 1).sum(), fullgraph=True, mode=mode)
    for shift in range(4):
        x = (ramp() + shift).requires_grad_()
        compiled(x).backward()
        assert_close(x.grad, 3 * (x.detach() + 1) ** 2)


def test_a_chain_of_ops_gives_the_right_values(ops):
    assert_close(chain(ops, ramp()), 2 * ramp() ** 3 + ramp())


@pytest.mark.parametrize("source", DTYPES.values(), ids=str)
def test_cast_and_full_give_what_they_give_on_the_cpu(ops, source):
    x = ops.convert_like(torch.linspace(0, 100, 3001), torch.empty(0, dtype=source))
    for target in DTYPES.values():
        model = torch.empty(1, dtype=target)
        on_device = ops.convert_like(x.to(DEVICE), model.to(DEVICE))
        assert same_bytes(on_device, ops.convert_like(x, model))
    for value in (0.0, 2.5):
        assert same_bytes(ops.full_like(x.to(DEVICE), value), ops.full_like(x, value))


@pytest.mark.parametrize("dtype", SMALL_FLOATS, ids=str)
def test_small_floats_compute_alike_in_device_code(ops, dtype):
    x = torch.linspace(-4, 4, 999).to(dtype)
    assert same_bytes(ops.small_arithmetic(x.to(DEVICE)), ops.small_arithmetic(x))


@gpu.only
@pytest.mark.parametrize(
    "name", ["float16", "bfloat16", "float32", "float64", "complex64", "int64"]
)
def test_atomic_add_works_in_device_code(ops, name):
    assert ops.atomic_sum(torch.ones(200, dtype=DTYPES[name], device=DEVICE)).item() == 200


def test_cotangents_may_be_batched(ops):
    x = ramp(5)
    jacobian = torch.autograd.functional.jacobian(ops.cube, x, vectorize=True)
    assert_close(jacobian, torch.diag(3 * x**2))


@gpu.only
@pytest.mark.parametrize("recorded", [False, True])
def test_a_numpy_array_reaches_the_kernel_on_the_cpu(ops, recorded):
    x = ramp().requires_grad_(recorded)
    assert_close(ops.convert_like(x, np.zeros(1, np.float32)), x.cpu())


@gpu.only
def test_copies_reach_the_cpu_and_come_back(ops):
    x = ramp()
    assert_close(ops.travel(x, ["cpu"]), x.cpu())
    assert_close(ops.travel(x, ["pinned", "gpu"], blocking=False), x)
    assert_close(ops.travel(x.cpu(), ["gpu"]), x)
    np.testing.assert_array_equal(ops.travel(np.arange(5.0), ["gpu", "cpu"]), np.arange(5.0))


@gpu.only
def test_a_side_stream_is_used_and_not_waited_for(ops):
    x, side = torch.zeros(1000, device=DEVICE), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        # Loading a kernel, and growing the pool, may wait for the device.
        chain(ops, x.add_(0))
        torch.cuda.synchronize()
        torch.cuda._sleep(2_000_000_000)
        result = chain(ops, x.add_(2))
        assert ops.surroundings(x)[0] == side.cuda_stream
        assert not side.query()
    side.synchronize()
    assert set(result.tolist()) == {18}


@gpu.only
def test_outputs_and_temporaries_belong_to_pytorchs_allocator(ops):
    x = ramp(1 << 20)
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    outputs = ops.butterfly(x, x)
    assert torch.cuda.memory_allocated() - before == 2 * x.nbytes
    assert torch.cuda.max_memory_allocated() - before == 3 * x.nbytes
    assert all(output.untyped_storage().resizable() for output in outputs)


@gpu.only
def test_a_graph_can_be_captured_and_replayed(ops):
    x, graph = ramp(), torch.cuda.CUDAGraph()
    chain(ops, x)
    with torch.cuda.graph(graph):
        result = chain(ops, x)
    for value in (2, 3):
        x.fill_(value)
        graph.replay()
        assert set(result.tolist()) == {2 * value**3 + value}


@gpu.only
def test_a_failed_launch_is_raised_by_its_own_call(ops):
    with pytest.raises(KernelError, match=r"bad_launch\(\): CUDA error \d+: invalid"):
        ops.bad_launch(ramp())
    assert_close(ops.negate(ramp()), -ramp())


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_inputs_may_be_on_a_gpu_that_is_not_current(ops):
    x = ramp().to("cuda:1")
    assert_close(chain(ops, x), 2 * x**3 + x)
    assert torch.cuda.current_device() == 0
    with pytest.raises(ValueError, match="move them to one GPU"):
        ops.butterfly(x, ramp())
