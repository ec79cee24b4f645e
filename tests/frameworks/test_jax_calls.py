"""What a call on JAX arrays does with their memory, dtypes and attrs."""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import customop
from customop.runtime import native

X = np.arange(1.0, 7.0).reshape(2, 3)

eager_and_jit = pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jit"])


@pytest.fixture(autouse=True)
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="module")
def more(library):
    return library("xla_ops.cc")


@pytest.fixture(scope="module")
def locate(more):
    return more.locate.with_shapes(lambda x, count, order: [((3,), "int64")] * count)


class TestMemory:
    @eager_and_jit
    def test_neither_input_nor_output_is_copied(self, locate, wrap):
        x = jnp.array(X)
        function = wrap(lambda x: locate(x, 1, [0]))
        # The handler may still expect the order in which another test had this kernel allocate.
        jax.block_until_ready(function(x))
        (out,) = function(x)
        assert out.tolist() == [0, out.unsafe_buffer_pointer(), x.unsafe_buffer_pointer()]

    def test_any_order_of_allocation_is_right_at_once_and_free_the_second_time(self, locate):
        for order in itertools.permutations([0, 1, 2, -1]):
            function = jax.jit(lambda x, order=order: locate(x, 3, order))
            first = [out.tolist()[0] for out in function(X)]
            assert first == [0, 1, 2]
            for position, out in enumerate(function(X)):
                assert out.tolist()[:2] == [position, out.unsafe_buffer_pointer()]

    def test_many_outputs_arrive_in_order(self, locate):
        outputs = jax.jit(lambda x: locate(x, 40, range(39, -1, -1)))(X)
        assert [out.tolist()[0] for out in outputs] == list(range(40))

    @eager_and_jit
    def test_an_in_place_op_leaves_its_input_alone(self, more, wrap):
        x = jnp.array(X)
        out, after = wrap(lambda x: (more.add_reversed_(x, x), x + 0))(x)
        np.testing.assert_array_equal(out, np.full_like(X, 7))
        np.testing.assert_array_equal(after, X)
        np.testing.assert_array_equal(x, X)

    def test_a_donated_array_is_written_in_place(self, more):
        x = jnp.array(X) + 0
        address = x.unsafe_buffer_pointer()
        out = jax.jit(lambda x: more.add_reversed_(x, x), donate_argnums=0)(x)
        np.testing.assert_array_equal(out, np.full_like(X, 7))
        assert out.unsafe_buffer_pointer() == address

    def test_one_array_may_be_written_twice(self, ops):
        first, second = jax.jit(lambda x: ops.add_to_each_([x, x], x), donate_argnums=0)(
            jnp.array(X) + 0
        )
        np.testing.assert_array_equal([first, second], [2 * X, 2 * X])

    def test_a_batch_does_not_see_its_own_writes(self, more):
        def function(x):
            return jax.vmap(more.add_reversed_, (0, None))(x * 1, x * 1)

        x = X[::-1].copy()
        np.testing.assert_array_equal(jax.jit(function)(x), x + x[-1, ::-1])

    def test_an_input_can_be_donated_after_an_eager_call(self, ops):
        x = jnp.array(X) + 0
        out = ops.identity(x)
        jax.jit(lambda x: x * 2, donate_argnums=0)(x).block_until_ready()
        assert x.is_deleted()
        np.testing.assert_array_equal(out, X)

    def test_threads_share_a_compiled_op(self, ops):
        function = jax.jit(lambda x: ops.butterfly(x, x * 3))

        def check(seed):
            x = np.full(1000, seed, np.float32)
            return all(np.array_equal(function(x), [4 * x, -2 * x]) for _ in range(50))

        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(check, range(8)))


class TestLostWrites:
    @eager_and_jit
    def test_an_unreturned_write_is_refused(self, ops, wrap):
        with pytest.raises(TypeError, match=r"poke\(\): it writes to 'x'.*SetInplaceMap"):
            wrap(lambda x: ops.poke.mutating("x")(x))(jnp.array(X))

    def test_an_op_with_no_outputs_cannot_reach_an_array(self, ops):
        x = jnp.array(X)
        with pytest.raises(TypeError, match=r"poke\(\): it has no outputs"):
            ops.poke(x)
        with pytest.raises(TypeError, match=r"poke\(\): cannot trace an op with no outputs"):
            jax.grad(lambda x: (ops.poke(x), x.sum())[1])(x)
        np.testing.assert_array_equal(x, X)

    @eager_and_jit
    def test_a_numpy_array_is_refused_for_an_in_place_input(self, ops, wrap):
        with pytest.raises(TypeError, match=r"argument 1 'xs'\[1\] is written in place.*lost"):
            wrap(lambda y: ops.add_to_each_([y, X.copy()], y))(jnp.array(X))


class TestDtypes:
    @pytest.mark.parametrize("name", sorted({*native.DTYPES} - {"undefined", "pstring"}))
    def test_every_dtype_keeps_its_bits(self, ops, name):
        x = jnp.array((X - 1).astype(getattr(ml_dtypes, name, name)))
        for out in (ops.identity(x), jax.jit(ops.identity)(x)):
            assert (out.dtype, out.tobytes()) == (x.dtype, x.tobytes())

    @eager_and_jit
    @pytest.mark.parametrize("make", [lambda: jnp.zeros(2, jnp.int4), lambda: jax.random.key(0)])
    def test_other_dtypes_are_refused(self, ops, wrap, make):
        with pytest.raises(TypeError, match=r"identity\(\): argument 1 'x' has the unsupported"):
            wrap(ops.identity)(make())

    @eager_and_jit
    def test_a_mutable_reference_is_not_an_array(self, ops, wrap):
        with pytest.raises(TypeError, match=r"identity\(\): argument 1 'x' must be an array"):
            wrap(ops.identity)(jax.new_ref(jnp.zeros(2)))

    @eager_and_jit
    def test_a_weak_type_gives_a_strong_result(self, ops, wrap):
        out = wrap(lambda x: ops.scale(x, 2.0))(jnp.asarray(1.5))
        assert (out.item(), out.dtype, out.weak_type) == (3, np.float64, False)

    @eager_and_jit
    def test_a_wide_output_is_refused_without_x64(self, more, wrap):
        widen = more.widen.with_shapes(lambda x: (x.shape, "int64"))
        with jax.enable_x64(False), pytest.raises(TypeError, match=r"'Out' is int64.*x64"):
            wrap(widen)(jnp.array([2.0**40]))

    def test_a_wide_companion_is_exact_or_refused_without_x64(self, ops, more):
        with jax.enable_x64(False):
            x, wide = jnp.ones(1), np.array([2**40])
            assert more.sometimes(x, wide, False)[0].tolist() == [2]
            for transform in (jax.jit, jax.grad, jax.vmap):
                with pytest.raises(TypeError, match=r"argument 2 'counts' is int64.*x64"):
                    transform(lambda x: ops.weigh(x, wide)[0].sum())(x)

    @eager_and_jit
    def test_subnormal_numbers_are_not_flushed(self, ops, wrap):
        tiny = np.array([5e-324, 1e-310])
        assert wrap(lambda x: ops.scale(x, 2.0))(jnp.array(tiny)).tobytes() == (2 * tiny).tobytes()


class TestArguments:
    @eager_and_jit
    def test_numpy_arrays_of_any_layout_may_accompany(self, ops, wrap):
        w, b = X.astype(">f8")[::-1], np.broadcast_to(1.0, X.shape)
        out = wrap(lambda x: ops.affine(x, w, b))(jnp.array(X))
        assert isinstance(out, jax.Array)
        np.testing.assert_array_equal(out, X * X[::-1] + 1)

    def test_xla_may_not_choose_another_layout(self, ops):
        np.testing.assert_array_equal(jax.jit(lambda x: ops.pad(x.T, 1).T)(X)[:, :3], X)

    def test_a_constant_may_be_the_only_input(self, ops):
        out = jax.jit(lambda: ops.scale(jnp.asarray(X), 2.0))()
        np.testing.assert_array_equal(out, 2 * X)

    @pytest.mark.parametrize("x", [X, 0.1], ids=["array", "number"])
    def test_what_jax_passes_to_a_custom_rule_is_an_array(self, ops, x):
        @jax.custom_vjp
        def double(x):
            return ops.scale(x, 2.0)

        double.defvjp(lambda x: (ops.scale(x, 2.0), x), lambda x, dy: (ops.multiply_(x, x),))
        np.testing.assert_array_equal(jax.grad(lambda x: double(x).sum())(x), x * x)

    def test_a_number_that_jax_has_typed_is_still_an_attr(self, ops):
        def function(a):
            return a * ops.scale(jnp.ones(()), jax.lax.stop_gradient(a))

        assert jax.grad(function)(0.1) == 0.1

    def test_an_op_with_no_inputs_gives_a_constant(self, more):
        assert jax.jit(lambda x: x + more.fill(2.0))(jnp.ones(2)).tolist() == [3, 3]

    def test_attrs_that_python_calls_equal_do_not_share_a_program(self, ops):
        def both(x):
            return ops.echo(x, d=0.0), ops.echo(x, d=-0.0)

        for function in (jax.jit(both), jax.vmap(both)):
            positive, negative = function(jnp.ones(1))
            assert np.signbit([positive.ravel()[4], negative.ravel()[4]]).tolist() == [False, True]

    @settings(max_examples=15, deadline=None, derandomize=True, database=None)
    @given(
        d=st.floats() | st.just(-math.nan),
        s=st.text(),
        bs=st.lists(st.booleans(), max_size=20),
        ns=st.lists(st.integers(-(2**31), 2**31 - 1)),
        fs=st.lists(st.floats(width=32)),
        ds=st.lists(st.floats()) | st.just([0.5] * 300),
        ss=st.lists(st.text()),
    )
    def test_compiled_attrs_are_the_eager_ones(self, ops, d, s, bs, ns, fs, ds, ss):
        def echo(x):
            return ops.echo(x, d=d, s=s, bs=bs, ns=ns, fs=fs, ds=ds, ss=ss)

        assert jax.jit(echo)(X).tobytes() == echo(X).tobytes()

    def test_a_concrete_array_may_be_an_attr(self, ops):
        factor = jnp.array(3.0)
        np.testing.assert_array_equal(jax.jit(lambda x: ops.scale(x, factor))(X), 3 * X)

    @pytest.mark.parametrize("transform", [jax.jit, jax.grad])
    def test_a_tracer_may_not(self, ops, transform):
        with pytest.raises(TypeError, match=r"scale\(\): argument 2 'a' is an attr.*static"):
            transform(lambda a: ops.scale(jnp.array(X), a).sum())(2.0)


class TestResults:
    def test_an_eager_error_keeps_its_type(self, ops):
        with pytest.raises(customop.KernelError, match=r"^fail\(\): deliberate failure"):
            ops.fail(jnp.array(X))

    def test_a_program_still_runs_after_a_failure(self, ops):
        prefix = jax.jit(ops.prefix)
        with pytest.raises(jax.errors.JaxRuntimeError, match=r"prefix\(\).*float64\[2\] was exp"):
            prefix(np.array([1.0, -1])).block_until_ready()
        assert prefix(np.array([1.0, 2])).tolist() == [1, 2]

    @eager_and_jit
    @pytest.mark.parametrize("both", [False, True])
    def test_an_optional_output_may_be_absent(self, more, wrap, both):
        sometimes = more.sometimes.with_shapes(lambda x, y, both: [x, x if both else None])
        double, triple = wrap(lambda x: sometimes(x, x, both))(jnp.ones(1))
        assert (double.tolist(), triple and triple.tolist()) == ([2], [3] if both else None)

    @pytest.mark.parametrize("both", [False, True])
    def test_a_rule_that_is_wrong_about_absence_is_an_error(self, more, both):
        sometimes = more.sometimes.with_shapes(lambda x, y, both: [x, None if both else x])
        with pytest.raises(jax.errors.JaxRuntimeError, match=r"for 'Triple', where"):
            jax.block_until_ready(jax.jit(lambda x: sometimes(x, x, both))(X))

    @pytest.mark.parametrize("count", [1, 3])
    def test_a_rule_that_is_wrong_about_a_length_is_an_error(self, ops, count):
        multiples = ops.multiples.with_shapes(lambda x, n: [x] * count)
        with pytest.raises(jax.errors.JaxRuntimeError, match=r"returned a list of 2 for 'Out'"):
            jax.block_until_ready(jax.jit(lambda x: multiples(x, 2))(X))

    def test_a_program_that_is_run_step_by_step_checks_its_rule(self, ops):
        with pytest.raises(jax.errors.JaxRuntimeError, match=r"prefix\(\): the kernel returned"):
            jax.checkpoint(ops.prefix)(jnp.array([1.0, -1])).block_until_ready()

    def test_a_compiled_program_has_no_callback(self, ops):
        text = jax.jit(jax.grad(lambda x: ops.cube(x).sum())).lower(X).as_text()
        assert "@customop_v1" in text
        assert "callback" not in text


class TestBatches:
    @pytest.mark.parametrize("outer", [(0, None), (None, 1), (1, 0)])
    @pytest.mark.parametrize("inner", [(0, None), (None, 0), (1, 1)])
    def test_nested_batches_take_any_axes(self, ops, outer, inner):
        random = np.random.default_rng(0)

        def operand(outer_axis, inner_axis):
            shape = [2]
            for axis, size in ((inner_axis, 3), (outer_axis, 4)):
                if axis is not None:
                    shape.insert(axis, size)
            return random.normal(size=shape)

        def run(multiply):
            batched = jax.vmap(jax.vmap(multiply, inner), outer)
            out, pullback = jax.vjp(batched, *operands)
            return out, *pullback(out)

        operands = [*map(operand, outer, inner)]
        actual, expected = jax.jit(lambda: (run(ops.multiply_), run(jnp.multiply)))()
        for got, wanted in zip(actual, expected, strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-12)

    def test_an_empty_batch_runs_nothing(self, ops):
        assert jax.vmap(ops.fail)(jnp.zeros((0, 3))).shape == (0, 3)

    def test_a_batch_runs_with_jit_disabled(self, ops):
        with jax.disable_jit():
            np.testing.assert_array_equal(jax.vmap(ops.cube)(X), X**3)
