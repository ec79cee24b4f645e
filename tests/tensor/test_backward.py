import gc
import pickle
import weakref

import numpy as np
import pytest
from memory import resident_growth

import customop
from customop import to_tensor


def leaf(*values):
    return to_tensor(values, "float64", stop_gradient=False)


COPY_IF_PI = """
#include "paddle/extension.h"
std::vector<paddle::Tensor> Copy(const paddle::Tensor& x, double pi) {
  PD_CHECK(pi == 3.14, "the attr was narrowed");
  auto out = paddle::empty_like(x);
  std::copy_n(x.data<float>(), x.size(), out.mutable_data<float>());
  return {out};
}
std::vector<std::vector<int64_t>> Shapes(const std::vector<int64_t>& x, double) { return {x}; }
PD_BUILD_OP(copy_if_pi).Inputs({"X"}).Outputs({"Out"}).Attrs({"pi: double"})
    .SetKernelFn(PD_KERNEL(Copy)).SetInferShapeFn(PD_INFER_SHAPE(Shapes));
"""


def test_a_script_written_for_paddle_runs_with_no_framework(tmp_path):
    (source := tmp_path / "copy.cc").write_text(COPY_IF_PI)
    ops = customop.load(
        name="as_in_paddle",
        sources=[str(source)],
        extra_include_paths=[],
        extra_cxx_cflags=["-w", "-O0"],
        extra_cuda_cflags=["-O3"],
        verbose=True,
    )
    customop.set_device("cpu")
    x = customop.ones([2, 2], dtype="float32")
    x.stop_gradient = False
    out = ops.copy_if_pi(x, 3.14)
    assert not out.stop_gradient
    out.stop_gradient = True
    np.testing.assert_array_equal(out.numpy(), x.numpy())
    with pytest.raises(RuntimeError, match="has no gradient; set stop_gradient = False"):
        out.backward()


def test_gradients_add_up_until_they_are_cleared_and_each_leaf_has_its_own(ops):
    x, y = leaf(1, 2), leaf(3, 4)
    (x + y).backward()
    assert x.grad.data_ptr() != y.grad.data_ptr()
    ops.cube(x).backward([1, 10])
    assert (x.grad.tolist(), x.grad.stop_gradient) == ([4, 121], True)
    x.clear_grad()
    assert x.grad is None
    with pytest.raises(ValueError, match=r"grad_tensor must be \[2\], got \[1\]"):
        (x + y).backward([1])


def test_stopping_a_leaf_stops_its_grad_even_in_a_graph_that_exists():
    x, y = leaf(2), leaf(3)
    product = x * y
    x.stop_gradient = True
    product.backward()
    assert (x.grad, y.grad.tolist()) == (None, [2])


def test_a_computed_tensor_keeps_its_grad_only_if_asked():
    y = leaf(2) * 2
    loss = y * y
    with pytest.warns(UserWarning, match="retain_grads"):
        assert y.grad is None
    y.retain_grads()
    loss.backward()
    assert y.grad.tolist() == [8]


def test_a_second_pass_needs_retain_graph(ops):
    x = leaf(2)
    y = ops.cube(x)
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(RuntimeError, match=r"cube\(\): an earlier backward\(\) freed"):
        y.backward()
    assert x.grad.tolist() == [24]


def test_a_pass_that_fails_changes_no_grad(ops):
    x, y = leaf(1), leaf(2)
    with pytest.raises(NotImplementedError, match="PD_BUILD_GRAD_OP"):
        (ops.negate(x) + leaf(3) * y).backward()
    assert (x.grad, y.grad) == (None, None)


@pytest.mark.parametrize(
    ("drop", "error"),
    [
        (np.exp, RuntimeError),
        (np.from_dlpack, BufferError),
        (lambda x: to_tensor([x, x]), RuntimeError),
        (lambda x: pickle.dumps(x + 1), RuntimeError),
        (lambda x: (x * 1j * x).backward(), NotImplementedError),
        (lambda x: setattr(x.astype("int32"), "stop_gradient", False), TypeError),
    ],
)
def test_what_cannot_carry_a_gradient_says_so(drop, error):
    with pytest.raises(error, match="gradient"):
        drop(leaf(1, 2))


def test_writes_that_a_gradient_cannot_follow_are_refused(ops):
    x = leaf(1, 2)
    with pytest.raises(RuntimeError, match="'x' is written in place, but it is a leaf"):
        ops.multiply_(x, np.ones(2))
    with pytest.raises(TypeError, match="'x' is written in place, but only a Tensor can"):
        ops.multiply_(np.ones(2), x)
    with pytest.raises(RuntimeError, match="no output carries one"):
        ops.poke.mutating("x")(x * 1)
    with pytest.raises(TypeError, match="is an attr, which gets no gradient"):
        ops.scale(x, x.sum())
    ops.multiply_(x.detach(), np.full(2, 3.0))
    assert x.tolist() == [3, 6]


def test_a_tensor_that_is_both_written_and_read_gets_its_gradient(ops):
    x = leaf(3)
    y = x * 1
    ops.multiply_(y, y).backward()
    assert x.grad.tolist() == [6]


@pytest.mark.parametrize("saver", ["multiply", "affine", "powers"])
@pytest.mark.parametrize("write", ["op", "recorded op", "apply_"])
def test_a_saved_tensor_that_was_changed_in_place_is_an_error(ops, saver, write):
    x, saved = leaf(2), to_tensor([3.0], "float64")
    if saver == "powers":
        saved, result = ops.powers(x)
        saved.stop_gradient = True
    else:
        result = x * saved if saver == "multiply" else ops.affine(x, saved)
    if write == "apply_":
        saved.apply_(lambda t: t + 1)
    else:
        ops.multiply_(saved, np.full(1, 2.0) if write == "op" else leaf(2))
    with pytest.raises(RuntimeError, match=rf"{saver}\(\): .* changed in place"):
        result.backward()


@pytest.mark.parametrize("view_first", [True, False])
@pytest.mark.parametrize("view", [np.asarray, np.from_dlpack, customop.Tensor.detach])
def test_a_write_through_a_view_never_reaches_what_was_saved(ops, view, view_first):
    x, weight = leaf(1), to_tensor([3.0], "float64")
    early = view(weight) if view_first else None
    first = x * weight
    ops.multiply_(view(weight) if early is None else early, np.full(1, 10.0))
    (first + ops.affine(x, weight)).backward()
    assert x.grad.tolist() == [3 + 30]


def test_arrays_that_are_changed_later_leave_the_gradient_right(ops):
    x, array = leaf(1), np.full(1, 3.0)
    result = ops.affine(x, array) + x * array + x * customop.from_dlpack(array)
    array[0] = 100
    result.backward()
    assert x.grad.tolist() == [9]


def test_a_tensor_that_nothing_else_can_reach_is_saved_without_a_copy(ops):
    y = leaf(1) * 2
    assert [node.saved[0].values.data_ptr() for node, _ in (ops.cube(y)._edge, (y * y)._edge)] == [
        y.data_ptr()
    ] * 2


def test_a_chain_of_100_000_ops_neither_overflows_the_stack_nor_stays(ops):
    x, one = leaf(1), customop.ones([1], "float64")
    y = x
    for _ in range(50_000):
        y = ops.scale(y, 1) * one
    y.backward(retain_graph=True)
    assert x.grad.tolist() == [1]
    saved = weakref.ref(y._edge[0].saved[1].values)
    gc.disable()
    try:
        del y
        assert saved() is None
    finally:
        gc.enable()


def test_graphs_are_freed_without_the_collector(ops):
    x = to_tensor(np.ones(256), stop_gradient=False)

    def step():
        square, fourth = ops.powers(x)
        (square * fourth).mean().backward(retain_graph=True)

    gc.disable()
    try:
        assert resident_growth(step, 1_000) < 300_000
    finally:
        gc.enable()


def test_a_gradient_into_an_output_that_the_grad_op_ignores_is_an_error(library):
    x = leaf(1.0, 3.0)
    out, mean = library("planted.cc").pick(x, np.arange(2))
    with pytest.raises(NotImplementedError, match=r"add Grad\(Mean\) to the inputs of its grad op"):
        (out + mean).backward()
    (out + mean.detach()).backward()
    assert x.grad.tolist() == [4, 4]
