"""Eager calls on Paddle tensors."""

import gc
import subprocess
import sys
import weakref

import awkward
import numpy as np
import paddle
import pytest
from awkward import X, Y
from paddle_modes import Eager, OneAtATime, Retained, tensor

import customop
from customop.frameworks.paddle.tensors import TENSORS, empty
from customop.runtime import native


class TestValues(awkward.Values):
    @pytest.fixture
    def mode(self):
        return Eager()


class TestGradients(awkward.Gradients, awkward.SecondDerivatives):
    @pytest.fixture(params=[Eager, OneAtATime, Retained])
    def mode(self, request):
        return request.param()


MORE = """
using namespace customop;

// Three dtypes in one op. It returns its inputs as their gradients, to show any rounding.
std::vector<Tensor> Forward(const Tensor& x, const Tensor&) { return {x.cast(DataType::FLOAT16)}; }
std::vector<Tensor> Backward(const Tensor& x, const Tensor& w, const Tensor& dy) {
  PD_CHECK(dy.data<float16>()[0] == float16(3));
  return {x, w};
}
PD_BUILD_OP(mixed).Inputs({"X", "W"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Forward));
PD_BUILD_GRAD_OP(mixed)
    .Inputs({"X", "W", Grad("Out")})
    .Outputs({Grad("X"), Grad("W")})
    .SetKernelFn(PD_KERNEL(Backward));
"""


@pytest.fixture(scope="module")
def more():
    return customop.load_inline("more", MORE, extra_cxx_cflags=["-O0"])


def memory_of(array):
    """A tensor, and a function that says whether anything still holds its memory."""
    owner = np.array(array)
    alive = weakref.ref(owner)
    return paddle.from_dlpack(owner), lambda: alive() is not None


LAYOUTS = {
    "transposed": lambda base: base.T,
    "stepped": lambda base: base[:, ::2],
    "reversed": lambda base: base[::-1, ::-1],
    "offset": lambda base: base[1:],
    "0-d": lambda base: base[1, 1:2].reshape([]),
}
over_layouts = pytest.mark.parametrize("view", LAYOUTS.values(), ids=LAYOUTS)


class TestTensors:
    def test_a_plain_call_stays_in_the_gate(self, ops, monkeypatch):
        weight = paddle.create_parameter([2], "float32")
        ops.cube(weight), ops.cube(tensor(X))
        monkeypatch.setattr(type(ops.cube), "_dispatch", None)
        assert type(ops.cube(tensor(X))) is paddle.Tensor
        with paddle.no_grad():
            assert ops.cube(weight).stop_gradient

    @over_layouts
    def test_a_view_is_read_as_its_values_and_stays_a_view(self, ops, view):
        x = view(tensor(X))
        layout = x.data_ptr(), x.strides
        np.testing.assert_allclose(ops.cube(x).numpy(), view(X) ** 3)
        assert (x.data_ptr(), x.strides) == layout

    @over_layouts
    def test_a_write_to_a_view_reaches_its_base_and_its_version(self, ops, view):
        base, expected = tensor(X), X.copy()
        target = view(base)
        assert ops.multiply_(target, paddle.full_like(target, 2)) is target
        view(expected)[...] *= 2
        np.testing.assert_array_equal(base.numpy(), expected)
        assert base.inplace_version > 0

    def test_a_broadcast_or_misaligned_tensor_is_read_as_its_values(self, ops):
        repeated = tensor(X).as_strided([2, 3], [0, 1])
        np.testing.assert_allclose(ops.cube(repeated).numpy(), X[[0, 0]] ** 3)
        with pytest.raises(ValueError, match="elements share memory"):
            ops.multiply_(repeated, tensor(Y))
        shifted = paddle.from_dlpack(np.frombuffer(bytearray(b"." + X.tobytes()), offset=1))
        assert shifted.data_ptr() % 8
        np.testing.assert_allclose(ops.cube(shifted).numpy(), X.ravel() ** 3)

    @pytest.mark.parametrize("gradient", [False, True])
    def test_a_sparse_distributed_or_released_tensor_is_refused(self, ops, gradient):
        released = tensor(X, gradient)
        released._clear_data()
        with pytest.raises(ValueError, match=r"cube\(\): argument 1 'x' has no data"):
            ops.cube(released)
        with pytest.raises(TypeError, match=r"cube\(\): argument 1 'x' is a sparse tensor"):
            ops.cube(tensor(X, gradient).to_sparse_coo(2))
        mesh, replicate = paddle.distributed.ProcessMesh([0]), paddle.distributed.Replicate()
        with pytest.raises(TypeError, match="is a distributed tensor"):
            ops.cube(paddle.Tensor(tensor(X, gradient), process_mesh=mesh, placements=[replicate]))

    @pytest.mark.parametrize("dtype", ["float64", "float16", "bfloat16", "float8_e4m3fn", "int32"])
    def test_a_tensor_of_one_element_is_an_attr(self, ops, dtype):
        assert ops.scale(tensor([1.0]), tensor([3.0]).astype(dtype)).item() == 3

    def test_an_attr_that_needs_a_gradient_is_refused(self, ops):
        with pytest.raises(TypeError, match=r"scale\(\): argument 2 'a' needs a gradient"):
            ops.scale(tensor(X), tensor(2.0, gradient=True))

    def test_pytorch_works_beside_paddle_but_not_in_one_call(self, ops):
        import torch

        ours, theirs = tensor(X, gradient=True), torch.tensor(X, requires_grad=True)
        ops.cube(ours).sum().backward()
        ops.cube(theirs).sum().backward()
        np.testing.assert_array_equal(ours.grad.numpy(), theirs.grad.numpy())
        with pytest.raises(TypeError, match="array of PyTorch, but an earlier one is of Paddle"):
            ops.affine(ours.detach(), theirs.detach())

    def test_outputs_and_graphs_outlive_their_module_and_the_interpreter(self, ops):
        script = f"""
import customop, gc, paddle
ops = customop.load_library({ops.__file__!r})
x = paddle.to_tensor([2.0], stop_gradient=False)
plain, (_, recorded), unused = ops.cube(x.detach()), ops.powers(x), ops.recall(x, True)
del ops
gc.collect()
recorded.backward(retain_graph=True)
print(plain.item(), x.grad.item())
"""
        done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
        assert (done.returncode, done.stdout.split()) == (0, ["8.0", "32.0"]), done.stderr

    def test_the_allocator_for_gpu_outputs_makes_plain_tensors(self):
        for shape in (), (0, 3), (2, 3):
            for name in filter(native.DTYPES.get, native.DTYPES.keys() - {"pstring"}):
                made = empty(shape, name, gpu=-1)
                assert (tuple(made.shape), made.dtype.name) == (shape, name.upper())
                assert made.stop_gradient
                assert TENSORS.family.is_plain(made, True)


class TestGraph:
    def test_an_op_with_no_gradient_runs_forward_on_an_input_that_needs_one(self, ops):
        out = ops.negate(tensor(X, gradient=True))
        assert not out.stop_gradient
        out.stop_gradient = True
        np.testing.assert_array_equal(out.numpy(), -X)

    @pytest.mark.parametrize("dtype", ["float16", "float32", "complex64", "complex128"])
    def test_a_gradient_has_its_inputs_dtype(self, ops, dtype):
        x = tensor(X.astype(dtype), gradient=True)
        cotangent = (Y + 1j * X if "complex" in dtype else Y).astype(dtype)
        ops.identity(x).backward(tensor(cotangent))
        assert x.grad.numpy().tobytes() == cotangent.tobytes()

    def test_an_output_of_another_dtype_rounds_no_gradient(self, more):
        x, weight = tensor(X, gradient=True), tensor(Y.astype(np.float32), gradient=True)
        more.mixed(x, weight).backward(tensor(np.full((2, 3), 3, np.float16)))
        np.testing.assert_array_equal(x.grad.numpy(), X)
        np.testing.assert_array_equal(weight.grad.numpy(), Y.astype(np.float32))

    @over_layouts
    def test_strided_inputs_and_cotangents_have_gradients(self, ops, view):
        x = tensor(X, gradient=True)
        ops.cube(view(x)).backward(view(tensor(Y)))
        expected = np.zeros_like(X)
        view(expected)[...] = view(3 * X**2 * Y)
        np.testing.assert_allclose(x.grad.numpy(), expected)

    def test_a_constant_output_has_no_derivative_by_a_double_backward_pass(self, ops):
        x, jvp = tensor(X, gradient=True), paddle.incubate.autograd.jvp
        np.testing.assert_allclose(jvp(lambda x: ops.square(x)[0], x)[1].numpy(), 2 * X)
        with pytest.raises(OSError, match="a gradient flows into output 'Slope'"):
            jvp(lambda x: ops.square(x)[1], x)

    def test_a_parameter_trains(self, ops):
        weight = paddle.create_parameter(X.shape, "float64")
        optimizer = paddle.optimizer.SGD(0.1, parameters=[weight])
        for _ in range(200):
            ((ops.affine(np.ones_like(X), weight) - tensor(X)) ** 2).sum().backward()
            optimizer.step()
            optimizer.clear_grad()
        np.testing.assert_allclose(weight.numpy(), X)

    def test_a_saved_numpy_array_may_change_afterwards(self, ops):
        x, weight = tensor(X, gradient=True), Y.copy()
        out = ops.affine(x, weight)
        weight[...] = 0
        out.sum().backward()
        np.testing.assert_array_equal(x.grad.numpy(), Y)

    def test_the_users_hooks_and_retained_gradients_see_true_values(self, ops):
        x = tensor(X, gradient=True)
        x.register_hook(lambda gradient: gradient + 1)
        out = ops.cube(x)
        out.register_hook(lambda cotangent: cotangent * 2)
        out.retain_grads()
        (out * tensor(Y)).sum().backward()
        np.testing.assert_allclose(out.grad.numpy(), 2 * Y)
        np.testing.assert_allclose(x.grad.numpy(), 6 * X**2 * Y + 1)

    def test_grad_reaches_outputs_and_inputs_at_once(self, ops):
        x = tensor(X, gradient=True)
        first, second = ops.butterfly(x, x * 3)
        gradients = paddle.grad((first * 2 + second * 5).sum(), [first, second, x])
        assert [g.numpy().tolist() for g in gradients] == [[[n] * 3] * 2 for n in (2, 5, -2)]

    def test_a_second_derivative_reaches_a_saved_output(self, ops):
        x = tensor(X, gradient=True)
        square, fourth = ops.powers(x)
        (gradient,) = paddle.grad(fourth.sum(), x, create_graph=True)
        np.testing.assert_allclose(paddle.grad(gradient.sum(), square)[0].numpy(), 4 * X)

    def test_a_second_derivative_outlives_the_first_graph(self, ops):
        x = tensor(X, gradient=True)
        (gradient,) = paddle.grad(ops.powers(x)[1].sum(), x, create_graph=True)
        (second,) = paddle.grad(gradient.sum(), x, create_graph=True)
        np.testing.assert_allclose(second.numpy(), 12 * X**2)
        with pytest.raises(OSError, match="a third derivative"):
            second.sum().backward()

    def test_a_failed_pass_leaves_no_cotangent_and_no_mode_behind(self, ops):
        x = tensor(X, gradient=True)
        first, second = ops.butterfly(x, tensor(Y))
        failing = first * 1
        for _ in range(8):
            failing = failing * 1
        late = second * 1
        late.register_hook(lambda _: 1 / 0)
        for _ in range(20):
            late = late * 1
        with pytest.raises(OSError, match="ZeroDivisionError"):
            (failing * 7 + late).sum().backward(retain_graph=True)
        assert paddle.is_grad_enabled()
        second.sum().backward()
        np.testing.assert_array_equal(x.grad.numpy(), np.ones_like(X))

    def test_empty_and_full_tensors_meet_in_one_gradient(self, ops):
        x, empty = tensor([-1.0, 2.0], gradient=True), tensor(np.zeros((0, 3)), gradient=True)
        (ops.prefix(x).sum() + x.sum() + ops.pad(empty, 2).sum()).backward()
        assert (x.grad.tolist(), empty.grad.shape) == ([1, 1], [0, 3])

    def test_auto_cast_changes_neither_values_nor_gradients(self, ops):
        x = tensor(X.astype(np.float32), gradient=True)
        # auto_cast itself does nothing on a CPU, so this sets what it sets on a GPU.
        amp, levels = paddle.base.core._get_amp_attrs(), paddle.base.core.AmpLevel
        amp._amp_level, amp._amp_dtype = levels.O2, "bfloat16"
        try:
            out = ops.affine(x, x)
            assert amp._amp_level == levels.O2
        finally:
            amp._amp_level, amp._amp_dtype = levels.O0, "float32"
        out.sum().backward()
        np.testing.assert_allclose([out.numpy(), x.grad.numpy()], [X * X, 2 * X], rtol=1e-6)

    @pytest.mark.parametrize("reentrant", [True, False])
    def test_recompute_gives_the_same_gradient(self, ops, reentrant):
        def block(x):
            return ops.powers(x.sin())[1].exp()

        x = tensor(X, gradient=True)
        (expected,) = paddle.grad(block(x).sum(), x)
        options = {"use_reentrant": reentrant, "preserve_rng_state": False}
        paddle.distributed.fleet.utils.recompute(block, x, **options).sum().backward()
        np.testing.assert_allclose(x.grad.numpy(), expected.numpy())


class TestWrites:
    @pytest.mark.parametrize("changed", ["input", "frozen input", "output", "by an op"])
    def test_a_saved_tensor_that_changed_is_an_error(self, ops, changed):
        x, frozen = tensor(X, gradient=True) * 1, tensor(Y)
        square, fourth = ops.powers(ops.affine(x, frozen))
        if changed == "by an op":
            ops.multiply_(frozen, frozen)
        else:
            {"input": x, "frozen input": frozen, "output": square}[changed].scale_(2)
        with pytest.raises(OSError, match=r"(affine|powers)\(\).*changed in place"):
            fourth.sum().backward()

    def test_paddles_own_gradients_notice_our_write(self, ops):
        frozen = tensor(Y)
        loss = (tensor(X, gradient=True) * frozen).sum()
        ops.multiply_(frozen, frozen)
        with pytest.raises(RuntimeError, match="inplace"):
            loss.backward()

    @pytest.mark.parametrize("frozen", [False, True])
    def test_the_written_tensor_itself_carries_the_gradient(self, ops, frozen):
        y = tensor(Y, gradient=True)
        x = tensor(X) if frozen else tensor(X, gradient=True) * 1
        for _ in range(2):
            assert ops.multiply_(x, y) is x
        x.sum().backward()
        np.testing.assert_allclose(y.grad.numpy(), 2 * X * Y)

    @pytest.mark.parametrize(
        "read", [lambda y: y, lambda y: y.reshape(y.shape)], ids=["same", "view"]
    )
    def test_an_input_that_aliases_the_written_one_is_saved_before_the_write(self, ops, read):
        x = tensor(X, gradient=True)
        y = x * 1
        ops.multiply_(y, read(y)).sum().backward()
        np.testing.assert_allclose(x.grad.numpy(), 2 * X)

    def test_a_leaf_is_written_only_under_no_grad(self, ops):
        x = tensor(X, gradient=True)
        with pytest.raises(ValueError, match=r"multiply_\(\): argument 1 'x'.*leaf"):
            ops.multiply_(x, tensor(Y))
        with paddle.no_grad():
            ops.multiply_(x, tensor(Y))
        np.testing.assert_array_equal(x.numpy(), X * Y)
        assert x.is_leaf
        assert not x.stop_gradient

    @over_layouts
    def test_a_write_whose_gradient_would_miss_the_base_is_refused(self, ops, view):
        base = tensor(X)
        with pytest.raises(ValueError, match="it is a view"):
            ops.multiply_(view(base), tensor(view(Y).copy(), gradient=True))
        np.testing.assert_array_equal(base.numpy(), X)

    def test_a_write_that_no_output_carries_has_no_gradient(self, ops):
        with pytest.raises(ValueError, match="no output of the op carries the write"):
            ops.poke.mutating("x")(tensor(X, gradient=True) * 1)


class TestMemory:
    @pytest.fixture(autouse=True)
    def _without_the_collector(self):
        gc.disable()
        yield
        gc.enable()

    def test_backward_frees_saved_tensors_unless_the_graph_is_retained(self, ops):
        weight, held = memory_of(Y)
        loss = ops.affine(tensor(X, gradient=True), weight).sum()
        del weight
        loss.backward(retain_graph=True)
        assert held()
        loss.backward()
        assert not held()
        with pytest.raises(SystemError, match="retain_graph=True"):
            loss.backward()

    @pytest.mark.parametrize("use", ["nothing", "grad", "create_graph", "residual"])
    def test_a_dropped_graph_frees_saved_inputs_and_outputs(self, ops, use):
        weight, held = memory_of(Y)
        weight.stop_gradient = False
        x = weight.reshape(Y.shape) if use != "residual" else ops.cube(weight)
        fourth = ops.powers(x)[1]
        if use == "residual":
            x.add_(fourth)
        elif use != "nothing":
            paddle.grad(fourth.sum(), weight, create_graph=use == "create_graph")
        del weight, x, fourth
        assert not held()
