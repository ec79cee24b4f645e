"""One source, built by us and by Paddle, with both sets of ops in this process."""

from functools import partial
from pathlib import Path

import numpy as np
import paddle
import paddle_oracle
import pytest

import customop.testing
from customop.errors import DeclarationError

SOURCE = Path(__file__).parent / "sources/names.cc"
X = paddle.to_tensor(np.arange(1, 7, dtype="float32").reshape(2, 3))


@pytest.fixture(scope="module")
def ours(library):
    return library(SOURCE, ["-O0"])


@pytest.fixture(scope="module")
def theirs(oracle_cache):
    call = paddle_oracle.load(SOURCE.read_text(), oracle_cache)
    return lambda *arguments: results[0] if len(results := call(*arguments)) == 1 else results


@pytest.fixture
def compare(ours, theirs):
    """Runs `use(op)` on each build of an op, and compares the tensors that it returns."""

    def run(name, use):
        got, expected = use(getattr(ours, name)), use(partial(theirs, name))
        for our, their in zip(got, expected, strict=True):
            np.testing.assert_array_equal(our.numpy(), their.numpy(), strict=True)

    return run


def test_each_name_means_what_it_does_in_paddle(ours, theirs):
    lines = [
        bytes(text.numpy()).decode().splitlines() for text in (ours.facts(X), theirs("facts", X))
    ]
    assert len(lines[0]) > 40
    assert lines[0] == lines[1]


def test_the_small_floats_round_as_paddles_do(ours, theirs):
    halves = np.arange(1 << 16, dtype="uint16").view("float16").astype("float32")
    halves = halves[np.isfinite(halves)]
    ties = (halves.view("uint32") + np.uint32([[0], [0xFFF], [0x1000], [0x1001]])).view("float32")
    anything = np.random.default_rng(0).integers(0, 1 << 32, 100_000, "uint32").view("float32")
    values = np.concatenate([ties.ravel(), anything[np.isfinite(anything)]])
    # Paddle's CPU code is wrong in three narrow bands: it makes float16 of 1e-25 about 1e-6, and
    # fails to saturate just above each float8's largest value.
    for low, high in (1e-27, 1e-23), (464, 480), (61440, 65536):
        values = values[(abs(values) < low) | (abs(values) >= high)]
    x = paddle.to_tensor(values)
    np.testing.assert_array_equal(ours.rounded(x).numpy(), theirs("rounded", x).numpy())


@pytest.mark.parametrize("how", range(18))
def test_a_handler_written_for_paddles_error_catches_ours(ours, theirs, how):
    with pytest.raises(Exception) as expected:  # noqa: PT011
        theirs("fails", X, how)
    with pytest.raises(expected.type):
        ours.fails(X, how)


def test_a_kernel_that_ignores_declared_arguments_is_reported_unlike_in_paddle(ours, theirs):
    assert theirs("fewer", X, X, 2.0, 1).tolist() == (2 * X).tolist()
    with pytest.raises(DeclarationError, match="no parameter for input 'Unused'"):
        ours.fewer(X, X, 2.0, 1)


def test_an_optional_list_is_absent_when_it_is_in_paddle_and_also_when_empty(ours, theirs):
    for more in (None, [X, X]):
        assert ours.counted(X, more).tolist() == theirs("counted", X, more).tolist()
    assert ours.counted(X, []).tolist() == ours.counted(X, None).tolist()


def test_every_attr_type_arrives_alike(compare):
    attrs = True, -3, 0.1, 0.1, 2**40, "naïve", [1, 2], [0.3], [2**41], ["a", "b"]
    compare("attributes", lambda op: [op(X, *attrs)])


@pytest.mark.parametrize("y", [X, None], ids=["given", "absent"])
def test_in_place_and_pointer_outputs_match(compare, y):
    compare("accumulate", lambda op: [x := X + 1, *op(x, y)])


def test_the_gradients_of_a_list_match(compare):
    def use(op):
        xs = [paddle.to_tensor(X.numpy() + i, stop_gradient=False) for i in range(3)]
        (y := op(xs)).backward(X)
        return [y, *(x.grad for x in xs)]

    compare("weighted", use)


def test_second_derivatives_match(compare):
    def use(op):
        x, weight = (paddle.to_tensor(X.numpy() + i, stop_gradient=False) for i in range(2))
        (first,) = paddle.grad(y := op(x), x, weight, create_graph=True)
        first.sum().backward()
        return [y, first, x.grad, weight.grad]

    compare("cube", use)


def test_gradients_written_in_array_math_match_and_the_two_kinds_of_op_chain(ours, theirs):
    random = np.random.default_rng(0)
    values = random.normal(size=(4, 3)), random.normal(size=(3, 3))
    rows = paddle.to_tensor([3, 0, 3, 1])

    def results(first, second):
        x, w = (paddle.to_tensor(value, stop_gradient=False) for value in values)
        y = second(first(x, w, rows), w, rows)
        (y * y).sum().backward()
        return [y.numpy(), x.grad.numpy(), w.grad.numpy()]

    def paddles(*inputs):
        return theirs("layer", *inputs)

    expected = results(paddles, paddles)
    for layers in [(ours.layer, ours.layer), (ours.layer, paddles), (paddles, ours.layer)]:
        for got, wanted in zip(results(*layers), expected, strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-12)


@pytest.mark.slow
def test_an_op_in_array_math_passes_check_op(ours):
    random = np.random.default_rng(0)
    x, w = random.normal(size=(4, 3)), random.normal(size=(3, 3))
    customop.testing.check_op(ours.layer, x, w, np.array([3, 0, 3, 1]))
