"""Ops under `paddle.jit.to_static` and in static programs."""

import subprocess
import sys

import awkward
import numpy as np
import paddle
import pytest
from awkward import X, Y
from paddle_modes import ToStatic, tensor

pytestmark = pytest.mark.filterwarnings("ignore:Tensor do not have 'place'")
either_mode = pytest.mark.parametrize("full_graph", [False, True], ids=["default", "full graph"])


def full_graph(function, **options):
    return paddle.jit.to_static(function, full_graph=True, **options)


class TestDefaultMode(awkward.Values, awkward.Gradients):
    @pytest.fixture
    def mode(self):
        return ToStatic(full_graph=False)


class FullGraph(ToStatic):
    """Paddle prints the exception of a running op, and raises one that only names the op."""

    def __init__(self, capsys):
        super().__init__(full_graph=True)
        self.capsys = capsys

    def reporting(self, step, *arguments):
        try:
            return step(*arguments)
        except SystemError as error:
            raise RuntimeError(self.capsys.readouterr().err) from error

    def forward(self, *arguments):
        return self.reporting(super().forward, *arguments)

    def gradient(self, *arguments):
        return self.reporting(super().gradient, *arguments)


class TestFullGraph(awkward.Values, awkward.Tracing, awkward.Gradients):
    @pytest.fixture
    def mode(self, monkeypatch, capsys):
        # The suite's losses close over eager weights, which only translated code makes values.
        multiply, convert = paddle.pir.Value.__mul__, paddle.pir.core._convert_into_value
        monkeypatch.setattr(paddle.pir.Value, "__mul__", lambda a, b: multiply(a, convert(b)))
        return FullGraph(capsys)

    @awkward.over_cases(orders=1)
    def test_gradients_match_finite_differences(self, ops, mode, case):
        check = super().test_gradients_match_finite_differences
        if not case.name.endswith("in place"):
            return check(ops, mode, case)
        with pytest.raises(ValueError, match="cannot carry the gradient of a write"):
            check(ops, mode, case)


def test_the_first_call_of_a_process_may_be_in_the_default_mode(ops):
    script = f"""
import customop, numpy, paddle
ops = customop.load_library({ops.__file__!r})
def loss(x):
    return ops.affine(x + 1, x, ops.scale(numpy.ones(1, "float32"), 2.0)).sum()
x = paddle.to_tensor([3.0], stop_gradient=False)
value = paddle.jit.to_static(loss)(x)
value.backward()
print(value.item(), x.grad.item())
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["14.0", "7.0"], done.stderr


@either_mode
def test_an_op_is_a_function_for_apply(ops, full_graph):
    def applied(x, function):
        return x.apply(function)

    result = paddle.jit.to_static(applied, full_graph=full_graph)(tensor(X), ops.cube)
    np.testing.assert_allclose(result.numpy(), X**3)


def test_the_default_mode_applies_an_op_whose_shape_depends_on_data(ops):
    def applied(x):
        return x.apply(ops.prefix) + 1

    assert paddle.jit.to_static(applied)(tensor([1.0, -2.0])).tolist() == [2.0]


@either_mode
def test_a_layer_trains_its_parameter_and_writes_to_its_buffer(ops, full_graph):
    class Layer(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            self.weight = self.create_parameter(X.shape, dtype="float64")
            self.register_buffer("total", paddle.zeros(X.shape, "float64"))

        def forward(self, x):
            ops.tally_(x, self.total)
            return ops.affine(x, self.weight).sum()

    layer = paddle.jit.to_static(Layer(), full_graph=full_graph)
    for _ in range(2):
        layer(tensor(X)).backward()
    np.testing.assert_allclose(layer.weight.grad.numpy(), 2 * X)
    np.testing.assert_allclose(layer.total.numpy(), 2 * X)


@either_mode
def test_an_op_with_no_gradient_runs_forward_on_inputs_that_need_one(ops, full_graph):
    def negated(x):
        return ops.negate(x)

    result = paddle.jit.to_static(negated, full_graph=full_graph)(tensor(X, gradient=True))
    assert not result.stop_gradient
    np.testing.assert_array_equal(result.numpy(), -X)


def test_one_graph_serves_every_size_of_an_unknown_axis(ops):
    def loss(x):
        return ops.powers(ops.pad(x, 1))[1].sum()

    compiled = full_graph(loss, input_spec=[paddle.static.InputSpec([None, 3], "float64")])
    for values in (X, np.concatenate([X, Y, X])):
        x = tensor(values, gradient=True)
        compiled(x).backward()
        np.testing.assert_allclose(x.grad.numpy(), 4 * values**3)
    assert compiled.get_traced_count() == 1


def test_values_may_repeat_and_mix_with_constants_and_branches(ops):
    def loss(x, frozen):
        y = ops.cube(x) if x.sum() > 0 else ops.scale(x, 2.0)
        return (y + ops.affine(x, x, x) + ops.affine(frozen, x, Y) + ops.affine(x, Y)).sum()

    x = tensor(X, gradient=True)
    full_graph(loss)(x, tensor(Y)).backward()
    np.testing.assert_allclose(x.grad.numpy(), 3 * X**2 + 2 * X + 1 + 2 * Y)


def test_a_captured_tensor_is_read_on_each_run_and_gets_its_gradient(ops):
    captured = {"weight": tensor(X, gradient=True), "frozen": tensor(X)}

    def loss(x):
        return (x * ops.cube(captured["weight"]) + ops.cube(captured["frozen"])).sum()

    compiled = full_graph(loss)
    compiled(tensor(Y)).backward()
    np.testing.assert_allclose(captured["weight"].grad.numpy(), 3 * X**2 * Y)
    captured["frozen"].set_value(Y)
    np.testing.assert_allclose(compiled(tensor(Y)).item(), (Y * X**3 + Y**3).sum())


def test_a_write_reaches_later_reads_and_no_equal_value(ops):
    def function(x, y):
        first, second = x + 1, x + 1
        ops.multiply_(first, y)
        return first + 0.5, second + 0.5

    first, second = full_graph(function)(tensor(X), tensor(Y))
    np.testing.assert_allclose(first.numpy(), (X + 1) * Y + 0.5)
    np.testing.assert_allclose(second.numpy(), X + 1.5)


@pytest.mark.parametrize(
    ("target", "problem"),
    [
        (lambda x: x, "an argument of the function"),
        (lambda x: (x + 1).reshape(X.shape), "the base of a view"),
        (lambda x: [y := x + 1, y * 2][0], "already used"),
        (lambda x: X.copy(), "NumPy"),
    ],
)
def test_a_write_that_the_graph_could_lose_is_refused(ops, target, problem):
    def function(x):
        return ops.multiply_(target(x), x)

    with pytest.raises(ValueError, match=rf"multiply_\(\): argument 1 'x'.*{problem}"):
        full_graph(function)(tensor(X))


def test_a_second_derivative_inside_a_graph_is_an_error(ops):
    def slope(x):
        return paddle.grad((ops.cube(x) + x * x).sum(), x, create_graph=True)[0].sum()

    with pytest.raises(ValueError, match="pylayer"):
        full_graph(slope)(tensor(X, gradient=True)).backward()


def test_a_graph_value_is_no_attr(ops):
    def function(x):
        return ops.scale(x, x.sum())

    with pytest.raises(TypeError, match=r"scale\(\): argument 2 'a'.*static graph"):
        full_graph(function)(tensor(X))


def test_a_static_program_runs_an_op_and_its_gradient(ops):
    program = paddle.static.Program()
    paddle.enable_static()
    try:
        with paddle.static.program_guard(program):
            x = paddle.static.data("x", [None, 3], "float64")
            x.stop_gradient = False
            y = ops.cube(x)
            fetched = [y, *paddle.static.gradients(y.sum(), x)]
        results = paddle.static.Executor().run(program, feed={"x": X}, fetch_list=fetched)
    finally:
        paddle.disable_static()
    np.testing.assert_allclose(results, [X**3, 3 * X**2])
