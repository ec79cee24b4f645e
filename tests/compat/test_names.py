"""One source, built by us and by Paddle, with both sets of ops in this process."""

from pathlib import Path

import numpy as np
import paddle
import paddle_oracle
import pytest

from customop.errors import DeclarationError

SOURCE = Path(__file__).parent / "sources/names.cc"
X = paddle.to_tensor(np.arange(1, 7, dtype="float32").reshape(2, 3))


@pytest.fixture(scope="module")
def ours(library):
    return library(SOURCE, ["-O0"])


@pytest.fixture(scope="module")
def theirs(oracle_cache):
    call = paddle_oracle.load(SOURCE.read_text(), oracle_cache)
    return lambda *arguments: call(*arguments)[0]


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


@pytest.mark.parametrize("how", range(10))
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
