import awkward
import gpu
import jax
import numpy as np
import pytest
from frameworks import test_jax

jax.config.update("jax_enable_x64", True)


def test_the_default_device_is_the_one_under_test():
    assert jax.default_backend() == ("cpu" if gpu.REHEARSING else "gpu")


class TestModes(awkward.Values, awkward.Gradients, awkward.SecondDerivatives):
    @pytest.fixture(params=[test_jax.Eager, test_jax.Jit])
    def mode(self, request):
        return request.param()


class TestTracing(awkward.Tracing):
    @pytest.fixture
    def mode(self):
        return test_jax.Jit()


def test_an_op_runs_behind_a_slow_producer(ops):
    def slow(x):
        return jax.lax.fori_loop(0, 50, lambda _, x: x @ x, x)

    result = jax.jit(lambda x: ops.butterfly(slow(x), ops.scale(x, 3.0))[0] + 1)(np.eye(256))
    np.testing.assert_array_equal(result, 4 * np.eye(256) + 1)


def test_an_op_with_no_shape_rule_runs_eagerly_behind_a_slow_producer(ops):
    slow = jax.jit(lambda x: jax.lax.fori_loop(0, 50, lambda _, x: x @ x, x)[0] - 0.5)
    result = ops.prefix(slow(np.eye(256)))
    assert (result.tolist(), result.devices()) == ([0.5], {jax.devices()[0]})
    assert ops.prefix(-result).shape == ops.negate(result[:0]).shape == (0,)


@gpu.only
def test_a_failed_launch_is_an_error(ops):
    with pytest.raises(Exception, match=r"bad_launch\(\): CUDA error"):
        jax.jit(ops.bad_launch)(np.ones(3)).block_until_ready()
