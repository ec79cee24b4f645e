import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from memory import resident_growth

import customop
from customop import StringTensor, cli, to_tensor
from customop.testing import check_op

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples/tokenizer/run.py"))
WORDS = ["", "naïve", "a word that is too long to be kept inline"]


@pytest.fixture(scope="module")
def strings(library):
    return library("strings.cc")


@pytest.fixture(scope="module")
def tokenizer():
    return EXAMPLE["load"]()


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.lists(st.text(), max_size=4))
def test_any_text_goes_through_a_kernel_and_back(tokenizer, texts):
    assert StringTensor(texts).tolist() == texts
    for given_as in (StringTensor(texts), np.array(texts, "T"), np.array(texts, object)):
        tokens, counts = tokenizer.tokenize(given_as)
        assert (tokens.tolist(), counts.tolist()) == EXAMPLE["in_python"](texts)


@pytest.mark.parametrize(
    "array",
    [
        np.array(WORDS),
        np.array(WORDS, ">U50"),
        np.array(WORDS[::-1], "T")[::-1],
        np.char.encode(WORDS),
    ],
    ids=lambda array: str(array.dtype),
)
def test_numpys_strings_are_inputs_and_get_numpys_strings_back(ops, array):
    result = ops.identity(array)
    assert (result.dtype, result.tolist()) == (np.dtypes.StringDType(), WORDS)
    assert StringTensor(array).tolist() == WORDS


def test_what_is_not_utf8_text_is_refused_in_both_directions(strings):
    with pytest.raises(TypeError, match="element 1 is int"):
        StringTensor(["a", 1])
    for wrong in (np.array([b"\xff"]), np.array(["\ud800"])):
        with pytest.raises(ValueError, match="'x' must hold valid UTF-8 text"):
            strings.first_byte(wrong)
    for words in (StringTensor(["a", "é"]), np.array(["a", "é"])):
        with pytest.raises(customop.KernelError, match=r"element 1 .* not valid UTF-8"):
            strings.first_byte(words)


def test_a_string_tensor_is_written_in_place(strings):
    words = StringTensor([WORDS])
    assert strings.append_(words, "…") is words
    assert words.tolist() == [[f"{word}…" for word in WORDS]]
    with pytest.raises(TypeError, match="pass a StringTensor"):
        strings.append_(np.array(WORDS), "…")


@pytest.mark.parametrize("make", [StringTensor, np.array])
def test_a_gradient_passes_beside_text(strings, make):
    weight = to_tensor([1, 1], "float64", stop_gradient=False)
    strings.by_length(make(["é", "abc"]), weight).backward()
    assert weight.grad.tolist() == [2, 3]


def test_text_leaks_nothing(tokenizer):
    texts = np.array(["long" * 30 + " short"] * 4)
    assert resident_growth(lambda: tokenizer.tokenize(texts), 5_000) < 300_000


def test_check_op_passes_sound_string_ops(strings, tokenizer):
    check_op(
        tokenizer.tokenize,
        StringTensor(WORDS),
        reference=lambda x: EXAMPLE["in_python"](x.tolist()),
    )
    check_op(strings.append_, StringTensor(WORDS), "!")
    check_op(strings.by_length, np.array(WORDS), np.ones(3))


def test_check_op_finds_the_bugs_of_string_ops(strings):
    with pytest.raises(AssertionError, match=r"scribble changed input 'X' at \[0\]"):
        check_op(strings.scribble, np.array(["a"]))
    with pytest.raises(AssertionError, match=r"'reference' .* at \[0\] is a, against ab"):
        check_op(strings.first_byte, np.array([b"ab"]), reference=lambda x: x)


def test_the_command_line_takes_text_samples(tokenizer, capsys):
    call = "encode(pstring[2, 3], pstring(['a', '']))"
    assert cli.main(["check", tokenizer.__file__, "--call", call]) == 0
    assert capsys.readouterr().out == f"ok: {call}\n"
