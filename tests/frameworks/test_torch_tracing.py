"""torch.compile, torch.export and PyTorch's other tracers."""

import math
import subprocess
import sys
import textwrap

import awkward
import numpy as np
import pytest
import torch
import torch_modes
from torch._dynamo.testing import CompileCounterWithBackend
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch_modes import values

import customop
from customop.frameworks.torch import library_call
from customop.ops.nesting import map_tensors


@pytest.fixture(autouse=True)
def fresh_compiler(shared_cache, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(shared_cache.parent / "inductor"))
    monkeypatch.setenv("TORCHINDUCTOR_COMPILE_THREADS", "1")
    torch.compiler.reset()


def compiled(function, backend="aot_eager", **options):
    return torch.compile(function, backend=backend, fullgraph=True, **options)


class TestCompiled(awkward.Values, awkward.Gradients, awkward.Tracing):
    @pytest.fixture
    def mode(self):
        return torch_modes.Compiled()


class TestExported(awkward.Values, awkward.Gradients, awkward.SecondDerivatives, awkward.Tracing):
    @pytest.fixture
    def mode(self):
        return torch_modes.Exported()


class TestSymbolic(awkward.Values, awkward.Tracing):
    @pytest.fixture
    def mode(self):
        return torch_modes.MakeFx()


def test_keywords_and_defaults_are_bound(ops):
    def function(x):
        return ops.pad(x=ops.scale(a=3, x=x)), ops.affine(x, w=x), ops.pad(x, rows=1)

    assert_close(compiled(function)(values(3)), function(values(3)))


def test_an_op_compiles_by_itself(ops):
    assert_close(compiled(ops.scale)(values(3), 0.5), values(3) / 2)


def test_bad_arguments_get_the_eager_message(ops):
    with pytest.raises(Exception, match=r"scale\(\): argument 2 'a' must be double, got str"):
        compiled(lambda x: ops.scale(x, "1"))(values(3))


def test_each_op_object_gets_its_own_graph(ops):
    function = compiled(lambda op, x: op(x))
    x = values(3)
    assert_close([function(ops.cube, x), function(ops.negate, x)], [x**3, -x])


def test_a_structural_or_python_rule_keeps_sizes_and_int_attrs_symbolic(ops):
    pad = ops.pad.with_shapes(lambda x, rows: ((x.shape[0] + rows, *x.shape[1:]), x.dtype))
    counter = CompileCounterWithBackend("aot_eager")
    function = compiled(lambda x, n: pad(pad(ops.cube(x), n), x.shape[0]), counter, dynamic=True)
    for size, rows in (3, 4), (5, 6), (9, 7):
        x = values(size, 2, grad=True)
        y = function(x, rows)
        assert_close(y, torch.cat([x**3, x.new_zeros(size + rows, 2)]))
        assert_close(torch.autograd.grad(y.sum(), x)[0], 3 * x**2)
    assert counter.frame_count == 1


def test_a_shape_function_compiles_once_per_shape_and_attr(ops):
    counter = CompileCounterWithBackend("aot_eager")
    function = compiled(lambda x, n: ops.pad(x, n), counter, dynamic=True)
    for size, rows in (3, 2), (5, 2), (3, 2), (3, 4):
        assert function(values(size), rows).shape == (size + rows,)
    assert counter.frame_count == 3


def test_a_float_attr_that_changes_is_not_baked_in(ops):
    function = compiled(lambda x, a: ops.scale(ops.scale(x, a), x.shape[0]), dynamic=True)
    for size, a in (3, 0.1), (3, 0.3), (4, 1e300):
        assert torch.equal(function(values(size), a), values(size) * a * size)


def test_a_symbolic_attr_that_does_not_fit_is_refused_when_it_runs(ops):
    echo = ops.echo.with_shapes(lambda *_: ((6,), "float64"))
    function = compiled(lambda x, n: echo(x, i=n), dynamic=True)
    assert function(values(2), 7)[1] == 7
    with pytest.raises(OverflowError, match=r"'i' is out of range for int"):
        function(values(2), 2**40)


def test_a_traced_tensor_is_refused_as_an_attr(ops):
    with pytest.raises(Exception, match=r"scale\(\): an attr is a tensor or a NumPy value"):
        compiled(lambda x: ops.scale(x, x[0]))(values(3))
    with pytest.raises(TypeError, match=r"'a' is an attr, so it cannot be a traced tensor"):
        make_fx(lambda x: ops.scale(x, x[0]))(values(3))


def test_without_fullgraph_what_cannot_be_traced_runs_eagerly(ops):
    prefix = torch.compiler.disable(ops.prefix)

    def function(x):
        y = ops.scale(prefix(x - 1), a=x[1].detach()) + ops.scale(x, np.sqrt(4.0))
        return y, torch.autograd.grad(y.sum(), x)

    x, counter = values(3, grad=True), CompileCounterWithBackend("eager")
    traced = torch._dynamo.convert_frame.FRAME_COUNTER
    assert_close(torch.compile(function, backend=counter)(x), function(x))
    assert torch._dynamo.convert_frame.FRAME_COUNTER - traced < 8


def test_numpy_arrays_keep_their_meaning(ops):
    beside = compiled(lambda x, w: ops.affine(x, w))
    for w in np.ones(3), np.arange(3.0):
        assert_close(beside(values(3), w), values(3) * torch.from_numpy(w))
    alone = torch.compile(lambda x: ops.scale(x + 1, 2.0), backend="aot_eager")(np.ones(2))
    assert type(alone) is np.ndarray
    assert alone.tolist() == [4, 4]


def test_transforms_compile(ops):
    x = values(2, 3)
    function = torch.vmap(torch.func.grad(lambda row: ops.cube(row).sum()))
    assert_close(compiled(function)(x), 3 * x**2)


def test_a_compiled_second_derivative_has_every_term_or_is_an_error(ops):
    def curvature(op, x):
        slope = torch.func.grad(lambda x: (op(x) * x).sum())
        return torch.func.grad(lambda x: slope(x).sum())(x)

    assert_close(compiled(curvature)(ops.cube, values(3)), 12 * values(3) ** 2)
    with pytest.raises(Exception, match=r"hasty_cube\(\).*needs Grad\(Grad\(Out\)\)"):
        compiled(curvature)(ops.hasty_cube, values(3))


def test_a_branch_may_hold_a_grad_op_that_writes(ops):
    def function(x):
        return torch.cond(x.sum() > 0, lambda x: ops.twice(x)[0], lambda x: ops.cube(x), (x,))

    x = values(3, grad=True)
    assert torch.autograd.grad(compiled(function)(x).sum(), x)[0].tolist() == [2, 2, 2]


def test_checkpointing_compiles(ops):
    def function(x):
        return torch.utils.checkpoint.checkpoint(ops.cube, x, use_reentrant=False).sum()

    x = values(3, grad=True)
    assert_close(torch.autograd.grad(compiled(function)(x), x)[0], 3 * x**2)


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_a_tangent_is_never_dropped_in_a_graph(ops, backend):
    def function(x):
        with torch.autograd.forward_ad.dual_level():
            dual = torch.autograd.forward_ad.make_dual(x, x)
            return torch.autograd.forward_ad.unpack_dual(ops.cube(dual) + dual).tangent

    with pytest.raises(Exception, match=r"cube\(\): forward-mode"):
        compiled(function, backend)(values(3))


def test_inductor_gets_strides_doubles_and_gradients_right(ops):
    def function(x, w):
        square, fourth = ops.powers(x.T * 2)
        total = ops.sum_squares([square, ops.affine(fourth, w.T)]) + 1
        zeros = ops.scale(x, 0.0), ops.scale(x, -0.0)
        echoed = ops.echo(x.detach(), *awkward.ATTRS)
        return ops.multiply_(total, x.T).sum(), ops.scale(x.detach(), math.inf), echoed, *zeros

    x, w = values(2, 3, grad=True), values(2, 3, grad=True)
    got, wanted = compiled(function, "inductor")(x, w), function(x, w)
    assert_close(torch.autograd.grad(got[0], [x, w]), torch.autograd.grad(wanted[0], [x, w]))
    for one, other in zip(got[1:], wanted[1:], strict=True):
        assert one.detach().numpy().tobytes() == other.detach().numpy().tobytes()


def test_inductor_loses_no_write(ops):
    poke = ops.poke.mutating("x")

    def function(x, y, total):
        before = x + 0
        poke(x)
        ops.multiply_(y[:, 1], y[:, 0])
        ops.add_to_each_([x[0], y[1]], x[1])
        return before, ops.tally_(x, total)[0], x + y

    got, wanted = ([values(2, 3) + i for i in range(3)] for _ in range(2))
    assert_close(compiled(function, "inductor")(*got), function(*wanted))
    assert_close(got, wanted)


def test_the_gradient_sees_an_argument_as_it_was_before_the_write(ops):
    x, y = values(3), values(3, grad=True)
    compiled(lambda x, y: ops.multiply_(x, y))(x, y).sum().backward()
    assert_close([x, y.grad], [values(3) ** 2, values(3)])


@pytest.mark.filterwarnings("error:Dynamo")
def test_compiled_autograd_gives_the_gradient(ops):
    x = values(3, grad=True)
    loss = ops.cube(x).sum()
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="eager")):
        loss.backward()
    assert_close(x.grad, 3 * x**2)


def test_a_write_to_a_saved_tensor_is_an_error_as_it_is_eagerly(ops):
    def function(x, w):
        y = x + 1
        out = ops.affine(y, w)
        ops.multiply_(y, x)
        return out.sum()

    with pytest.raises(Exception, match="modified by an inplace operation"):
        compiled(function)(values(3), values(3, grad=True)).backward()


FILL = """
#include "customop/extension.h"
std::vector<customop::Tensor> Make(const customop::Tensor& x) {
  return {customop::full_like(x, %d)};
}
PD_BUILD_OP(fill).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Make));
PD_BUILD_GRAD_OP(fill).Inputs({customop::Grad("Out")}).Outputs({customop::Grad("X")})
    .SetKernelFn(PD_KERNEL(Make));
"""


def test_caches_serve_an_unchanged_op_and_never_an_edited_one(tmp_path):
    counters = torch._dynamo.utils.counters["aot_autograd"]
    source = tmp_path / "fill.cc"

    def function(x):
        return module.fill(x)

    hits = counters["autograd_cache_hit"]
    for value, reset in (3, False), (4, False), (3, True):
        source.write_text(FILL % value)
        module = customop.load("fill", source)
        if reset:
            torch.compiler.reset()
        x = values(2, grad=True)
        y = compiled(function, "inductor")(x)
        y.sum().backward()
        assert y.tolist() == x.grad.tolist() == [value, value]
    assert counters["autograd_cache_hit"] == hits + 1


def test_a_corrected_rule_is_not_served_from_a_cache(ops):
    wrong = ops.negate.with_shapes(lambda x: (x.shape, "int64"))
    right = ops.negate.with_shapes(lambda x: x)
    function = compiled(lambda op, x: op(x), "inductor")
    with pytest.raises(customop.KernelError, match="where int64"):
        function(wrong, values(2))
    assert_close(function(right, values(2)), -values(2))


@pytest.mark.parametrize("strict", [False, True])
def test_export_keeps_a_dimension_dynamic(ops, strict):
    module = torch_modes.Module(lambda x: ops.multiply_(ops.cube(x), x))
    dynamic = {"arrays": ({0: torch.export.Dim("rows")},)}
    program = torch.export.export(module, (values(3, 2),), dynamic_shapes=dynamic, strict=strict)
    x = values(5, 2, grad=True)
    assert_close(torch.autograd.grad(program.module()(x).sum(), x)[0], 4 * x**3)
    assert_close(program.run_decompositions().module()(values(4, 2)), values(4, 2) ** 4)


def test_a_compiled_function_may_return_a_constant_output_that_the_loss_does_not_use(ops):
    x = values(3).requires_grad_()
    square = compiled(lambda x: ops.square(x))
    square(x)[0].sum().backward()
    assert_close(x.grad, 2 * x.detach())
    with pytest.raises(RuntimeError, match="a gradient flows into output 'Slope'"):
        square(x)[1].sum().backward()


def test_the_gate_works_with_a_pytorch_that_exports_none_of_its_symbols(ops):
    script = """
        import ctypes, sys, customop, torch
        from unittest.mock import patch
        with patch("ctypes.CDLL", return_value=ctypes.pythonapi):
            from customop.frameworks.torch import exported
        assert exported.IS_NEGATED is torch.Tensor.is_neg
        ops = customop.load_library(sys.argv[1])
        scale, x = ops.scale, torch.ones(1)
        print(ops.multiply_(torch.ones(1), x)._version)
        print(scale(x, 2).item(), scale(torch._neg_view(x), 2).item())
        print(torch.func.grad(lambda x: scale(x, 3).sum())(x).item())
        print(torch.jit.trace(lambda x: scale(x, 2), x)(x + 1).item())
        print(scale(x.requires_grad_(), 2).requires_grad)
    """
    command = [sys.executable, "-c", textwrap.dedent(script), ops.__file__]
    assert subprocess.check_output(command, text=True).split() == [
        "1",
        "2.0",
        "-2.0",
        "3.0",
        "4.0",
        "True",
    ]


def test_a_saved_program_runs_in_a_process_that_imports_torch_after_load(ops, tmp_path):
    module = torch_modes.Module(lambda x: ops.pad(ops.scale(x, 0.1)))
    torch.export.save(torch.export.export(module, (values(2),)), tmp_path / "program.pt2")
    script = """
        import sys, customop, numpy
        ops = customop.load_library(sys.argv[1])
        ops.scale(numpy.ones(2), 2.0)
        assert "torch" not in sys.modules
        import torch
        x = torch.ones(2, dtype=torch.float64, requires_grad=True)
        ops.cube(x).sum().backward()
        assert "torch._dynamo" not in sys.modules
        from customop.frameworks.torch import register
        register(ops)
        y = torch.export.load(sys.argv[2]).module()(x)
        y.sum().backward()
        print(y.tolist(), x.grad.tolist())
    """
    command = [
        sys.executable,
        "-c",
        textwrap.dedent(script),
        ops.__file__,
        tmp_path / "program.pt2",
    ]
    assert subprocess.check_output(command, text=True) == "[0.1, 0.1, 0.0, 0.0] [3.1, 3.1]\n"


@pytest.mark.parametrize(
    "name", ["saved output", "list in place", "optional in place", "integers", "list output"]
)
@pytest.mark.parametrize("grad", [False, True])
def test_opcheck_passes(ops, name, grad):
    (case,) = (case for case in awkward.CASES if case.name == name)
    inputs = map_tensors(
        lambda a: torch.tensor(a, requires_grad=grad and a.dtype.kind == "f").clone(), case.inputs
    )
    overload, arguments = library_call(getattr(ops, case.op), *inputs, *case.attrs)
    arguments = torch.utils._pytree.tree_map_only(
        torch.Tensor, lambda t: t.detach().requires_grad_(t.requires_grad), arguments
    )
    assert set(torch.library.opcheck(overload, arguments).values()) == {"SUCCESS"}


def test_meta_and_fake_tensors_get_shapes_and_gradients(ops):
    meta = torch.empty(2, 3, device="meta", requires_grad=True)
    with FakeTensorMode() as mode:
        fake = torch.empty(2, 3, requires_grad=True)
    for x in meta, fake:
        y = ops.pad(x, 5)
        y.sum().backward()
        assert (y.shape, y.device, type(y), x.grad.shape) == ((7, 3), x.device, type(x), (2, 3))
    with mode, torch.no_grad():
        on_gpu = torch.empty(2, device="cuda")
        assert ops.affine(on_gpu, on_gpu).device == on_gpu.device


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "trace",
    [
        lambda function, x: torch.jit.trace(function, x),
        lambda function, x: make_fx(function)(x),
        lambda function, x: make_fx(function, pre_dispatch=True)(x),
    ],
    ids=["jit.trace", "make_fx", "pre-dispatch"],
)
def test_tracers_of_real_tensors_bake_in_no_result(ops, trace):
    def function(x):
        y = ops.multiples(x, 2)[1]
        ops.multiply_(y, x)
        return y

    x = values(3, grad=True)
    y = trace(function, torch.zeros(3).double())(x)
    assert_close([y, *torch.autograd.grad(y.sum(), x)], [2 * x**2, 4 * x])


def test_functionalize_removes_the_write(ops):
    def function(x):
        return ops.multiply_(ops.cube(x), x)

    graph = make_fx(torch.func.functionalize(function))(torch.zeros(3).double())
    targets = [node.target for node in graph.graph.nodes if node.op == "call_function"]
    assert not any(target._schema.is_mutable for target in targets if hasattr(target, "_schema"))
    assert_close(graph(values(3)), values(3) ** 4)


def test_symbolic_trace_is_refused(ops):
    with pytest.raises(TypeError, match=r"torch\.fx\.wrap"):
        torch.fx.symbolic_trace(lambda x: ops.cube(x))
