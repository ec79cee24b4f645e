"""Specialised ops in each framework. See tests/sources/constants.cc for what `digits` gives."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import paddle
import pytest
import torch

pytestmark = pytest.mark.filterwarnings("error:.*running the generic op")


@pytest.fixture(scope="module")
def digits(library):
    return library("constants.cc", ()).digits.specialize("a")


@pytest.fixture(scope="module")
def widen(library):
    return library("macros.cc").widen.specialize(WIDTH="x.shape[1]")


def first_row(x):
    return (1, x.shape[1]), x.dtype


def test_pytorch_takes_each_gradient_from_the_variant(digits, widen):
    x = torch.ones(2, dtype=torch.float64, requires_grad=True)
    cotangent = torch.ones_like(x, requires_grad=True)
    y = digits(x, 2, 3)
    (first,) = torch.autograd.grad(y, x, cotangent, create_graph=True)
    (second,) = torch.autograd.grad(first.sum(), cotangent)
    assert [y[0], first[0], second[0] % 1000] == [1023, 132, 102]

    xs = [torch.ones(1, width, requires_grad=True) for width in (2, 3)]
    sum(widen(x).sum() for x in xs).backward()
    assert [x.grad.max() for x in xs] == [2, 3]
    assert torch.vmap(widen)(torch.ones(5, 4, 3)).max() == 3


@pytest.mark.parametrize("dynamic", [None, True])
def test_a_compiled_function_follows_the_size_that_a_macro_names(widen, dynamic):
    torch.compiler.reset()
    compiled = torch.compile(
        lambda x: widen(x) + 1, fullgraph=True, dynamic=dynamic, backend="aot_eager"
    )
    for rows, width in ((4, 2), (4, 3), (5, 3), (6, 2)):
        x = torch.ones(rows, width, requires_grad=True)
        y = compiled(x)
        y.sum().backward()
        assert [y.max(), x.grad.max()] == [width + 1, width]


def test_one_compiled_graph_serves_every_value_of_an_attr(library, digits):
    torch.compiler.reset()
    generic = library("constants.cc", ()).digits

    @torch.compile(fullgraph=True, dynamic=True, backend="aot_eager")
    def both(x, a):
        return digits(x, a, 3), generic(x, a, 3)

    with torch._dynamo.config.patch(recompile_limit=1):
        for a in (2, 4):
            x = torch.ones(2, dtype=torch.float64, requires_grad=True)
            special, plain = both(x, a)
            special.sum().backward(inputs=[x])
            assert [special[0], plain[0]] == [1003 + 10 * a, 3 + 10 * a]
            # The generic op's grad kernel runs too, and ignores its cotangent.
            assert x.grad[0] == (130 + a) + (30 + a)


def test_jax_takes_the_variant_eagerly_and_under_its_transformations(digits, widen):
    for width in (2, 3):
        x = jnp.ones((4, width))
        assert widen(x).max() == jax.jit(widen)(x).max() == width
        assert jax.jit(jax.grad(lambda x: widen(x).sum()))(x).max() == width
        assert jax.vmap(widen)(jnp.ones((5, 4, width))).max() == width
    with jax.enable_x64():
        y, gradient = jax.jit(jax.value_and_grad(lambda x: digits(x, 2, 3)[0]))(jnp.ones(2))
        assert [y, gradient[0]] == [1023, 132]


def test_a_size_that_jax_leaves_symbolic_cannot_be_a_macro(widen):
    def trace(shape):
        argument = jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape), np.float32)
        return jax.eval_shape(widen.with_shapes(lambda x: x), argument)

    assert trace("n, 3").shape[1] == 3
    with pytest.raises(ValueError, match=r"has no x.shape\[1\] to specialise on"):
        trace("4, n")


def test_it_combines_with_a_shape_rule_in_either_order_and_in_a_pickle(library, widen):
    other_way = library("macros.cc").widen.with_shapes(first_row).specialize(WIDTH="x.shape[1]")
    for op in (widen.with_shapes(first_row), other_way, pickle.loads(pickle.dumps(other_way))):
        assert jax.eval_shape(op, jnp.ones((4, 3))).shape == (1, 3)
        assert jax.jit(op)(jnp.ones((1, 3))).max() == 3


@pytest.mark.parametrize("full_graph", [None, False, True], ids=["eager", "sot", "ast"])
def test_paddle_takes_the_variant_and_its_gradient(widen, full_graph):
    def function(x):
        return widen(x) + 1

    if full_graph is not None:
        function = paddle.jit.to_static(function, full_graph=full_graph, backend=None)
    for width in (2, 3):
        x = paddle.ones([4, width])
        x.stop_gradient = False
        y = function(x)
        y.sum().backward()
        assert [float(y.max()), float(x.grad.max())] == [width + 1, width]


def test_a_size_that_paddle_leaves_unknown_cannot_be_a_macro(widen):
    def function(x):
        return widen(x)

    unknown = [paddle.static.InputSpec([4, None])]
    function = paddle.jit.to_static(function, unknown, full_graph=True, backend=None)
    with pytest.raises(ValueError, match="the size is not known while tracing"):
        function(paddle.ones([4, 2]))
