"""Every way to differentiate in JAX gives what it gives for the same function in jax.numpy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

X = np.array([0.5, 1.25, 2.0])

eager_and_jit = pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jit"])


@pytest.fixture(autouse=True)
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="module")
def more(library):
    return library("xla_ops.cc")


def like_first(op):
    return op.with_shapes(lambda x, *_: x)


def assert_same(actual, expected):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-12), actual, expected)


def model(inverse, multiply, powers):
    def function(x):
        square, fourth = powers(jnp.sin(x))
        return multiply(inverse(x + square), x[::-1]) * multiply(X, fourth)

    return function


TRANSFORMS = {
    "jacrev": jax.jacrev,
    "jacfwd": jax.jacfwd,
    "hessian": jax.hessian,
    "jacrev of jacrev": lambda f: jax.jacrev(jax.jacrev(f)),
    "jacrev of jacfwd": lambda f: jax.jacrev(jax.jacfwd(f)),
    "hessian of checkpoint": lambda f: jax.hessian(jax.checkpoint(f)),
    "hessian of jit": lambda f: jax.hessian(jax.jit(f)),
    "linearize": lambda f: lambda x: jax.linearize(f, x)[1](X),
    "gradient per example": lambda f: (
        lambda x: jax.vmap(jax.grad(lambda x: f(x)[0]))(x + X[:, None])
    ),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transformation_matches_jax_numpy(ops, more, name):
    ours = model(more.inverse, like_first(more.multiply), ops.powers)
    theirs = model(jnp.reciprocal, jnp.multiply, lambda x: (x**2, x**4))
    assert_same(*(jax.jit(TRANSFORMS[name](function))(X) for function in (ours, theirs)))


def test_an_eager_hessian_goes_through_a_saved_output(more):
    assert_same(jax.hessian(lambda x: more.inverse(x).sum())(X), np.diag(2 / X**3))


def test_control_flow_needs_only_the_grad_op(ops):
    def loss(affine, x, w):
        def step(carry, flag):
            return jax.lax.cond(flag, affine, lambda carry, w: carry, carry, w), None

        return jax.lax.scan(step, x, jnp.array([True, False, True]))[0].sum()

    for wrt in (1, 2):
        gradient = jax.jit(jax.grad(loss, wrt), static_argnums=0)
        assert_same(gradient(ops.affine, X, X + 1), gradient(jnp.multiply, X, X + 1))


def test_forward_mode_goes_through_a_while_loop(ops):
    def function(x):
        return jax.lax.while_loop(lambda x: x < 100, ops.cube, x)

    assert_same(jax.jvp(function, (2.0,), (1.0,)), (2.0**9, 9 * 2.0**8))


def test_a_shape_from_data_has_an_eager_gradient_and_jacobian(ops):
    x = jnp.array([3.0, 2, -1, 5])
    assert jax.grad(lambda x: (ops.prefix(x) ** 2).sum())(x).tolist() == [6, 4, 0, 0]
    assert_same(jax.jacrev(ops.prefix)(x), np.eye(2, 4))
    assert jax.grad(lambda s: s * ops.prefix(x).sum())(1.0) == 5


def test_a_python_number_has_a_gradient(ops):
    with jax.enable_x64(False):
        gradient = jax.grad(jax.grad(ops.cube))(2.0)
    assert (gradient.item(), gradient.dtype) == (12, np.float32)


def test_a_companion_that_changes_later_does_not_change_the_gradient(ops):
    w = X.copy()
    out, pullback = jax.vjp(lambda x: ops.affine(x, w), X)
    w[:] = 0
    assert_same(pullback(jnp.ones_like(out)), (X,))


@eager_and_jit
def test_complex_derivatives_follow_the_convention_of_jax(more, wrap):
    def derivatives(rotate):
        def function(z):
            return rotate(z * z) * z

        def loss(z):
            return function(z).real.sum()

        return wrap(lambda z: (jax.jvp(function, (z,), (z,)), jax.jvp(jax.grad(loss), (z,), (z,))))

    z = jnp.array(X + 1j * X[::-1])
    assert_same(derivatives(more.rotate)(z), derivatives(lambda z: 1j * z)(z))


@eager_and_jit
def test_integers_have_float0_gradients(ops, wrap):
    gradient = jax.grad(lambda x, counts: ops.weigh(x, counts)[0].sum(), (0, 1), allow_int=True)
    dx, dcounts = wrap(gradient)(X, np.array([1, 2, 3], np.int32))
    assert (dx.tolist(), dcounts.dtype) == ([1, 2, 3], jax.dtypes.float0)


@eager_and_jit
@pytest.mark.parametrize("both", [False, True])
def test_a_gradient_that_the_kernel_leaves_out_is_zero(more, wrap, both):
    sometimes = more.sometimes.with_shapes(lambda x, y, both: [x, x if both else None])

    def loss(x, y):
        return sum(out.sum() for out in sometimes(x, y, both) if out is not None)

    assert_same(wrap(jax.grad(loss, (0, 1)))(X, X), (np.full(3, 2 + 3 * both), np.zeros(3)))


@eager_and_jit
def test_an_op_with_no_gradient_may_run_where_none_is_needed(ops, wrap):
    def loss(x, y):
        value = x * ops.negate(y) + ops.negate(jax.lax.stop_gradient(x))
        return value.sum(), ops.negate(x)

    assert_same(wrap(jax.grad(loss, has_aux=True))(X, X + 1), (-X - 1, -X))


@eager_and_jit
class TestWhatCannotBeDerived:
    def test_forward_mode_through_a_constant_output(self, ops, wrap):
        tangents = wrap(lambda x: jax.jvp(ops.square, (x,), (x,))[1])(X)
        assert_same(tangents, [2 * X**2, np.full(3, np.nan)])
        assert wrap(jax.hessian(lambda x: ops.square(ops.square(x)[0])[0]))(3.0) == 108

    def test_forward_mode_with_no_grad_op(self, ops, wrap):
        with pytest.raises(NotImplementedError, match=r"PD_BUILD_GRAD_OP\(negate\)"):
            wrap(jax.jacfwd(ops.negate))(X)

    def test_forward_mode_with_no_double_grad_op(self, ops, wrap):
        with pytest.raises(NotImplementedError, match=r"PD_BUILD_DOUBLE_GRAD_OP\(affine\)"):
            wrap(jax.jacfwd(lambda x: ops.affine(x, x)))(X)

    def test_forward_mode_with_a_partial_double_grad_op(self, more, wrap):
        with pytest.raises(NotImplementedError, match=r"masked\(\).*needs Grad\(Grad\(Out\)\)"):
            wrap(jax.jacfwd(lambda x: like_first(more.masked)(x, X)))(X)

    def test_reverse_mode_twice_with_a_partial_double_grad_op(self, more, wrap):
        gradient = jax.grad(lambda x: (like_first(more.masked)(x, X) ** 2).sum())
        with pytest.raises(NotImplementedError, match=r"masked\(\).*needs Grad\(Grad\(Out\)\)"):
            wrap(jax.jacrev(gradient))(X)

    def test_a_mixed_term_that_only_reverse_mode_has(self, more, wrap):
        gradient = jax.grad(lambda x, mask: like_first(more.masked)(x, mask).sum())
        assert_same(wrap(jax.jacrev(gradient, 1))(X, X), np.eye(3))
        with pytest.raises(NotImplementedError, match=r"masked\(\).*give Grad\(Mask\)"):
            wrap(jax.jacfwd(gradient, 1))(X, X)

    @pytest.mark.parametrize("outer", [jax.jacrev, jax.jacfwd])
    @pytest.mark.parametrize(
        ("name", "error"),
        [("once", r"PD_BUILD_DOUBLE_GRAD_OP\(once\)"), ("astray", "flows into output 'Slope'")],
    )
    def test_a_second_derivative_through_a_constant_output(self, more, wrap, outer, name, error):
        square = getattr(more, name).with_shapes(lambda x: [x, x])
        gradient = jax.grad(lambda x: square(x)[0])
        assert wrap(gradient)(3.0) == 6
        with pytest.raises(NotImplementedError, match=error):
            wrap(outer(gradient))(3.0)

    def test_forward_mode_twice(self, ops, wrap):
        with pytest.raises(NotImplementedError, match=r"cube\(\): forward mode over forward"):
            wrap(jax.jacfwd(jax.jacfwd(ops.cube)))(X)

    def test_a_third_derivative(self, ops, wrap):
        with pytest.raises(NotImplementedError, match=r"cube\(\): a third derivative"):
            wrap(jax.grad(jax.grad(jax.grad(ops.cube))))(2.0)
