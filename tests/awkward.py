"""One suite of awkward calls, which each array library runs in each of its modes."""

from collections.abc import Callable
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import pytest

from customop.ops.nesting import flatten, nest


class Mode:
    """How to run a function of one library's arrays. All arguments and results are flat lists."""

    #: Whether calls are traced, and so need shape rules.
    traced = False

    def array(self, values):
        """A NumPy array as one of this library's."""
        raise NotImplementedError

    def numpy(self, array):
        """The reverse. It asserts that the array is this library's."""
        raise NotImplementedError

    def forward(self, function, arrays):
        return function(*arrays)

    def gradient(self, loss, arrays, wrt):
        """The gradients of the scalar `loss(*arrays)` for the positions in `wrt`."""
        raise NotImplementedError

    def second_derivative(self, loss, arrays, wrt, directions):
        """The gradients of the sum of `gradient * direction`."""
        raise NotImplementedError


class Numpy(Mode):
    def array(self, values):
        return values

    def numpy(self, array):
        assert type(array) is np.ndarray
        return array


@dataclass(frozen=True)
class Case:
    name: str
    op: str
    inputs: list
    #: Gives a list with one item per output, and changes no input.
    reference: Callable
    attrs: tuple = ()
    #: How many derivatives are checked.
    orders: int = 1
    traceable: bool = True
    #: The flat outputs that the loss uses, if not all the floating-point ones.
    used: tuple | None = None


_random = np.random.default_rng(7)
X, Y, Z = _random.uniform(0.5, 2, (3, 2, 3))
COUNTS = _random.integers(-3, 4, (2, 3), dtype=np.int32)
ATTRS = (
    True,
    -7,
    2**40 + 1,
    0.25,
    0.1,
    "é",
    [True, False],
    [3],
    [2**53, -1],
    [],
    [1e300],
    ["a", ""],
)
ECHOED = np.array([1, -7, 2**40 + 1, 0.25, 0.1, 1, 0, 3, 2**53, -1, 1e300, 0xC3 + 0xA9, 97, 0])


def scaled(x, a):
    return [(x.astype(np.float64) * a).astype(x.dtype)]


def padded(x, rows):
    return [np.concatenate([x, np.zeros((rows, *x.shape[1:]))])]


def affine(x, w, b):
    return [x * w + (0 if b is None else b)]


def tallied(x, total):
    return [3 * x, None if total is None else total + x]


def powers(x):
    return [x**2, x**4]


CASES = [
    Case("double attr", "scale", [X], scaled, (0.1,), orders=2),
    Case("huge double attr", "scale", [X], scaled, (1e300,), orders=0),
    Case("0-d", "cube", [np.array(1.5)], lambda x: [x**3], orders=2),
    Case("empty", "scale", [np.zeros((0, 3))], scaled, (2.0,)),
    Case("float32", "scale", [X.astype(np.float32)], scaled, (2.0,), orders=0),
    Case("bfloat16", "scale", [X.astype(ml_dtypes.bfloat16)], scaled, (2.0,), orders=0),
    Case("float16", "scale", [X.astype(np.float16)], scaled, (2.0,), orders=0),
    Case("bool", "identity", [X > 1], lambda x: [x], orders=0),
    Case("int64", "identity", [np.array([2**62 + 1, -1])], lambda x: [x], orders=0),
    Case("complex", "identity", [X + 1j * Y], lambda x: [x], orders=0),
    Case("second derivative", "cube", [X], lambda x: [x**3], orders=2),
    Case("saved output", "powers", [X], powers, orders=2),
    Case("unused output", "powers", [X], powers, orders=2, used=(1,)),
    Case("optional given", "affine", [X, Y, Z], affine),
    Case("optional absent", "affine", [X, Y, None], affine),
    Case(
        "list input",
        "sum_squares",
        [[X, Y, Z]],
        lambda v: [v[0] ** 2 + 2 * v[1] ** 2 + 3 * v[2] ** 2],
    ),
    Case("list output", "multiples", [X], lambda x, n: [[x, 2 * x, 3 * x]], (3,), used=(0, 2)),
    Case("swapped outputs", "butterfly", [X, Y], lambda x, y: [x + y, x - y]),
    Case("integers", "weigh", [X, COUNTS], lambda x, counts: [x * counts, counts]),
    Case("input as output", "identity", [X], lambda x: [x]),
    Case("one tensor twice", "twice", [X], lambda x: [2 * x, 2 * x]),
    Case("in place", "multiply_", [X, Y], lambda x, y: [x * y]),
    Case("list in place", "add_to_each_", [[X, Y], Z], lambda xs, y: [[x + y for x in xs]]),
    Case("optional in place", "tally_", [X, Y], tallied),
    Case("optional in place absent", "tally_", [X, None], tallied),
    Case("shape from attr", "pad", [X], padded, (3,)),
    Case("every attr type", "echo", [X], lambda *_: [ECHOED], ATTRS, orders=0),
    Case(
        "shape from data", "prefix", [np.array([1.0, 2, -1, 3])], lambda x: [x[:2]], traceable=False
    ),
    Case("output parameter", "product", [X, Y], lambda x, y: [x * y], orders=0, traceable=False),
]


def over_cases(orders=0):
    chosen = [case for case in CASES if case.orders >= orders]
    return pytest.mark.parametrize("case", chosen, ids=lambda case: case.name)


def flat_function(op, case):
    """The op as a function of flat arrays. It writes only to copies, so inputs may be leaves."""
    nesting = flatten(case.inputs)[1]
    attrs, single = case.attrs, len(case.reference(*case.inputs, *case.attrs)) == 1
    copies = case.op.endswith("_")

    def function(*arrays):
        inputs = [array * 1 for array in arrays] if copies else arrays
        outputs = op(*nest(inputs, nesting), *attrs)
        return flatten([outputs] if single else outputs)[0]

    return function


def flat_reference(case):
    nesting = flatten(case.inputs)[1]
    return lambda *arrays: flatten(case.reference(*nest(arrays, nesting), *case.attrs))[0]


def weighted_loss(function, case, array=np.asarray):
    """A scalar that is quadratic in the outputs, so that cotangents differ and have gradients."""
    outputs = flat_reference(case)(*flatten(case.inputs)[0])
    used = case.used or [i for i, output in enumerate(outputs) if output.dtype.kind == "f"]
    random = np.random.default_rng(11)
    weights = [(i, array(np.asarray(random.uniform(1, 2, outputs[i].shape)))) for i in used]

    def loss(*arrays):
        results = function(*arrays)
        terms = [(results[i] * results[i] * weight).sum() for i, weight in weights]
        return sum(terms[1:], terms[0])

    return loss


def differences(scalar, arrays, wrt, step=1e-4):
    """The gradients of `scalar(*arrays)`, by central differences."""
    gradients = [np.zeros_like(arrays[position]) for position in wrt]
    for position, gradient in zip(wrt, gradients, strict=True):
        for index in np.ndindex(gradient.shape):
            for sign in (1, -1):
                moved = [array.copy() for array in arrays]
                moved[position][index] += sign * step
                gradient[index] += sign * scalar(*moved) / (2 * step)
    return gradients


def assert_close(mode, actual, expected, rtol):
    assert len(actual) == len(expected)
    for got, wanted in zip(map(mode.numpy, actual), expected, strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        if wanted.dtype == np.float64:
            np.testing.assert_allclose(got, wanted, rtol=rtol, atol=rtol)
        else:
            assert got.tobytes() == wanted.tobytes()


def prepare(mode, case):
    if mode.traced and not case.traceable:
        pytest.skip("an op without a shape rule only runs eagerly")
    values = flatten(case.inputs)[0]
    wrt = [i for i, value in enumerate(values) if value.dtype.kind == "f"]
    return values, [mode.array(value.copy()) for value in values], wrt


class Values:
    """Subclass these, with a `mode` fixture."""

    @over_cases()
    def test_outputs_match_the_reference(self, ops, mode, case):
        values, arrays, _ = prepare(mode, case)
        outputs = mode.forward(flat_function(getattr(ops, case.op), case), arrays)
        assert_close(mode, outputs, flat_reference(case)(*values), rtol=1e-14)
        assert_close(mode, arrays, values, rtol=0)

    def test_attrs_arrive_bit_for_bit(self, ops, mode):
        (echoed,) = mode.forward(lambda x: [ops.echo(x, *ATTRS)], [mode.array(X)])
        assert mode.numpy(echoed).tobytes() == ECHOED.tobytes()

    def test_a_rule_in_python_stands_in_for_infer_functions(self, ops, mode):
        product = ops.product.with_shapes(lambda x, y: (x.shape, x.dtype))
        outputs = mode.forward(lambda x, y: [product(x, y)], [mode.array(X), mode.array(Y)])
        assert_close(mode, outputs, [X * Y], rtol=0)

    def test_kept_tensors_keep_their_values(self, ops, mode):
        for forget, given, kept in ((True, X, X), (False, Y, X), (False, Z, Y)):
            outputs = mode.forward(lambda x, f=forget: ops.recall(x, f), [mode.array(given.copy())])
            assert_close(mode, outputs, [kept + 1, kept], rtol=0)

    def test_a_kernel_error_reaches_the_caller(self, ops, mode):
        with pytest.raises(Exception, match=r"fail\(\): deliberate failure"):
            mode.numpy(mode.forward(lambda x: [ops.fail(x)], [mode.array(X)])[0])


class Gradients:
    @over_cases(orders=1)
    def test_gradients_match_finite_differences(self, ops, mode, case):
        values, arrays, wrt = prepare(mode, case)
        loss = weighted_loss(flat_function(getattr(ops, case.op), case), case, mode.array)
        expected = differences(weighted_loss(flat_reference(case), case), values, wrt)
        assert_close(mode, mode.gradient(loss, arrays, wrt), expected, rtol=1e-6)

    def test_the_grad_kernel_gets_every_attr(self, ops, mode):
        gradients = mode.gradient(
            lambda x: ops.echo(x, *ATTRS).sum(), [mode.array(ECHOED * 0)], [0]
        )
        assert_close(mode, gradients, [ECHOED], rtol=0)

    def test_bfloat16_has_a_gradient(self, ops, mode):
        x = X.astype(ml_dtypes.bfloat16)
        gradients = mode.gradient(lambda x: ops.scale(x, 2.0).sum(), [mode.array(x)], [0])
        assert_close(mode, gradients, [np.full_like(x, 2)], rtol=0)

    def test_a_missing_gradient_is_an_error(self, ops, mode):
        with pytest.raises(Exception, match=r"PD_BUILD_GRAD_OP\(negate\)"):
            mode.numpy(mode.gradient(lambda x: (ops.negate(x) + x).sum(), [mode.array(X)], [0])[0])

    def test_a_gradient_into_an_output_that_the_grad_op_ignores_is_an_error(self, ops, mode):
        gradients = mode.gradient(lambda x: ops.square(x)[0].sum(), [mode.array(X)], [0])
        assert_close(mode, gradients, [2 * X], rtol=0)
        with pytest.raises(Exception, match=r"square\(\): a gradient flows into output 'Slope'"):
            mode.numpy(mode.gradient(lambda x: ops.square(x)[1].sum(), [mode.array(X)], [0])[0])

    def test_a_gradient_of_the_wrong_shape_is_an_error(self, ops, mode):
        product = ops.product.with_shapes(lambda x, y: x)
        arrays = [mode.array(X), mode.array(Y)]
        with pytest.raises(Exception, match=r"product_grad\(\).*Grad\(X\)"):
            mode.numpy(mode.gradient(lambda x, y: product(x, y).sum(), arrays, [0])[0])


class SecondDerivatives:
    @over_cases(orders=2)
    def test_second_derivatives_match_finite_differences(self, ops, mode, case):
        values, arrays, wrt = prepare(mode, case)
        directions = [np.asarray(np.cos(values[position])) for position in wrt]
        reference = weighted_loss(flat_reference(case), case)

        def slope(*point):
            pairs = zip(differences(reference, point, wrt), directions, strict=True)
            return sum((gradient * direction).sum() for gradient, direction in pairs)

        loss = weighted_loss(flat_function(getattr(ops, case.op), case), case, mode.array)
        actual = mode.second_derivative(loss, arrays, wrt, [*map(mode.array, directions)])
        assert_close(mode, actual, differences(slope, values, wrt), rtol=1e-4)

    def test_a_constant_output_may_serve_the_second_derivative(self, ops, mode):
        def loss(x):
            return (ops.square(x)[0] * x).sum()

        actual = mode.second_derivative(loss, [mode.array(X)], [0], [mode.array(Y)])
        assert_close(mode, actual, [6 * X * Y], rtol=1e-12)

    def test_a_missing_second_derivative_is_an_error(self, ops, mode):
        def loss(x):
            return (ops.affine(x, x) + x * x).sum()

        with pytest.raises(Exception, match=r"PD_BUILD_DOUBLE_GRAD_OP\(affine\)"):
            mode.numpy(mode.second_derivative(loss, [mode.array(X)], [0], [mode.array(Y)])[0])

    def test_a_term_that_the_double_grad_op_omits_is_an_error(self, ops, mode):
        def loss(x):
            return (ops.hasty_cube(x) * x).sum()

        with pytest.raises(Exception, match=r"hasty_cube\(\).*needs Grad\(Grad\(Out\)\)"):
            mode.numpy(mode.second_derivative(loss, [mode.array(X)], [0], [mode.array(Y)])[0])

    def test_a_gradient_that_the_double_grad_op_ignores_is_an_error_if_it_is_used(self, ops, mode):
        def curvature(product):
            z = mode.array(Z)

            def loss(x):
                return (product(x, z) * product(x, z)).sum()

            return mode.second_derivative(loss, [mode.array(X)], [0], [mode.array(Y)])

        assert_close(mode, curvature(ops.hasty_multiply), [2 * Z**2 * Y], rtol=1e-12)
        with pytest.raises(Exception, match=r"needs Grad\(Grad\(W\)\); add it to the inputs"):
            mode.numpy(curvature(lambda x, z: ops.hasty_multiply(z, x))[0])


class Tracing:
    def test_a_missing_rule_names_the_op_and_the_fix(self, ops, mode):
        with pytest.raises(Exception, match=r"product\(\): cannot trace.*with_shapes"):
            mode.forward(lambda x: [ops.product(x, x)], [mode.array(X)])

    def test_a_contradicted_shape_is_an_error(self, ops, mode):
        x = mode.array(np.array([1.0, -1.0]))
        with pytest.raises(
            Exception, match=r"prefix\(\): the kernel returned float64\[1\].*with_shapes"
        ):
            mode.numpy(mode.forward(lambda x: [ops.prefix(x)], [x])[0])

    @pytest.mark.parametrize("rule", [((3, 2), "float64"), ((2, 3), "int64")], ids=str)
    def test_a_rule_that_only_gets_the_bytes_right_is_an_error(self, ops, mode, rule):
        negate = ops.negate.with_shapes(lambda x: rule)
        with pytest.raises(Exception, match=r"negate\(\): the kernel returned float64\[2, 3\]"):
            mode.numpy(mode.forward(lambda x: [negate(x)], [mode.array(X)])[0])

    def test_an_op_with_no_visible_effect_is_refused(self, ops, mode):
        with pytest.raises(Exception, match=r"poke\(\): cannot trace an op with no outputs"):
            mode.forward(lambda x: [ops.poke(x), x][1:], [mode.array(X)])
