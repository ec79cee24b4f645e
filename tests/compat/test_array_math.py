"""Every array function in every dtype, against the same source built with Paddle."""

import re
from pathlib import Path

import math_cases
import ml_dtypes
import numpy as np
import paddle
import paddle_oracle
import pytest

import customop
from customop import array_math

# Where the two differ: the case, its first input, and why. docs/porting.md lists these too.
DIFFERENCES = [
    (r"\bsqrt_?\(a\)", r"float32\[11\]", "Paddle's square root of infinity is NaN"),
    (r"\b(exp|sigmoid|silu)_?\(", "complex128", "Paddle computes these in single precision"),
    (r"atan2", "int", "Paddle computes these in single precision"),
    (r"split\(.*,-1\)", "", "Paddle splits a negative axis wrongly"),
    (r"sum\(a,.*(FLOAT64|INT32)", r".*\[2, 0, 3\]", "Paddle ignores the dtype of an empty sum"),
    (r"sum\(a,.*INT32", "b?float16", "Paddle converts these after the sum, and all others before"),
    (r"cumsum\(a,-1,false,true,true", r".*\[\]", "Paddle's exclusive sum includes a lone element"),
    (r"argm..\(a, -1, true", r".*\[\]", "Paddle keeps an axis that was never there"),
    (r"transpose_?\(a, \{0,1\}", "", "Paddle takes an order that lacks an axis"),
    (r"; abs_", "complex", "an in-place function keeps its tensor's dtype"),
    (r"; \w+_\(a\)", "int", "an in-place function keeps its tensor's dtype"),
    (r"cumsum_\(a, 0, true", "", "an in-place function keeps its tensor's shape"),
    (r"remainder", "complex", "NumPy has none"),
    (r"^-|- a|subtract|a - ", "bool", "NumPy has none"),
]
INTERNAL = {"read_again", "require_unchanged", "write_back"}
# Paddle refuses these, and we have an answer.
MORE_LENIENT = r"^(nonzero|atan2|argm..\(a, 1\)|split_with_num\(a,2,-1\))"


@pytest.fixture(scope="module")
def ours():
    return customop.load_inline("cases", math_cases.SOURCE, extra_cxx_cflags=["-O0"]).evaluate


@pytest.fixture(scope="module")
def theirs(oracle_cache):
    call = paddle_oracle.load(math_cases.SOURCE, oracle_cache)

    def evaluate(inputs, number):
        # Paddle spells bfloat16 as NumPy's uint16.
        plain = [x.view("uint16") if x.dtype == ml_dtypes.bfloat16 else x for x in inputs]
        result = call("evaluate", [paddle.to_tensor(x.copy()) for x in plain], number)[0].numpy()
        return result.view(ml_dtypes.bfloat16) if result.dtype == "uint16" else result

    return evaluate


def disagreement(text, got, expected):
    if not isinstance(expected, Exception):
        return repr(got) if isinstance(got, Exception) else math_cases.difference(got, expected)
    lacks_the_dtype = re.search(r"\((NotFound|Unimplemented)\)|kernel type is b,", str(expected))
    if isinstance(got, Exception) or lacks_the_dtype or re.search(MORE_LENIENT, text):
        return None
    return f"Paddle refuses: {str(expected)[:150]!r}"


def test_each_case_gives_paddles_dtype_shape_and_values_or_fails_as_it_does(ours, theirs):
    problems, met, compared = [], set(), 0
    for text, number in math_cases.NUMBERS.items():
        for inputs in math_cases.trials(text):
            first = f"{inputs[0].dtype}{list(inputs[0].shape)}"
            if "matmul" in text and first.startswith("int") and max(x.ndim for x in inputs) > 2:
                continue  # Paddle writes outside its buffers.
            got, expected = (math_cases.outcome(op, inputs, number) for op in (ours, theirs))
            compared += not isinstance(expected, Exception)
            if problem := disagreement(text, got, expected):
                known = {d for d in DIFFERENCES if re.search(d[0], text) and re.match(d[1], first)}
                met |= known
                problems += [] if known else [f"{text} on {first}: {problem}"]
    assert not problems, "\n".join(problems[:30])
    assert compared > 5000
    # The first depends on which vector instructions Paddle uses.
    assert met >= set(DIFFERENCES[1:])


def test_integer_matrices_multiply_in_batches(ours):
    x, y = np.arange(30).reshape(5, 1, 2, 3), np.arange(24).reshape(4, 3, 2)
    product = ours([x, y], math_cases.NUMBERS["matmul(a, b)"])
    np.testing.assert_array_equal(product, np.einsum("azij,bjk->abik", x, y))


def test_each_function_is_tested_and_documented():
    root = Path(customop.__file__).parents[1]
    tested = math_cases.SOURCE + (root / "tests/compat/sources/kernel_math.cc").read_text()
    page = (root / "docs/porting.md").read_text()
    names = {name.rstrip("_") for name in array_math.FUNCTIONS} - INTERNAL
    assert not [name for name in names if not re.search(rf"\b{name}_?\(", tested)]
    assert not [name for name in names if not re.search(rf"`{name}[`(]", page)]
