"""What reaches a variant's kernel, and which variant a call gets."""

import gc
import inspect
import math
import struct
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import customop
from customop.ops.op import Op
from customop.ops.paths import parse
from customop.testing import check_op

X = np.ones(2)
HOSTILE = 'a"\\\n??/ */ \0é\n#error ) mean'
EVERY = {
    "b": True,
    "i": -(2**31),
    "l": -(2**63),
    "f": 0.1,
    "d": struct.unpack("d", struct.pack("Q", 0xFFF0_0000_0000_0ABC))[0],
    "s": "mean",
    "bs": [False] * 65 + [True],
    "ns": [],
    "ls": [2**63 - 1, 5, -1],
    "fs": [-0.0, float(np.uint32(0x7FC0_0123).view(np.float32))],
    "ds": [5e-324, -math.inf],
    "ss": ["", HOSTILE],
}


@pytest.fixture(scope="module")
def constants(library):
    return library("constants.cc", ())


@pytest.fixture(scope="module")
def macros(library):
    return library("macros.cc")


@pytest.fixture(scope="module")
def digits(constants):
    return constants.digits.specialize("a")


@pytest.mark.parametrize("compiler", [None, "clang++"])
def test_the_optimiser_sees_every_type_of_attr_bit_for_bit(library, monkeypatch, compiler):
    if compiler:
        monkeypatch.setenv("CXX", compiler)
    ops = library("constants.cc", ())
    generic, special = ops.every(X, **EVERY), ops.every.specialize(*EVERY)(X, **EVERY)
    np.testing.assert_array_equal(special[:, 1], generic[:, 1])
    assert special[:, 0].all(), special[:, 0]
    assert not generic[:, 0].any()
    assert ops.digits.specialize("a")(X, 2, 3)[0] == 1023


def test_a_constant_reaches_its_own_attr_in_each_grad_op(digits):
    assert digits(X, 2, 3)[0] == 1023
    assert digits.grad(X, b=3, a=2)[0] == 132
    assert digits.grad.grad(X, X, 2)[0] % 1000 == 102
    assert digits.grad.variants == digits.variants


def test_a_variant_is_right_for_any_op_and_value_that_it_is_called_with(digits):
    digits(X, 2, 3)
    (variant,) = [each for each in digits.variants if each.values == {"a": 2}]
    direct = customop.load_library(variant.path)
    assert [direct.digits(X, a, 3)[0] for a in (2, 4)] == [1023, 43]
    assert direct.twin(X, 2, 3)[0] == 23


def test_every_spelling_of_a_call_finds_the_same_variant(constants, digits):
    digits(X, 2)
    built = digits.variants
    calls = [(X, np.int8(2)), (X, np.array(2)), (np.ones(4)[::2], 2, 7), (X.view(np.recarray), 2)]
    assert [digits(*arguments)[0] for arguments in calls] == [1027] * 4
    assert constants.digits.specialize("A", "a")(a=2, x=X)[0] == 1027
    assert digits.variants == built
    assert inspect.signature(digits) == inspect.signature(constants.digits)
    assert constants.digits.variants == ()
    with pytest.raises(TypeError, match="argument 2 'a' must be int, got bool"):
        digits(X, True)
    with pytest.raises(TypeError, match="argument 2 'a' must be int, got float"):
        digits(X, 2.0)


def test_a_hit_runs_no_python(digits, macros, monkeypatch):
    widen, x = macros.widen.specialize(WIDTH="x.shape[1]"), np.ones((1, 2), np.float32)
    digits(X, 2), widen(x)
    monkeypatch.delattr(Op, "_dispatch")
    assert [digits(X, 2)[0], digits(x=X, a=np.int64(2))[0], widen(x)[0, 0]] == [1027, 1027, 2]


def test_it_combines_with_a_declared_write_in_either_order(constants):
    stamp = constants.stamp
    for op in (stamp.specialize("a").mutating("x"), stamp.mutating("x").specialize("a")):
        x = np.zeros(4)
        op(x[::2], 3)
        assert x[0] == 13


def test_a_model_whose_method_is_its_ops_rule_is_collected(macros):
    class Model:
        def rule(self, x):
            return x

    model = Model()
    model.op = macros.widen.with_shapes(model.rule).specialize(WIDTH="x.shape[1]")
    model.op(np.ones((1, 2), np.float32))
    alive = weakref.ref(model)
    del model
    gc.collect()
    assert alive() is None


def test_a_macro_follows_a_size_and_each_build_has_its_cause(macros):
    widen = macros.widen.specialize(WIDTH="x.shape[-1]")
    results = [widen(np.ones(shape, np.float32)).max() for shape in ((5, 2), 3, (1, 1, 2), 3)]
    assert results == [2, 3, 2, 3]
    assert [(variant.values, variant.cause) for variant in widen.variants] == [
        ({"x.shape[-1]": 2}, "the first call"),
        ({"x.shape[-1]": 3}, "x.shape[-1] == 2 failed: got 3"),
    ]
    assert widen.variants[1].guards.check({"x.shape[-1]": 3})
    with pytest.raises(ValueError, match=r"argument 1 'x' has no x.shape\[-1\] to specialise on"):
        widen(np.float32(1))
    with pytest.raises(TypeError, match=r"widen_grad\(\): WIDTH=.* starts at no parameter"):
        _ = widen.grad


def test_macros_hold_values_exactly_and_select_by_their_bits(macros):
    spell = macros.spell.specialize(FLAG="b", LONG="l", SINGLE="f", REAL="d", TEXT="s")
    spell = spell.specialize(TAPS="taps", LAST="taps[-1]", SHAPE="xs[1].shape", RANK="xs[0].ndim")
    # Our own headers have template parameters of this name.
    spell = spell.specialize(T="xs[1].dtype")
    xs = [X, np.ones((3, 0), np.int16)]
    for real in (0.0, -0.0, EVERY["d"]) * 2:
        got = spell(xs, None, True, -(2**63), 0.1, real, HOSTILE, [4, -5]).tobytes()
        numbers = struct.pack("=qfd", -(2**63), 0.1, real)
        rest = struct.pack("=3i2qih", 4, -5, -5, 3, 0, 1, 1)
        assert got == numbers + HOSTILE.encode() + b"\0" + rest
    assert len(spell.variants) == 3
    assert spell.variants[1].cause == "d == 0.0 failed: got -0.0"


@pytest.mark.parametrize("dtype", [str, bytes, object, np.dtypes.StringDType()])
def test_the_dtype_of_any_text_is_pstring(macros, dtype):
    path = parse(macros.spell._operator.schema, "bias.dtype")
    assert path.settle(path.read(np.array(["a"], dtype))) == "pstring"


def test_a_path_that_leads_nowhere_is_an_error(macros):
    with pytest.raises(ValueError, match=r"'bias' has no bias.shape\[1\] .*out of range"):
        macros.spell.specialize(RANK="bias.shape[1]")([X], X)
    with pytest.raises(ValueError, match=r"'bias' has no bias.ndim to specialise on: it is None"):
        macros.spell.specialize(RANK="bias.ndim")([X])


@pytest.mark.parametrize(
    ("attrs", "paths", "error", "message"),
    [
        ((), {}, TypeError, "at least one"),
        (("xs",), {}, ValueError, "no attr is named 'xs'"),
        ((3,), {}, TypeError, "expected an attr's name"),
        ((), {"N": 3}, TypeError, "must be a path"),
        ((), {"N\n#error": "l"}, ValueError, "ASCII identifier"),
        ((), {"PD_KERNEL": "l"}, ValueError, "does not start with"),
        ((), {"N": "__import__('os').getpid()"}, ValueError, "must be an attr"),
        ((), {"N": "l + 1"}, ValueError, "must be an attr"),
        ((), {"N": "bias.strides[0]"}, ValueError, "must be an attr"),
        ((), {"N": "y.ndim"}, ValueError, "starts at no parameter"),
        ((), {"N": "xs.shape[0]"}, ValueError, r"like xs\[0\].shape\[0\]"),
        ((), {"N": "bias[0].ndim"}, ValueError, r"like bias.shape\[0\]"),
        ((), {"N": "bias"}, ValueError, "must be like"),
        ((), {"N": "s[0]"}, ValueError, "does not have"),
    ],
)
def test_what_names_no_value_is_refused_at_once(macros, attrs, paths, error, message):
    with pytest.raises(error, match=rf"spell.specialize\(\): .*{message}"):
        macros.spell.specialize(*attrs, **paths)


PIECES = ["xs", "bias", "taps", "s", "[0]", "[-1]", ".shape", ".ndim", ".dtype", *"[].(_ 7٣\n"]


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=5).map("".join))
def test_a_path_is_refused_or_reads_what_python_would(macros, text):
    arguments = {"xs": [X, np.ones((3, 4))], "bias": X, "s": "a", "taps": [5, 6]}
    schema = macros.spell._operator.schema
    try:
        path = parse(schema, text)
    except ValueError:
        return
    assert path.read(arguments[schema.names[path.position]]) == eval(text.strip(), arguments)


def test_check_op_examines_the_variant_and_not_the_generic_op(macros):
    widen, x = macros.widen.specialize(WIDTH="x.shape[1]"), np.ones((2, 3), np.float32)
    check_op(widen, x, reference=lambda x: 3 * x, skip="frameworks")
