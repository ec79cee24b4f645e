from contextlib import nullcontext

import awkward
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import torch

from customop.ops.nesting import flatten
from customop.testing import check_op

pytestmark = pytest.mark.filterwarnings("error:.*proves little")

X, BIAS = np.random.default_rng(3).uniform(0.5, 2, (2, 3, 4)).astype(np.float32)
AWKWARD_POINTS = np.array([0, 1, -1, 2, 1e-4, -0.3, 0.77, 3.1])

BUGS = {
    "factor": r"'gradient' .* cube_grad gives .* for 'X' at \[0, 0\].*\n.*the ratio is 0.990",
    "sign": r"'gradient' .* for 'X' at \[1, 2\].*\n.*a wrong sign",
    "no chain": r"'gradient' .* for 'X' at \[0, 0\]",
    "bias": r"'gradient' .* gives -?0 for 'Bias' at \[0, 0\].*\n.*leaves out",
    "second": r"'second_gradient' .* cube_grad_grad gives .* for 'X' at \[0, 0\].*\n.*ratio is 2",
    "grad shape": r"'error' .* returned float32\[1, 4\] for 'Grad\(Bias\)'",
    "shape": r"'shapes' .* shape function gives \[4, 3\] for output 'Out', and the kernel \[3, 4\]",
    "dtype": r"'shapes' .* dtype function gives int32 for output 'Out', and the kernel float32",
    "gap": r"'unwritten' .* cube never wrote output 'Out' at \[1, 1\]",
    "grad gap": r"'unwritten' .* cube_grad never wrote output 'Grad\(X\)' at \[2, 3\]",
    "accumulate": r"'unwritten' .* what fresh memory holds: output 'Out' at \[0, 1\]",
    "write past": r"'bounds' .* wrote outside output 'Out', at flat index 12 of the shape \[3, 4\]",
    "write before": r"'bounds' .* wrote outside .*, at flat index -1 ",
    "write far": r"'bounds' .* outside tensor number 1 that .*, at flat index 5012",
    "read past": r"'bounds' .* read or wrote outside input 'X', at flat index 12 ",
    "read before": r"'bounds' .* read or wrote outside input 'X', at flat index -2 ",
    "scribble": r"'mutation' .* changed input 'X' at \[1, 2\]\n.*SetInplaceMap",
    "static": r"'determinism' .* output 'Out' at \[0, 2\]",
    "leak": "'leaks' .* leaves 1 more tensors alive",
    "leak input": "'leaks' .* leaves 1 more tensors alive",
    "null": "'crash' .* cube died of SIGSEGV",
    "abort": "'crash' .* cube died of SIGABRT",
    "exit": "'crash' .* cube ended the process with status 0",
    "shape crash": "'crash' .* a shape or dtype function of cube died of SIGABRT",
    "throw": r"'error' .* KernelError: cube\(\): refused",
    "off": r"'reference' .* output 'Out' at \[0, 3\] is",
}


def cube(x, bias, bug=None):
    return x**3 + bias


@pytest.fixture(scope="module")
def planted(library):
    return library("planted.cc")


def check_alone(*args, skip=(), **kwargs):
    check_op(*args, skip=["frameworks", *skip], **kwargs)


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught_and_named(planted, bug):
    x = X.copy()
    skip = ["gradient"] * (bug == "off")
    with pytest.raises(AssertionError, match=r"^cube\(\): the " + BUGS[bug]) as caught:
        check_alone(planted.cube, x, BIAS, bug=bug, reference=cube, skip=skip)
    assert "\nLikely cause: " in str(caught.value)
    np.testing.assert_array_equal(x, X)


def test_a_hang_is_a_failure(planted):
    with pytest.raises(AssertionError, match=r"'hang' check failed: .* had not finished after 2 s"):
        check_alone(planted.cube, X, BIAS, "hang", timeout=2)


def test_a_disagreement_between_frameworks_is_caught(planted):
    planted.set_drift(1)
    try:
        with pytest.raises(
            AssertionError, match=r"'frameworks' .* in eager PyTorch, output 'Out' at \[0, 0\]"
        ):
            check_op(planted.cube, X, BIAS)
    finally:
        planted.set_drift(0)


def test_a_rule_that_fails_only_when_compiled_is_caught(ops):
    def rule(x):
        return x if not torch.compiler.is_compiling() and np.ndim(x.shape) else ((1,), x.dtype)

    with pytest.raises(
        AssertionError, match=r"'frameworks' check failed: in torch\.compile, it raised"
    ):
        check_op(ops.negate.with_shapes(rule), X)


def test_a_wrong_rule_is_caught(ops):
    with pytest.raises(AssertionError, match=r"'shapes' .* returned float32\[3, 4\] for 'Out'"):
        check_alone(ops.negate.with_shapes(lambda x: ((12,), x.dtype)), X)


@pytest.mark.parametrize(
    "convert", [np.asarray, lambda x: torch.tensor(x).requires_grad_(), jnp.asarray]
)
def test_a_sound_op_passes_quietly_with_any_librarys_arrays(ops, convert, capfd):
    assert check_op(ops.affine, convert(X), w=convert(BIAS), reference=lambda x, w: x * w) is None
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "case", [c for c in awkward.CASES if c.op not in ("echo", "product")], ids=lambda c: c.name
)
def test_awkward_but_sound_ops_raise_no_false_alarm(ops, case):
    def reference(*arguments):
        outputs = case.reference(*arguments)
        return outputs[0] if len(outputs) == 1 else outputs

    before = [array.copy() for array in flatten(case.inputs)[0]]
    check_alone(getattr(ops, case.op), *case.inputs, *case.attrs, reference=reference)
    np.testing.assert_equal(flatten(case.inputs)[0], before)


@pytest.mark.parametrize(
    ("name", "dtype", "only"),
    [
        *((name, np.float64, "") for name in ("relu", "abs", "floor", "wave", "offset", "flat")),
        *((name, np.float32, "float32") for name in ("relu", "sqrt", "wave", "offset")),
        *((name, np.float16, "float16") for name in ("relu", "tanh", "offset")),
        ("inverse", np.float16, "float16"),
        ("tanh", ml_dtypes.bfloat16, "bfloat16"),
        ("wave", ml_dtypes.bfloat16, ""),
    ],
)
def test_kinks_and_low_precision_raise_no_false_alarm(planted, name, dtype, only):
    vague = (name, only) == ("offset", "float16")
    with pytest.warns(RuntimeWarning, match="proves little") if vague else nullcontext():
        check_alone(planted.curve, AWKWARD_POINTS.astype(dtype), name, only)


@pytest.mark.parametrize(
    ("dtype", "error"),
    [(np.float64, 1.01), (np.float32, 1.02), (np.float16, 1.3), (ml_dtypes.bfloat16, 2)],
)
def test_a_wrong_gradient_shows_even_in_an_op_of_one_dtype(planted, dtype, error):
    with pytest.raises(AssertionError, match="'gradient' check failed"):
        check_alone(planted.curve, (X - 1).astype(dtype), "tanh", np.dtype(dtype).name, error)


def test_a_large_input_is_sampled_up_to_its_last_element(planted):
    x = np.random.default_rng(0).uniform(1, 2, (300, 400))
    check_alone(planted.cube, x, x, "unknown size")
    with pytest.raises(AssertionError, match=r"at \[299, 399\]"):
        check_alone(planted.cube, x, x, "grad gap", skip=["unwritten"])


def test_a_gradient_below_a_half_types_epsilon_is_still_checked(planted):
    with pytest.raises(AssertionError, match=r"the ratio is 0\.5"):
        check_alone(planted.curve, X.astype(ml_dtypes.bfloat16), "faint", error=2)


@pytest.mark.parametrize(
    ("bug", "found"),
    [("none", None), ("overwrite", r"'gradient' .* \[77\]"), ("fixed mean", "'second_gradient'")],
)
def test_a_gather_from_a_large_table_with_a_constant_output(planted, bug, found):
    table = np.linspace(1, 2, 5000)
    with pytest.raises(AssertionError, match=found) if found else nullcontext():
        check_alone(planted.pick, table, np.array([77, 1234, 77, 4321, 99]), bug)


@pytest.mark.parametrize(
    ("size", "count", "error"), [(2048, 0, 2), (2048, 0, 0), (64, 1, 2)], ids=["sum", "zero", "tie"]
)
def test_a_gradient_that_differences_cannot_resolve_does_not_pass_quietly(
    planted, size, count, error
):
    x = np.linspace(3, 4, size).astype(np.float16)
    with pytest.warns(RuntimeWarning, match=r"top\(\): .*'gradient' .* little for 'X'") as seen:
        check_alone(planted.top, x, count, "float16", error)
    assert [warning.filename for warning in seen] == [__file__]


def test_near_ties_in_a_sort_raise_no_false_alarm_and_hide_no_bug(planted):
    x = np.random.default_rng(1).normal(3, 1, 2048).astype(np.float32)
    check_alone(planted.top, x, x.size, "float32", 1)
    with pytest.raises(AssertionError, match="'gradient' check failed"):
        check_alone(planted.top, x, x.size, "float32", 1.1)


def test_random_bytes_are_not_taken_for_unwritten_ones(planted):
    check_alone(planted.random_bytes, 500_000, skip=["determinism"])


def test_checks_can_be_skipped_by_name(planted):
    with pytest.raises(AssertionError, match="If that is intended, pass skip='determinism'"):
        check_op(planted.noise, X)
    check_op(planted.noise, X, skip="determinism")
    check_alone(planted.cube.mutating("x"), X, BIAS, "scribble", skip=["gradient"])
    with pytest.raises(ValueError, match=r"cannot skip \['crash'\]"):
        check_op(planted.noise, X, skip="crash")


def test_a_declared_write_must_repeat_as_an_output_must(planted):
    with pytest.raises(AssertionError, match=r"'determinism' .* 'X' at \[1, 2\]"):
        check_alone(planted.cube.mutating("x"), X, BIAS, "static scribble", skip=["gradient"])


def test_misuse_is_not_taken_for_a_bug_in_the_op(planted, library):
    with pytest.raises(TypeError, match="missing a required argument: 'bias'"):
        check_op(planted.cube, X)
    with pytest.raises(TypeError, match="reference must return 2 outputs, got one ndarray"):
        check_alone(planted.pick, np.ones(2), np.arange(2), reference=lambda x, rows: x)
    with pytest.raises(TypeError, match="no outputs to compare with the reference"):
        check_op(planted.set_drift, 0, reference=print)
    with pytest.raises(TypeError, match="takes an op"):
        check_op(planted, X)
    with pytest.raises(AssertionError, match=r"'declaration' .* attr 'eps' is declared as float"):
        check_op(library("faulty.cc").narrowed, X, 1.0)
