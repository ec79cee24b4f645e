"""The example's CUDA kernels, which share memory between threads and keep temporaries."""

import runpy
from pathlib import Path

import gpu
import pytest
import torch
from torch.testing import assert_close

from customop.testing import check_op

EXAMPLE = Path(__file__).parents[3] / "examples/rms_norm/run.py"
TOLERANCES = {torch.float64: 1e-11, torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 3e-2}
# Rows narrower and wider than a block of threads, and more of them than one partial sum takes.
SHAPES = [(1, 1), (5,), (3, 70, 1000), (129, 257), (0, 8), (4, 0)]


@pytest.fixture(scope="module")
def rms_norm(shared_cache):
    return runpy.run_path(str(EXAMPLE))["load"](cuda=True)


def reference(x, weight, eps=1e-6):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps) * weight


def samples(shape, dtype):
    """An input, a weight and a cotangent."""
    random = torch.Generator().manual_seed(0)
    sizes = shape, shape[-1:], shape
    return [torch.randn(size, generator=random).to(gpu.TORCH_DEVICE, dtype) for size in sizes]


def with_gradients(function, x, weight, cotangent):
    leaves = x.requires_grad_(), weight.requires_grad_()
    out = function(*leaves, eps=1e-3)
    return [out, *torch.autograd.grad(out, leaves, cotangent)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
def test_the_output_and_gradients_match_a_reference(rms_norm, dtype, shape):
    given = samples(shape, dtype)
    wanted = with_gradients(reference, *(t.to("cpu", torch.float64, copy=True) for t in given))
    for got, exact in zip(with_gradients(rms_norm, *given), wanted, strict=True):
        assert (got.dtype, got.device) == (dtype, given[0].device)
        assert_close(got.cpu().double(), exact, rtol=TOLERANCES[dtype], atol=TOLERANCES[dtype])


def test_the_gradients_have_the_same_bits_every_time(rms_norm):
    given = samples((300, 1000), torch.float32)
    assert_close(*(with_gradients(rms_norm, *given) for _ in range(2)), rtol=0, atol=0)


def test_check_op_finds_nothing(rms_norm):
    x, weight, _ = samples((70, 300), torch.float64)
    check_op(rms_norm, x, weight, reference=reference, timeout=120)
