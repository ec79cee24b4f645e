"""Arrays as the arguments and results of pybind11 functions."""

import pickle
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import paddle
import pytest
import torch
from memory import resident_growth

import customop
from customop import StringTensor, Tensor, cli, to_tensor

MAKERS = {
    "Tensor": to_tensor,
    "NumPy": np.array,
    "strided NumPy": lambda values: np.repeat(values, 2)[::2],
    "swapped NumPy": lambda values: values.astype(">f8"),
    "PyTorch": torch.tensor,
    "strided PyTorch": lambda values: torch.tensor(np.repeat(values, 2))[::2],
    "negated PyTorch": lambda values: torch.tensor(-1j * values).conj().imag,
    "Paddle": paddle.to_tensor,
}
VALUES = np.array([1.0, 2.0])


@pytest.fixture(scope="module")
def bound(library):
    return library("bindings.cc", ["-O0"])


def test_ops_and_functions_are_in_one_module(bound, capsys):
    assert bound.increment(VALUES).tolist() == bound.plus(x=VALUES).tolist() == [2, 3]
    assert {"increment", "plus", "Keeper"} <= set(bound.__all__)
    assert "plus(x: customop.Tensor" in bound.plus.__doc__
    assert cli.main(["inspect", bound.__file__]) == 0
    assert "pybind11: plus\n" in capsys.readouterr().out


@pytest.mark.parametrize("kind", MAKERS)
def test_any_array_is_read_and_written(bound, kind):
    x = MAKERS[kind](VALUES)
    result = bound.plus(x, 2)
    assert (type(result), result.tolist()) == (Tensor, [3, 4])
    bound.add_to(x, 10)
    bound.add_to_copy_of_handle(x)
    assert x.tolist() == [12, 13]
    bound.assign(x, result)
    assert x.tolist() == [3, 4]


def test_a_parallel_loop_lets_go_of_the_gil_that_its_array_math_needs(bound):
    x = np.arange(2000.0).reshape(-1, 2)
    assert bound.doubled_in_parallel(x).tolist() == (2 * x).tolist()


def test_a_plain_array_is_not_copied_unless_it_is_kept(bound):
    x = VALUES.copy()
    assert bound.address(x) == x.ctypes.data
    keeper, returned = bound.Keeper(x), bound.same(x)
    x[:] = 0
    assert keeper.kept.tolist() == returned.tolist() == [1, 2]


def test_a_write_that_cannot_reach_the_array_is_an_error(bound):
    with jax.enable_x64(True):
        for x in (np.broadcast_to(VALUES.copy(), [2]), jnp.array(VALUES)):
            assert bound.plus(x).tolist() == [2, 3]
            for write in (bound.add_to_copy_of_handle, lambda x: bound.add_to(x, 1)):
                with pytest.raises(ValueError, match="read-only"):
                    write(x)
            assert x.tolist() == [1, 2]
    with pytest.raises(ValueError, match=r"only a customop\.Tensor can change so"):
        bound.assign(np.ones(3), VALUES)


def test_a_write_never_spoils_a_gradient(bound):
    weight, x = torch.ones(2).double(), torch.ones(2, requires_grad=True)
    product = (weight * x).sum()
    bound.add_to(weight, 1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()
    weight, x = to_tensor(VALUES), to_tensor(VALUES, stop_gradient=False)
    product = weight * x
    bound.add_to(weight, 1)
    product.backward()
    assert x.grad.tolist() == [1, 2]


@pytest.mark.parametrize(
    "call",
    [
        lambda f: f(to_tensor(VALUES, stop_gradient=False)),
        lambda f: f(torch.tensor(VALUES, requires_grad=True)),
        lambda f: torch.func.jvp(f, (torch.tensor(VALUES),), (torch.tensor(VALUES),)),
        lambda f: f(paddle.to_tensor(VALUES, stop_gradient=False)),
        lambda f: jax.grad(f)(1.0),
    ],
    ids=["Tensor", "PyTorch", "PyTorch forward", "Paddle", "JAX"],
)
def test_a_gradient_is_never_dropped(bound, call):
    for function in (bound.same, bound.maybe, lambda x: bound.several([x])):
        with pytest.raises(TypeError, match=r"gradient|tracer"):
            call(function)


def test_a_parameter_passes_where_no_gradient_is_recorded(bound):
    with torch.no_grad():
        assert bound.plus(torch.nn.Parameter(torch.tensor(VALUES))).tolist() == [2, 3]


def test_optionals_lists_and_uninitialised_tensors(bound):
    assert bound.maybe(None) is bound.uninitialised() is None
    assert bound.maybe(VALUES).tolist() == [1, 2]
    assert bound.several(None) == [None]
    first, second, last = bound.several((VALUES, torch.arange(3)))
    assert (first.tolist(), second.tolist(), last) == ([1, 2], [0, 1, 2], None)


def test_what_is_not_an_array_goes_to_the_next_overload(bound):
    assert bound.same({"a": 1}) == {"a": 1}
    for wrong in (None, [1.0], 1.0):
        with pytest.raises(TypeError, match="incompatible function arguments"):
            bound.plus(wrong)
    with pytest.raises(TypeError, match="would ignore its mask"):
        bound.plus(np.ma.array([1.0], mask=[True]))


def test_strings_pass_too(bound):
    for words in (StringTensor(["é", ""]), np.array(["é", ""])):
        result = bound.same(words)
        assert (type(result), result.tolist()) == (StringTensor, ["é", ""])


def test_cpp_can_call_python_with_tensors(bound):
    assert bound.through(lambda t: t * 3).tolist() == [4]
    assert bound.through(lambda t: t.numpy() * 3).tolist() == [4]


def test_errors_have_the_types_that_an_ops_have(bound):
    with pytest.raises(customop.KernelError, match="as asked"):
        bound.fail()
    with pytest.raises(ValueError, match="asked for float64 data, but the tensor is float32"):
        bound.plus(np.ones(1, np.float32))


def test_paddles_helpers_check_unwrap_and_wrap(bound):
    x, words = to_tensor(VALUES), StringTensor(["a"])
    assert [bound.is_tensor(each) for each in (x, words, VALUES)] == [True, False, False]
    again = bound.rewrap(x, 0, False)
    assert (again is x, again.data_ptr()) == (False, x.data_ptr())
    again.tag = 1
    assert vars(again) == {"tag": 1}
    assert type(bound.rewrap(words, 0, False)) is StringTensor
    empty = Tensor.__new__(Tensor)
    assert bound.rewrap(empty, 0, True) is None
    assert repr(bound.rewrap(empty, 0, False)) == "Tensor(uninitialised)"
    with pytest.raises(ValueError, match=r"argument \(position 3\) must be Tensor, but got list"):
        bound.rewrap([], 2, False)
    with pytest.raises(TypeError, match="needs a gradient"):
        bound.rewrap(to_tensor(1.0, stop_gradient=False), 0, False)


def test_share_tensor_makes_the_first_share_the_seconds(bound):
    first, second = to_tensor(7), to_tensor(VALUES)
    bound.share(first, second)
    bound.add_to(second, 1)
    assert (first.tolist(), first.data_ptr()) == ([2, 3], second.data_ptr())
    with pytest.raises(ValueError, match="takes two Tensors, but got Tensor and StringTensor"):
        bound.share(first, StringTensor(["a"]))


def test_calls_leak_nothing(bound):
    x, stepped = np.ones(64), np.ones(128)[::2]
    references = sys.getrefcount(x)

    def work():
        bound.several([x, bound.plus(stepped)])
        bound.add_to(stepped, 0)

    assert resident_growth(work, 3_000) < 300_000
    assert sys.getrefcount(x) == references


def test_ops_modules_and_objects_reach_another_process_in_a_pickle(bound):
    script = """if True:
        import pickle, sys
        op, module, keeper, function = pickle.load(sys.stdin.buffer)
        print(op(keeper.kept).tolist(), function(keeper.kept, 2).tolist(), function is module.plus)
    """
    sent = pickle.dumps([bound.increment, bound, bound.Keeper(VALUES), bound.plus])
    output = subprocess.check_output([sys.executable, "-c", script], input=sent)
    assert output == b"[2.0, 3.0] [3.0, 4.0] True\n"


def test_another_python_says_why_it_cannot_run_the_library(bound):
    script = """if True:
        import pickle, sys, customop.ops.library
        customop.ops.library.PYTHON = "cpython-399"
        pickle.load(sys.stdin.buffer)(customop.ones([1]))
    """
    sent = pickle.dumps(bound.increment)
    error = subprocess.run([sys.executable, "-c", script], input=sent, capture_output=True).stderr
    assert b"cannot run it: it has a pybind11 module for cpython-3" in error
    assert b"this Python is cpython-399; rebuild it here" in error
