"""The awkward ops, in each way that JAX can run them."""

import awkward
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from customop.frameworks.jax import borrowing, eager


@pytest.fixture(autouse=True)
def x64():
    with jax.enable_x64(True):
        yield


class Eager(awkward.Mode):
    def array(self, values):
        return jnp.array(values)

    def numpy(self, array):
        assert isinstance(array, jax.Array)
        return np.asarray(array)

    def wrap(self, function):
        """Applies to the function that is differentiated."""
        return function

    def run(self, function, arrays):
        return function(*arrays)

    def forward(self, function, arrays):
        return self.run(self.wrap(function), arrays)

    def gradient(self, loss, arrays, wrt):
        return self.run(jax.grad(self.wrap(loss), wrt), arrays)

    def second_derivative(self, loss, arrays, wrt, directions):
        def slope(*point):
            pairs = zip(jax.grad(self.wrap(loss), wrt)(*point), directions, strict=True)
            return sum((gradient * direction).sum() for gradient, direction in pairs)

        return self.run(jax.grad(slope, wrt), arrays)


class Jit(Eager):
    traced = True

    def run(self, function, arrays):
        return jax.jit(function)(*arrays)


class Vmap(Jit):
    """The arrays are the second of a batch, on the last axis."""

    def wrap(self, function):
        def batched(*arrays):
            stacks = [jnp.stack([array, array], axis=-1) for array in arrays]
            return jax.tree.map(lambda result: result[1], jax.vmap(function, -1)(*stacks))

        return batched


class CheckpointInScan(Jit):
    def wrap(self, function):
        def scanned(*arrays):
            step = jax.checkpoint(lambda carry, xs: (carry, function(*xs)))
            _, results = jax.lax.scan(step, 0, [array[None] for array in arrays])
            return jax.tree.map(lambda result: result[0], results)

        return scanned


class ForwardOverReverse:
    def second_derivative(self, loss, arrays, wrt, directions):
        def product(*point):
            tangents = [directions[wrt.index(i)] for i in range(len(point))]
            return jax.jvp(jax.grad(self.wrap(loss), wrt), list(point), tangents)[1]

        return self.run(product, arrays)


class ReverseOverForward:
    def second_derivative(self, loss, arrays, wrt, directions):
        def slope(*point):
            tangents = [directions[wrt.index(i)] for i in range(len(point))]
            return jax.jvp(self.wrap(loss), list(point), tangents)[1]

        return self.run(jax.grad(slope, wrt), arrays)


class TestEager(awkward.Values, awkward.Gradients, awkward.SecondDerivatives):
    @pytest.fixture
    def mode(self):
        return Eager()


class TestEagerAsOnAGpu(awkward.Values, awkward.Gradients):
    """Off the host, a call goes through XLA if it has a shape rule, and through DLPack if not."""

    @pytest.fixture
    def mode(self, monkeypatch):
        monkeypatch.setattr(eager, "are_on_host", lambda arrays: False)
        return Eager()

    def test_only_an_op_that_states_no_shapes_leaves_xla(self, ops, mode, monkeypatch):
        x = jnp.array([-1.0, 2.0])
        assert ops.prefix(x).shape == (0,)
        assert ops.product(x, np.array([3.0, 4.0])).tolist() == [-3, 8]
        monkeypatch.setattr(borrowing, "run", None)
        ops.pad(x), ops.multiply_(x, x), ops.negate.with_shapes(lambda x: x)(x)


class TestJit(awkward.Values, awkward.Gradients, awkward.SecondDerivatives, awkward.Tracing):
    @pytest.fixture
    def mode(self):
        return Jit()


class TestVmap(TestJit):
    # These kernels would notice the other item: one has a memory, and one ignores its cotangent.
    test_kept_tensors_keep_their_values = test_the_grad_kernel_gets_every_attr = None

    @pytest.fixture
    def mode(self):
        return Vmap()


class TestCheckpointInScan(awkward.Gradients, awkward.SecondDerivatives):
    @pytest.fixture
    def mode(self):
        return CheckpointInScan()


class TestForwardMode(awkward.SecondDerivatives):
    @pytest.fixture(
        params=[(ForwardOverReverse, base) for base in (Eager, Jit, Vmap, CheckpointInScan)]
        + [(ReverseOverForward, base) for base in (Eager, Vmap)],
        ids=lambda bases: "-".join(base.__name__ for base in bases),
    )
    def mode(self, request):
        return type("Mode", request.param, {})()
