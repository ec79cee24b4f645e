import sys

import jax.numpy as jnp
import numpy as np
import paddle
import pytest
import torch

import customop
from customop import from_dlpack, to_tensor


@pytest.mark.parametrize(
    "view", [np.asarray, np.from_dlpack, torch.from_dlpack, paddle.from_dlpack]
)
def test_a_view_shares_the_memory_and_outlives_the_tensor(view):
    x = to_tensor(np.arange(300.0).reshape(3, 100))
    seen = view(x)
    seen[0, 1] = -1
    assert x.item(0, 1) == -1
    del x
    customop.zeros([3, 100], "float64")
    assert (float(seen[0, 1]), float(seen[2, 99])) == (-1, 299)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "bool", "complex64"])
def test_dtypes_cross_in_both_directions(dtype):
    x = to_tensor([1, 0]).astype(dtype)
    assert torch.from_dlpack(x).dtype == getattr(torch, dtype)
    for other in (torch.from_dlpack(x), jnp.from_dlpack(x)):
        for back in (from_dlpack(other), to_tensor(other)):
            assert (back.dtype, back.tolist()) == (x.dtype, [1, 0])


def test_the_consumers_wishes_are_honoured():
    x = to_tensor([1.0])
    assert '"dltensor"' in repr(x.__dlpack__())
    assert '"dltensor_versioned"' in repr(x.__dlpack__(max_version=(1, 0)))
    for copy in (np.from_dlpack(x, copy=True), np.array(x)):
        assert copy.ctypes.data != x.data_ptr()
    with pytest.raises(BufferError, match="cannot show"):
        x.__dlpack__(dl_device=(2, 0), copy=False)
    with pytest.raises(ValueError, match="stream must be None on the CPU"):
        x.__dlpack__(stream=7)


def test_from_dlpack_shares_a_dense_writable_array_and_then_lets_it_go(ops):
    array = np.ones(3)
    references = sys.getrefcount(array)
    x = from_dlpack(array)
    ops.multiply_(x, np.arange(3.0))
    assert (x.data_ptr(), array.tolist()) == (array.ctypes.data, [0, 1, 2])
    del x
    assert sys.getrefcount(array) == references


BLOCK = np.arange(24.0).reshape(2, 3, 4)
MISALIGNED = np.frombuffer(bytearray(b"\0" + BLOCK.tobytes()), offset=1)


@pytest.mark.parametrize(
    "array",
    [
        BLOCK.T,
        BLOCK[::-1, :, 3:0:-2],
        BLOCK[:0],
        BLOCK[1, 2, 3, ...],
        np.broadcast_to(BLOCK, (2, 2, 3, 4)),
        MISALIGNED,
        jnp.arange(3),
        torch.tensor([1j]).conj().imag,
    ],
    ids=["transposed", "reversed", "empty", "0-d", "broadcast", "misaligned", "JAX", "negated"],
)
def test_any_layout_keeps_its_values(array):
    for tensor in (from_dlpack(array), to_tensor(array)):
        assert (tensor.shape, tensor.tolist()) == (tuple(array.shape), array.tolist())


def test_a_tensor_and_a_frameworks_tensor_do_not_mix_in_one_call(ops):
    with pytest.raises(TypeError, match="of PyTorch, but an earlier one is of customop"):
        ops.butterfly(customop.ones([1]), torch.ones(1))


@pytest.mark.parametrize("zeros", [customop.zeros, torch.zeros])
def test_a_tensor_and_a_strided_numpy_view_of_it_cannot_both_be_written(ops, zeros):
    x = zeros([3])
    with pytest.raises(ValueError, match="share memory, and the op writes to both"):
        ops.add_to_each_([x, np.from_dlpack(x)[::-1]], np.ones(3, np.float32))
    assert x.tolist() == [0, 0, 0]
