import operator

import awkward
import numpy as np
import paddle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import customop
from customop import Tensor, to_tensor
from customop.ops.shapes import dtype_name

OPERATORS = [operator.add, operator.sub, operator.mul, operator.truediv, operator.pow]
# Paddle's CPU build has no arithmetic between tensors of the small floats.
DTYPES = ["uint8", "int32", "int64", "float32", "float64", "complex64", "complex128"]
quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)


@pytest.mark.parametrize("dtype", [*DTYPES, "bool", "float16", "bfloat16"])
def test_a_number_gives_the_dtype_that_it_does_in_paddle(dtype):
    ours, theirs = customop.ones([2], dtype), paddle.ones([2]).astype(dtype)
    for step in (lambda x: 3 * x + 2, lambda x: x * 2.5, lambda x: x / 2, lambda x: x + 1j):
        assert step(ours).dtype.name == dtype_name(step(theirs).dtype)
        assert step(ours).tolist() == step(np.ones(2)).tolist()
    assert (np.float64(2) * ours).dtype.name == dtype_name((theirs * np.float64(2)).dtype)


@pytest.mark.parametrize("shape", [[2], []])
@pytest.mark.parametrize("first", DTYPES)
def test_two_tensors_give_the_dtype_that_they_do_in_paddle(first, shape):
    for second in DTYPES:
        x, y = customop.ones([2], first), customop.ones(shape, second)
        try:
            expected = paddle.ones([2]).astype(first) + paddle.ones(shape).astype(second)
        except (TypeError, ValueError):
            with pytest.raises(TypeError, match=f"cannot combine {first} and {second}.*astype"):
                x + y
        else:
            assert (x + y).dtype.name == (y + x).dtype.name == dtype_name(expected.dtype)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_small_floats_compute_in_float32_and_round_once(dtype):
    many = customop.ones([4096, 2], dtype)
    assert (many.sum(0).dtype.name, many.sum(0).tolist()) == (dtype, [4096, 4096])
    assert (many * 1024).mean().item() == 1024
    assert (to_tensor(2**-10, dtype) * 2**20).item() == 1024
    assert (to_tensor(0.1, dtype) == 0.1).item()


def test_a_small_float_does_not_round_its_other_operand_first():
    x, scale = to_tensor([2.0**15], "float16", stop_gradient=False), to_tensor(2.0**17)
    scale.stop_gradient = False
    (y := x / scale).backward()
    assert (y.dtype, y.item(), (scale / x).item()) == ("float16", 0.25, 4)
    assert (x.grad.dtype, x.grad.item(), scale.grad.item()) == ("float16", 2**-17, -(2**-19))


def test_the_gradient_of_a_small_floats_power_is_rounded_once():
    x, y = (to_tensor(value, "bfloat16", stop_gradient=False) for value in (1.0, -1.0))
    (1.001**x + y ** to_tensor(258.0, "bfloat16")).backward()
    assert (x.grad.item(), y.grad.item()) == (pytest.approx(0.001, rel=0.01), -258)


def test_integers_of_different_dtypes_compare_exactly():
    x = to_tensor([1, 255], "uint8")
    assert (x < x.sum()).tolist() == (x > np.array(-1)).tolist() == [True, True]
    assert (to_tensor(257) == x).tolist() == [False, False]


def test_a_comparison_with_another_librarys_array_is_refused():
    with pytest.raises(TypeError, match=r"a Tensor and a paddle\..*; use to_tensor"):
        _ = to_tensor([1.0]) == paddle.ones([1])


def test_integers_neither_wrap_in_a_sum_nor_truncate_in_a_mean_or_quotient():
    x = to_tensor([200, 101], "uint8")
    assert (x.sum().item(), x.mean().item(), (x / 2).tolist()) == (301, 150.5, [100, 50.5])
    with pytest.raises(OverflowError):
        x + 300


def test_comparisons_go_by_element_and_the_hash_by_identity():
    x = to_tensor([1, 2, 3])
    assert [(x == 2).tolist(), (2.5 > x).tolist()] == [[False, True, False], [True, True, False]]  # noqa: SIM300
    assert {x: 1}[x] == 1
    assert x not in (None, "text")


def test_numpy_on_the_left_gives_a_tensor_with_its_gradient():
    x = to_tensor([1.0, 2.0], stop_gradient=False)
    y = np.float32(2) * (np.array([3, 4], np.float64) * x)
    y.backward()
    assert (type(y), y.dtype, x.grad.dtype, x.grad.tolist()) == (
        Tensor,
        "float64",
        "float32",
        [6, 8],
    )


def test_numpys_functions_read_and_write_tensors():
    x, array = to_tensor([1.0, 2.0]), np.ones(2)
    alias = array
    array += x
    assert (alias.tolist(), (array - x).tolist(), (array > x).tolist()) == ([2, 3], [1, 1], [1, 1])
    assert (np.sum(x).item(), np.mean(x).item(), np.max(x)) == (3, 1.5, 2)
    np.negative(x, out=x)
    assert x.tolist() == [-1, -2]
    with pytest.raises(RuntimeError, match="would drop this tensor's gradient"):
        array += to_tensor([1.0, 2.0], stop_gradient=False)
    with pytest.raises(TypeError, match="takes axis and keepdim, got out"):
        np.sum(x, out=np.zeros(()))
    with pytest.raises(TypeError, match="a Tensor and a list; use to_tensor"):
        to_tensor(2) * [1.0]


def check_twice(function, *arrays):
    """Values against NumPy's, and two orders of derivatives against finite differences."""
    tensors, wrt = [to_tensor(array, stop_gradient=False) for array in arrays], range(len(arrays))

    def loss(*point):
        return (function(*point) ** 3).sum()

    def slope(*point):
        return sum(gradient.sum() for gradient in awkward.differences(loss, point, wrt))

    np.testing.assert_allclose(function(*tensors).numpy(), function(*arrays), strict=True)
    result = loss(*tensors)
    for scalar in (loss, slope):
        result.backward(create_graph=True)
        for tensor, expected in zip(tensors, awkward.differences(scalar, arrays, wrt), strict=True):
            np.testing.assert_allclose(tensor.grad.numpy(), expected, 1e-3, 1e-3, strict=True)
        result = sum(tensor.grad.sum() for tensor in tensors)
        for tensor in tensors:
            tensor.clear_grad()


def values(shape, seed=0):
    return np.array(np.random.default_rng(seed).uniform(0.5, 1.5, shape))


@quick
@given(
    st.sampled_from(OPERATORS),
    mutually_broadcastable_shapes(num_shapes=2, min_side=0, max_side=2, max_dims=3),
)
def test_operators_broadcast_and_have_two_derivatives(function, shapes):
    check_twice(function, *map(values, shapes.input_shapes, (1, 2)))


@pytest.mark.parametrize("function", OPERATORS)
def test_a_number_may_be_on_either_side(function):
    check_twice(lambda x: function(x, 1.5) + function(2, x) + abs(-x), values(3))


@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2)])
def test_sum_and_mean_have_gradients_along_any_axes(axis):
    check_twice(lambda x: x.sum(axis) * x.mean(axis), values((2, 1, 3)))
    assert to_tensor(values((2, 1, 3))).mean(axis, keepdim=True).ndim == 3


def test_powers_of_zero_have_finite_gradients():
    x, y = to_tensor([0.0, 0.0], stop_gradient=False), to_tensor([0.0, 2.0], stop_gradient=False)
    (x**y + x**0).backward()
    assert x.grad.tolist() == y.grad.tolist() == [0, 0]


def test_a_sum_down_long_columns_loses_no_digits():
    column_means = (customop.ones([200_000, 2]) * 0.1).mean(0)
    np.testing.assert_allclose(column_means.numpy(), 0.1, rtol=1e-6)
