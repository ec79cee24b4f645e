import cupy
import numpy as np
import pytest

from customop.testing import check_op

X = cupy.ndarray(np.ones(6, np.uint8), device=1)


@pytest.mark.parametrize("wait", [False, True])
def test_a_kernel_on_the_callers_stream_passes(ops, wait):
    check_op(
        ops.clear, X, 6, wait=wait, reference=lambda x, *_, **__: np.zeros(6), skip="frameworks"
    )


def test_gradients_are_checked_on_the_gpu(ops):
    # These kernels are loops on the CPU, which no stream holds back.
    check_op(ops.cube, cupy.ndarray(np.arange(3.0)), skip=["stream", "frameworks"])


@pytest.mark.parametrize(
    ("count", "on_stream", "message"),
    [
        (
            6,
            False,
            "'stream' check failed: clear wrote output 'Out' while its stream was held back",
        ),
        (7, True, "'bounds' check failed: clear wrote outside output 'Out', at flat index 6"),
        (5, True, r"'unwritten' check failed: clear never wrote output 'Out' at \[5\]"),
    ],
)
def test_bugs_are_found_in_gpu_memory(ops, count, on_stream, message):
    with pytest.raises(AssertionError, match=message):
        check_op(ops.clear, X, count, on_stream)
