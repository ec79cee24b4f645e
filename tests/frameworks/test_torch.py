"""Eager PyTorch: the suite of awkward ops in each mode, and tensors that are not what they seem."""

import copy
import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import awkward
import ml_dtypes
import numpy as np
import pytest
import torch
import torch_modes
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.autograd import forward_ad
from torch.testing import assert_close
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts
from torch_modes import values

import customop
from customop.frameworks.torch import library_call, routing

pytestmark = pytest.mark.filterwarnings("ignore:.*(prototype|deprecated|beta)")


class TestAwkwardOps(awkward.Values, awkward.Gradients, awkward.SecondDerivatives):
    @pytest.fixture(params=["Eager", "Func", "Vmap", "Watched"])
    def mode(self, request):
        return getattr(torch_modes, request.param)()


def gradient(output, *inputs):
    return list(torch.autograd.grad(output.sum(), inputs))


LAYOUTS = {
    "transposed": lambda: values(2, 3).T,
    "stepped": lambda: values(6)[::2],
    "offset": lambda: values(6)[1:],
    "broadcast": lambda: values(3).expand(2, 3),
    "channels last": lambda: values(1, 2, 2, 2).to(memory_format=torch.channels_last),
    "misaligned": lambda: torch.frombuffer(bytearray(range(17)), dtype=torch.int64, offset=1),
    "negated": lambda: torch.tensor([1 + 2j]).conj().imag,
    "conjugate": lambda: torch.tensor([1 + 2j, 3j]).conj(),
    "zero tensor": lambda: torch._efficientzerotensor(3),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_view_gives_the_answer_of_a_dense_copy(ops, layout):
    x = LAYOUTS[layout]()
    y = ops.identity(x)
    assert y.tolist() == x.clone().tolist()
    assert y.is_contiguous()


def test_every_dtype_round_trips(ops):
    names = [name for name in customop.runtime.native.DTYPES if hasattr(torch, name)]
    assert len(names) == 17
    for name in names:
        x = torch.ones(4, dtype=getattr(torch, name))
        for given_ in x, x[::2]:
            assert_close(ops.identity(given_), given_)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: values(2).to_sparse(), "to_dense"),
        (lambda: values(2, 2).to_sparse_csr(), "to_dense"),
        (lambda: torch.ones(2).to_mkldnn(), "to_dense"),
        (lambda: torch.nested.nested_tensor([values(2)]), "nested"),
        (lambda: torch.nested.nested_tensor([values(2)], layout=torch.jagged), "nested"),
        (lambda: torch.quantize_per_tensor(torch.ones(2), 1, 0, torch.qint8), "dequantize"),
        (lambda: torch.empty(2, dtype=torch.float8_e4m3fnuz), "unsupported dtype"),
        (lambda: torch.masked.masked_tensor(values(2), values(2) > 1), "MaskedTensor"),
    ],
)
@pytest.mark.parametrize("grad", [False, True])
def test_a_tensor_whose_meaning_would_be_lost_is_refused(ops, make, message, grad):
    with pytest.raises(TypeError, match=rf"affine\(\): argument 2 'w' .*{message}"):
        ops.affine(values(2, grad=grad), make())


def test_a_tensor_whose_memory_was_freed_is_refused(ops):
    x = values(4)
    views = x, x[::2]
    x.untyped_storage().resize_(0)
    for view in views:
        with pytest.raises(ValueError, match=r"cube\(\): argument 1 'x' has no memory"):
            ops.cube(view)


def test_subclasses_see_the_op_and_keep_their_type(ops):
    class Tagged(torch.Tensor):
        pass

    x = values(3, grad=True)
    y = ops.prefix(x.as_subclass(Tagged))
    assert type(y) is Tagged
    assert gradient(y, x)[0].tolist() == [1, 1, 1]
    both = ops.cube(TwoTensor(values(3), -values(3)))
    assert_close([both.a, both.b], [values(3) ** 3, -(values(3) ** 3)])
    ops.multiply_(both, both)
    assert_close(both.b, values(3) ** 6)


def test_a_distributed_tensor_is_never_taken_for_its_shard(ops):
    from torch.distributed.tensor import DTensor, Shard, init_device_mesh
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", rank=0, world_size=2, store=FakeStore())
    try:
        x = DTensor.from_local(values(2), init_device_mesh("cpu", (2,)), [Shard(0)])
        with pytest.raises(TypeError, match=r"cube\(\).*DTensor.*to_local"):
            ops.cube(x)
    finally:
        torch.distributed.destroy_process_group()


def test_plain_calls_stay_in_the_gate(ops, monkeypatch):
    parameter = torch.nn.Parameter(values(3))
    monkeypatch.setattr(customop.Op, "_dispatch", None)
    for context in torch.no_grad(), torch.inference_mode():
        with context:
            y = ops.scale(parameter, 2.0)
        assert (type(y), y.requires_grad) == (torch.Tensor, False)
    assert y.is_inference()
    with torch.device("meta"), torch.autocast("cpu"):
        assert ops.scale(y, 2.0).tolist() == [4, 6, 8]


def test_the_usual_recorded_call_and_its_backward_pass_are_not_routed(ops, monkeypatch):
    x = torch.nn.Parameter(values(3))
    ops.powers(x), ops.scale(x, 2.0)
    monkeypatch.setattr(routing, "route", None)
    outputs = ops.powers(ops.scale(x, 2))
    assert type(outputs) is list
    assert_close(gradient(outputs[1], x), [64 * x**3])


@pytest.mark.parametrize("name", ["cube", "powers"])
def test_gradcheck_passes_at_both_orders(ops, name):
    op, x = getattr(ops, name), torch.nn.Parameter(values(3))
    assert torch.autograd.gradcheck(op, x, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(op, x, check_batched_grad=True)


def test_jacobians_and_hessians_vectorise(ops):
    x = values(3)
    jacobian, hessian = torch.autograd.functional.jacobian, torch.autograd.functional.hessian
    assert_close(jacobian(ops.cube, x, vectorize=True), torch.diag(3 * x**2))
    assert_close(jacobian(lambda x: ops.twice(x)[0], x, vectorize=True), 2 * torch.eye(3).double())
    assert_close(hessian(lambda x: ops.cube(x).sum(), x, vectorize=True), torch.diag(6 * x))
    twice = torch.func.jacrev(torch.func.jacrev(lambda x: ops.cube(x).sum()))
    assert_close(twice(x), torch.diag(6 * x))


def test_batched_cotangents_may_nest_and_be_on_another_thread_as_for_a_gpu(ops):
    x = values(3, grad=True)
    y = ops.cube(x)

    def pull(cotangent):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(torch.autograd.grad, y, x, cotangent, True).result()[0]

    vmap, cotangents = torch._vmap_internals._vmap, values(2, 4, 3)
    assert_close(vmap(vmap(pull))(cotangents), 3 * x**2 * cotangents)


def test_a_sparse_cotangent_is_taken_for_its_values(ops):
    x = values(3, 2, grad=True)
    row = torch.nn.functional.embedding(torch.tensor([2]), ops.cube(x), sparse=True)
    assert_close(gradient(row, x), [3 * x**2 * torch.tensor([[0], [0], [1]])])


def test_a_double_grad_op_may_omit_a_term_that_is_not_needed(ops):
    x = values(3, grad=True)
    (slope,) = torch.autograd.grad(ops.hasty_cube(x).sum(), x, create_graph=True)
    assert_close(gradient(slope, x), [6 * x])
    twice = torch.func.jacrev(torch.func.grad(lambda x: ops.hasty_cube(x).sum()))
    assert_close(twice(x), torch.diag(6 * x))


def test_a_vjp_is_differentiable_after_its_transform_has_ended(ops):
    x = values(3, grad=True)
    (slope,) = torch.func.vjp(ops.cube, x)[1](torch.ones_like(x))
    assert_close(gradient(slope, x), [6 * x])


def test_vmap_takes_any_axes_and_sizes(ops):
    x, w = values(2, 3, grad=True), values(2, grad=True)
    y = torch.vmap(ops.affine, in_dims=(1, None))(x, w)
    assert_close([y, *gradient(y, w)], [x.T * w, x.sum(1)])
    assert_close(torch.vmap(torch.vmap(ops.cube))(x), x**3)
    assert torch.vmap(ops.pad)(torch.ones(0, 3)).shape == (0, 5)
    with pytest.raises(RuntimeError, match=r"prefix\(\): under vmap.*same shapes"):
        torch.vmap(ops.prefix)(torch.tensor([[1.0, 1], [1, -1]]))
    written = values(2, 3)
    torch.vmap(ops.poke.mutating("x"), out_dims=None)(written)
    assert_close(written, 2 * values(2, 3))


def test_forward_mode_is_an_error_that_writes_nothing(ops):
    with pytest.raises(NotImplementedError, match=r"cube\(\): forward-mode"):
        torch.func.jvp(ops.cube, (values(3),), (values(3),))
    with forward_ad.dual_level(), torch.no_grad():
        dual, plain = forward_ad.make_dual(values(3), values(3)), values(3)
        with pytest.raises(NotImplementedError, match=r"multiply_\(\): forward-mode"):
            ops.multiply_(plain, dual)
        assert_close(ops.cube(plain), values(3) ** 3)


@pytest.mark.parametrize(
    "options",
    [
        {"use_reentrant": True},
        {"use_reentrant": False},
        {"use_reentrant": False, "context_fn": lambda: create_selective_checkpoint_contexts([])},
    ],
)
def test_checkpointing_recomputes(ops, options):
    x = values(3, grad=True)
    checkpoint(lambda x: ops.powers(ops.cube(x))[1], x, **options).sum().backward()
    assert_close(x.grad, 12 * x**11)


def test_only_what_the_grad_op_takes_is_saved_and_hooks_see_it(ops):
    x, packed = values(3, grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: packed.append(t) or t, lambda t: t):
        ops.scale(x, 2.0)
        assert packed == []
        ops.powers(x)
    assert_close(packed, [x, x**2])


def test_saved_outputs_make_no_cycle(ops):
    gc.disable()
    try:
        square, fourth = ops.powers(values(3, grad=True))
        assert type(square.grad_fn).__name__ == "powersBackward"
        alive = [weakref.ref(square), weakref.ref(square.grad_fn)]
        del square, fourth
        assert [reference() for reference in alive] == [None, None]
    finally:
        gc.enable()


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[::2]], ids=["dense", "stepped"])
def test_a_write_moves_the_version_counter(ops, view):
    for write in (lambda x: ops.multiply_(x, x), ops.poke.mutating("x")):
        x = values(4)
        y = ops.affine(x, values(4, grad=True))
        write(view(x))
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.sum().backward()


def test_a_saved_tensor_is_copied_before_a_write_where_mutation_is_allowed(ops):
    x = values(3, grad=True)
    with torch.autograd.graph.allow_mutation_on_saved_tensors():
        saved = x * 1
        y = saved.sin()
        with torch.no_grad():
            ops.multiply_(saved, values(3))
        assert_close(gradient(y, x), [x.cos()])


def test_a_constant_output_has_no_derivative_by_a_double_backward_pass(ops):
    x, jvp = values(3), torch.autograd.functional.jvp
    assert_close(jvp(lambda x: ops.square(x)[0], x, x)[1], 2 * x**2)
    with pytest.raises(NotImplementedError, match="a gradient flows into output 'Slope'"):
        jvp(lambda x: ops.square(x)[1], x, x)


def test_a_write_is_counted_once_unless_the_tensor_has_no_counter(ops):
    x, twos = values(3), torch.full_like(values(3), 2)
    before = x._version
    with torch.inference_mode():
        uncounted = values(3)
        ops.multiply_(x, twos), ops.multiply_(uncounted, twos)
    assert (x._version - before, x.tolist()) == (1, uncounted.tolist())
    assert_close(x, 2 * values(3))


VIEWS = [
    lambda x: x,
    lambda x: x.T,
    lambda x: x[0],
    lambda x: x[1],
    lambda x: x[:, 1],
    lambda x: x.diagonal(),
]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.booleans(), *[st.integers(0, 1), st.sampled_from(VIEWS)] * 2), max_size=3)
)
def test_writes_to_views_that_may_overlap_match_pytorchs_own(ops, steps):
    def outcome(multiply, add):
        leaves = [values(2, 2, grad=True), (values(2, 2) + 1).requires_grad_()]
        bases = [leaf * 1 for leaf in leaves]
        for adds, target, target_view, source, source_view in steps:
            x, y = target_view(bases[target]), source_view(bases[source])
            if x.shape == y.shape:
                # A later step may write to the other base, which this one saves.
                y = y if source == target else y.clone()
                assert (add if adds else multiply)(x, y) is x
        return bases + gradient(bases[0] * bases[1], *leaves)

    assert_close(
        outcome(ops.multiply_, lambda x, y: ops.tally_(y, x)[1]),
        outcome(lambda x, y: x.mul_(y.clone()), lambda x, y: x.add_(y.clone())),
    )


def test_a_refused_write_changes_nothing(ops):
    x, leaf = values(4), values(4, grad=True)
    for target in leaf, leaf[:]:
        with pytest.raises(RuntimeError, match=r"'xs'\[1\] is written in place, but it is a leaf"):
            ops.add_to_each_([x, target], x)
    for y in values(3), values(3, grad=True):
        with pytest.raises(ValueError, match="share memory"):
            ops.add_to_each_([x[:3], x[1:]], y)
        with pytest.raises(ValueError, match="share memory"):
            ops.multiply_(x[:1].expand(3), y)
    inner = leaf * 1
    with pytest.raises(RuntimeError, match=r"poke\(\): argument 1 'x' needs a gradient"):
        ops.poke.mutating("x")(inner)
    assert_close([x, leaf, inner], [values(4)] * 3)
    with torch.no_grad():
        assert ops.multiply_(leaf, x) is leaf
    assert_close(leaf, x * x)


def test_a_buffer_that_the_gradient_ignores_stays_out_of_the_graph(ops):
    x, w, bias = values(3, grad=True), values(3), values(3)
    assert_close(gradient(ops.butterfly.mutating("y")(x, bias)[0], x), [torch.ones_like(x)])
    assert not bias.requires_grad
    assert_close(gradient(ops.affine.mutating("w")(x, w), x), [values(3)])
    assert not w.requires_grad


def test_numpy_arrays_may_accompany_tensors(ops):
    x, w = values(3, grad=True), np.array([3.0, 2, 1])
    y = ops.affine(x, w[::-1])
    w[:] = 0
    assert gradient(y, x)[0].tolist() == [1, 2, 3]
    halves = ops.sum_squares([np.ones(3, ml_dtypes.bfloat16), x.bfloat16()])
    assert halves.tolist() == [3, 5.5, 9]
    tripled, total = ops.tally_(values(6)[::2], w)
    assert (type(tripled), total is w, w[0]) == (torch.Tensor, True, 1)
    with pytest.raises(TypeError, match=r"'total' is written in place, but a NumPy array"):
        ops.tally_(x, w)


def test_numpy_arrays_stay_on_the_cpu_beside_another_devices_tensors(ops):
    x = torch.empty(3, dtype=torch.float64, device="meta", requires_grad=True)
    _, (tensors, *_) = library_call(ops.affine, x, np.ones(3))
    assert [tensor.device.type for tensor in tensors] == ["meta", "cpu"]
    y = ops.affine(np.ones(3), x)
    assert (y.device, gradient(y, x)[0].device) == (x.device, x.device)


def test_small_tensors_serve_as_attrs(ops):
    x = values(3)
    assert_close(ops.scale(x, torch.tensor([0.5], dtype=torch.bfloat16)), x / 2)
    assert ops.echo(x, ls=torch.tensor([2**40, 3]))[-2:].tolist()[0] == 3
    with pytest.raises(TypeError, match="'rows' must be int64_t"):
        ops.pad(x, torch.tensor(1.0))
    with pytest.raises(TypeError, match="'a' is an attr, which gets no gradient"):
        ops.scale(x, values(1, grad=True))
    with pytest.raises(TypeError, match="'a' is an attr, so it cannot be a traced tensor"):
        torch.vmap(ops.scale)(x, x)
    with pytest.raises(TypeError, match="'a' is an attr, so it cannot be a traced tensor"):
        torch.jit.trace(lambda x: ops.scale(x, x.shape[0]), x)


def test_outputs_are_ordinary_tensors(ops):
    y = ops.cube(values(3))
    for duplicate in pickle.loads(pickle.dumps(y)), copy.deepcopy(y), y.clone():
        assert torch.equal(duplicate, y)
    assert torch.neg(values(3), out=y) is y
    assert y.resize_(2).share_memory_().tolist() == [-1, -1.5]
    with pytest.raises(RuntimeError, match="not resizable"):
        ops.cube(values(3)).resize_(100)
