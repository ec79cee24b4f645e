import inspect
import pydoc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from customop import DeclarationError, Spec
from customop.ops import shapes
from customop.ops.attrs import ATTR_TYPES, parse_default
from customop.ops.schema import Declaration, parse

PROBLEMS = {
    "unknown_type": "attr 'n' has the unknown type 'size_t'; use one of bool, ",
    "narrowed": "attr 'eps' is declared as float, but parameter 2 of the kernel is double",
    "foreign_param": "attr 'p' is declared as int, but parameter 2 of the kernel is not of an attr",
    "undeclared": "no attr is declared for the kernel's parameter 2, int",
    "untaken": "the kernel has no parameter for attr 'axis'",
    "extra_input": "the kernel takes more than the 1 inputs declared",
    "no_colon": "attr 'axis int' must read \"name: type\"",
    "bad_default": "the default of attr 'axis' must be int, got float",
    "clash": "two parameters are named 'x'",
    "bad_map": "SetInplaceMap names the input 'Y', which is not declared",
    "no_kernel": "it has no kernel",
    "not_a_list": "'X' is declared as a Vec, but the kernel takes one",
    "orphan": "it has a grad op, but no PD_BUILD_OP(orphan)",
    "doubled": "PD_BUILD_OP(doubled) appears more than once",
}


@pytest.fixture(scope="module")
def faulty(library):
    return library("faulty.cc")


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_wrong_declaration_fails_that_op_alone(faulty, name):
    with pytest.raises(DeclarationError) as caught:
        getattr(faulty, name)(np.ones(1), 1)
    assert str(caught.value).startswith(f"{name}(): {PROBLEMS[name]}")
    assert faulty.misbehave(np.ones(1), "").tolist() == [1]


def test_a_wrong_infer_function_fails_only_tracing(faulty):
    assert faulty.bad_infer(np.ones(1), 0.1).tolist() == [1]
    with pytest.raises(
        DeclarationError, match=r"bad_infer\(\): attr 'eps' .* shape function is float"
    ):
        shapes.infer(faulty.bad_infer._operator, [Spec((1,), "float64")], (0.1,))


def test_a_wrong_grad_op_fails_only_the_gradient(faulty):
    assert faulty.bad_grad(np.ones(1), 0.1).tolist() == [1]
    with pytest.raises(
        DeclarationError, match=r"bad_grad_grad\(\): attr 'eps' is float here, double"
    ):
        _ = faulty.bad_grad.grad


def test_grad_ops_can_be_called_directly(ops):
    x, one = np.array([2.0]), np.ones(1)
    assert ops.cube.grad(out_grad=one, x=x).tolist() == [12]
    assert [out.item() for out in ops.cube.grad.grad(x, one, one)] == [12, 12]
    assert ops.negate.grad is None


def test_an_op_has_a_signature_a_repr_and_help(ops):
    assert str(inspect.signature(ops.affine)) == "(x, w, b=None)"
    assert repr(ops.pad) == "<customop op awkward.pad(x, rows: int = 2)>"
    text = pydoc.render_doc(ops.tally_, renderer=pydoc.plaintext)
    assert "tally_(x, total=None)" in text
    assert "total: array or None, written in place" in text
    assert "tally_" in pydoc.render_doc(ops)


@pytest.mark.parametrize(
    ("spelling", "text", "value"),
    [
        ("double", "1e-6", 1e-6),
        ("double", "-.5e+3", -500.0),
        ("double", "-INFINITY", -np.inf),
        ("float", "1e-3f", float(np.float32(1e-3))),
        ("float", "2.f", 2.0),
        ("int", "0x1F", 31),
        ("int64_t", "-9223372036854775808LL", -(2**63)),
        ("bool", "true", True),
        ("std::string", "true", "true"),
        ("std::string", '"a = {1f, \\"b\\"}"', 'a = {1f, "b"}'),
        ("std::vector<int>", "{}", ()),
        ("std::vector<bool>", "{true, false,}", (True, False)),
        ("std::vector<std::string>", '{"}", "false"}', ("}", "false")),
    ],
)
def test_defaults_are_cpp_literals(spelling, text, value):
    assert parse_default(ATTR_TYPES[spelling], text) == value


fragments = st.sampled_from([*ATTR_TYPES, *"Xx:={}[]\"'\\,.-@ 01eé\0(", "@GRAD", "@VECTOR", "true"])
texts = st.lists(st.lists(fragments, max_size=6).map("".join), max_size=3).map(tuple)
attrs = st.builds("a: {} = {}".format, st.sampled_from([*ATTR_TYPES]), texts.map("".join))


@settings(max_examples=400, derandomize=True, deadline=None)
@given(texts, texts, texts | st.tuples(attrs), texts)
def test_any_declaration_parses_or_is_a_declaration_error(inputs, outputs, attrs, inplace):
    declaration = Declaration("op", 0, inputs, outputs, attrs, inplace, None, None, None, False)
    try:
        schema = parse(declaration)
    except DeclarationError as error:
        assert str(error).startswith("op(): ")  # noqa: PT017
    else:
        assert len(schema.signature.parameters) == len(inputs) + len(attrs)
