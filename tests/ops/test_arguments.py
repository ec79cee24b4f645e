import enum
import fractions
import struct

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

X = np.ones(2)


class Level(enum.IntEnum):
    HIGH = 3


class Word(str, enum.Enum):
    A = "a"


def echoed(ops, **attr):
    """What the kernel received for one attr."""
    (name,) = attr
    numbers = ops.echo(X, **attr).tolist()
    if len(name) == 1:
        return numbers["bilfds".index(name)]
    return numbers[6:] if name == "ss" else numbers[5:-1]


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("b", np.True_, 1),
        ("i", -(2**31), -(2**31)),
        ("i", np.uint8(200), 200),
        ("i", Level.HIGH, 3),
        ("i", np.array([[4]]), 4),
        ("l", -(2**63), -(2**63)),
        ("f", 3, 3),
        ("f", np.inf, np.inf),
        ("d", np.float32(0.1), float(np.float32(0.1))),
        ("d", np.float16(0.5), 0.5),
        ("d", ml_dtypes.bfloat16(0.5), 0.5),
        ("d", fractions.Fraction(1, 4), 0.25),
        ("d", np.array(0.1), 0.1),
        ("s", "a\0b", 97 + 98),
        ("s", np.str_("a"), 97),
        ("s", Word.A, 97),
        ("ns", None, []),
        ("ns", 5, [5]),
        ("ns", range(3), [0, 1, 2]),
        ("ns", np.array([1, 2], np.uint8), [1, 2]),
        ("ns", np.array([], int), []),
        ("ns", [np.array(1), np.int64(2)], [1, 2]),
        ("ls", list(range(1000)), list(range(1000))),
        ("bs", np.array([True, False]), [1, 0]),
        ("ds", (1, 0.1), [1, 0.1]),
        ("ss", "ab", [97 + 98]),
        ("ss", np.array(["a", "b"]), [97, 98]),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_attrs_take_any_faithful_spelling(ops, name, value, expected):
    assert echoed(ops, **{name: value}) == expected


@settings(max_examples=200, derandomize=True, deadline=None)
@given(bits=st.binary(min_size=8, max_size=8))
def test_a_double_arrives_bit_for_bit(ops, bits):
    assert ops.echo(X, d=struct.unpack("d", bits)[0])[4].tobytes() == bits


@pytest.mark.parametrize(
    ("name", "value", "error", "message"),
    [
        ("b", 1, TypeError, "must be bool, got int"),
        ("i", 1.5, TypeError, "must be int, got float"),
        ("i", 1.0, TypeError, "must be int, got float"),
        ("i", True, TypeError, "must be int, got bool"),
        ("i", None, TypeError, "must be int, got NoneType"),
        ("i", np.timedelta64(1), TypeError, "must be int, got timedelta64"),
        ("i", 2**31, OverflowError, "is out of range for int: 2147483648"),
        ("i", np.array([1, 2]), TypeError, r"must be int, got an array of shape \(2,\)"),
        ("i", np.ma.array([1], mask=True), TypeError, "is a MaskedArray"),
        ("l", np.uint64(2**63), OverflowError, "is out of range for int64_t"),
        ("f", 1e300, OverflowError, r"is out of range for float: 1e\+300"),
        ("f", 1e-300, OverflowError, "is out of range for float"),
        ("d", 10**5000, OverflowError, "is out of range for double: a huge int"),
        ("d", np.longdouble("1e400"), OverflowError, "is out of range for double"),
        ("d", "1", TypeError, "must be double, got str"),
        ("d", 1j, TypeError, "must be double, got complex"),
        ("s", b"a", TypeError, "must be std::string, got bytes"),
        ("s", "\ud800", ValueError, "must be text that UTF-8 can encode"),
        ("ns", [1, 2.5], TypeError, "must be std::vector<int>, got float at index 1"),
        ("ns", [0, 2**40], OverflowError, "is out of range .* at index 1"),
        ("ns", {1}, TypeError, "must be std::vector<int>, got set"),
        ("ns", b"ab", TypeError, "must be std::vector<int>, got bytes"),
        ("ns", [[1]], TypeError, "must be std::vector<int>, got list at index 0"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_attr_that_does_not_fit_is_refused_by_name(ops, name, value, error, message):
    with pytest.raises(error, match=rf"^echo\(\): argument \d+ '{name}' {message}"):
        ops.echo(X, **{name: value})


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ((X,), {}, "missing a required argument: 'a'"),
        ((X, 1, 2), {}, "too many positional arguments"),
        ((X,), {"A": 1}, "got an unexpected keyword argument 'A'"),
        ((X, 1), {"x": X}, "multiple values for argument 'x'"),
    ],
)
def test_arguments_that_do_not_bind_show_the_signature(ops, args, kwargs, message):
    with pytest.raises(TypeError, match=rf"^scale\(\): {message}; .* scale\(x, a: float\)"):
        ops.scale(*args, **kwargs)


class Metres(np.ndarray):
    def __array_ufunc__(self, *args, **kwargs):
        raise NotImplementedError


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (None, "must be an array, got NoneType"),
        ([1.0], "must be an array, got list"),
        (1.0, "must be an array, got float"),
        (scipy.sparse.eye_array(2), "must be an array, got dia_array"),
        (np.ma.array([1.0], mask=[True]), "is a MaskedArray, and the kernel would ignore its mask"),
        (X.view(Metres), "is a Metres, and the kernel would ignore its meaning"),
        (np.array([None]), "must hold only str, but element 0 is NoneType"),
        (np.zeros(1, "M8[s]"), "has the unsupported dtype datetime64"),
        (np.zeros(1, np.longdouble), "has the unsupported dtype float128"),
        (np.zeros(1, ml_dtypes.float8_e4m3fnuz), "has the unsupported dtype float8_e4m3fnuz"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_is_not_a_usable_array_is_refused_by_name(ops, value, message):
    with pytest.raises(TypeError, match=rf"^identity\(\): argument 1 'x' {message}"):
        ops.identity(value)
    with pytest.raises(TypeError, match=rf"^sum_squares\(\): argument 1 'xs'\[1\] {message}"):
        ops.sum_squares([X, value])


def test_a_list_input_takes_any_iterable_but_not_one_array(ops):
    assert ops.sum_squares(X for _ in range(2)).tolist() == [3, 3]
    assert ops.sum_squares([X] * 100).tolist() == [5050, 5050]
    with pytest.raises(TypeError, match="'xs' must be a list of arrays, got ndarray"):
        ops.sum_squares(np.ones((2, 2)))
