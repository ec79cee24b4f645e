"""Committed and sharded arrays, and shard_map, on several CPU devices."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

# This has to come before JAX's first computation, and tests are all collected before any runs.
jax.config.update("jax_num_cpu_devices", 4)

X = np.arange(1, 17, dtype=np.float32).reshape(4, 4) / 8

eager_and_jit = pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jit"])


@pytest.fixture(params=[AxisType.Auto, AxisType.Explicit], ids=["auto", "explicit"])
def mesh(request):
    return jax.make_mesh((2, 2), ("i", "j"), axis_types=(request.param,) * 2)


def put(array, mesh, *spec):
    return jax.device_put(array, NamedSharding(mesh, P(*spec)))


def assert_same(actual, expected):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-5), actual, expected)


@eager_and_jit
def test_a_result_follows_a_committed_input(ops, wrap):
    device = jax.devices()[2]
    out = wrap(ops.affine)(jnp.array(X), jax.device_put(X, device))
    assert (out.devices(), out.committed) == ({device}, True)
    assert_same(out, X * X)


@eager_and_jit
def test_otherwise_it_is_free_on_the_default_device(ops, wrap):
    x, device = jnp.array(X), jax.devices()[3]
    with jax.default_device(device):
        out = wrap(ops.cube)(x)
    assert (out.devices(), out.committed) == ({device}, False)


def test_inputs_on_two_devices_are_refused(ops):
    with pytest.raises(ValueError, match=r"affine\(\): .* committed to different devices"):
        ops.affine(*(jax.device_put(X, device) for device in jax.devices()[:2]))


@eager_and_jit
def test_a_kernel_sees_the_whole_of_a_sharded_array(ops, mesh, wrap):
    x = put(X, mesh, "i", "j")
    out = wrap(lambda x: ops.pad(x, 2))(x)
    assert_same(out, np.pad(X, [(0, 2), (0, 0)]))
    assert out.devices() == x.devices()


@eager_and_jit
@pytest.mark.parametrize("batch", [lambda f: f, jax.vmap], ids=["whole", "vmap"])
def test_sharded_arrays_have_derivatives(ops, mesh, wrap, batch):
    def derivatives(x):
        gradient = jax.grad(lambda x: (batch(ops.cube)(x) * x).sum())
        return jax.jvp(gradient, (x,), (x,))

    with jax.set_mesh(mesh):
        assert_same(wrap(derivatives)(put(X, mesh, "i", "j")), (4 * X**3, 12 * X**3))


def test_gradients_per_example_take_a_sharded_batch(ops, mesh):
    gradients = jax.vmap(jax.grad(lambda w, x: ops.affine(x, w).sum()), (None, 0))
    with jax.set_mesh(mesh):
        assert_same(jax.jit(gradients)(X[0], put(X, mesh, "i")), X)


@eager_and_jit
def test_under_shard_map_a_kernel_sees_one_shard(ops, mesh, wrap):
    pad = jax.shard_map(lambda x: ops.pad(x, 1), mesh=mesh, in_specs=P("i"), out_specs=P("i"))
    expected = np.pad(X.reshape(2, 2, 4), [(0, 0), (0, 1), (0, 0)]).reshape(6, 4)
    assert_same(wrap(pad)(put(X, mesh, "i")), expected)


def test_a_result_varies_as_its_inputs_do(ops, mesh):
    def body(x, y, z):
        outputs = ops.affine(x, y), ops.affine(z, x), ops.cube(z)
        varying = [jax.typeof(out).manual_axis_type.varying for out in outputs]
        assert varying == [{"i", "j"}, {"i"}, set()]
        return outputs[2]

    function = jax.shard_map(body, mesh=mesh, in_specs=(P("i"), P("j"), P()), out_specs=P())
    out = jax.jit(function)(put(X, mesh, "i"), put(X, mesh, "j"), put(X[:2], mesh))
    assert_same(out, X[:2] ** 3)


@pytest.mark.parametrize("check_vma", [True, False])
def test_derivatives_under_shard_map_are_summed_over_shards(ops, library, mesh, check_vma):
    def derivatives(multiply, powers):
        @jax.shard_map(mesh=mesh, in_specs=(P(), P("i")), out_specs=P(), check_vma=check_vma)
        def loss(w, x):
            return jax.lax.psum(powers(jax.vmap(multiply, (None, 0))(w, x))[1].sum(), "i")

        def function(w, x):
            return jax.jvp(lambda w: jax.value_and_grad(loss, (0, 1))(w, x), (w,), (w,))

        with jax.set_mesh(mesh):
            return jax.jit(function)(put(X[0], mesh), put(X, mesh, "i"))

    multiply = library("xla_ops.cc").multiply.with_shapes(lambda x, y: x)
    assert_same(derivatives(multiply, ops.powers), derivatives(jnp.multiply, lambda x: (x, x**4)))
