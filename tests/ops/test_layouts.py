"""Any layout gives the answer that a dense copy gives, and no write is lost."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st


@st.composite
def views(draw):
    """A buffer, and a function that makes an awkward float64 view of any copy of it."""
    shape = draw(st.lists(st.integers(0, 4), max_size=4))
    steps = tuple(slice(None, None, draw(st.sampled_from([1, 2, -1, -3]))) for _ in shape)
    order = draw(st.permutations(range(len(shape))))
    dtype, offset = draw(st.sampled_from("<>")) + "f8", draw(st.sampled_from([0, 1]))
    values = np.arange(1.0, 1 + np.prod(shape)).astype(dtype)
    buffer = bytearray(offset) + values.tobytes()
    return buffer, lambda b: np.ndarray(shape, dtype, b, offset)[(*steps, ...)].transpose(order)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(view=views())
def test_reading_and_writing_any_view_acts_as_numpy_does(ops, view):
    buffer, make = view
    expected = bytearray(buffer)
    x = make(buffer)
    out = ops.scale(x, 3)
    assert out.shape == x.shape
    np.testing.assert_array_equal(out, 3 * x)

    assert ops.multiply_(x, np.broadcast_to(2.0, x.shape)) is x
    make(expected)[...] *= 2
    assert buffer == expected


def test_numpy_scalars_and_plain_subclasses_are_arrays(ops, tmp_path):
    assert ops.scale(np.float32(2), 2).shape == ()
    mapped = np.memmap(tmp_path / "numbers", np.float64, "w+", shape=3)
    mapped[:] = 2
    assert ops.multiply_(mapped, mapped) is mapped
    assert type(ops.identity(mapped)) is np.ndarray
    assert mapped.tolist() == [4, 4, 4]


@pytest.mark.parametrize("read", [slice(0, 4), slice(2, 6), slice(4, 0, -1)], ids=str)
def test_an_input_that_overlaps_a_written_one_is_read_as_it_was(ops, read):
    x = np.arange(1.0, 7)
    expected = x[1:5] * x[read]
    np.testing.assert_array_equal(ops.multiply_(x[1:5], x[read]), expected)


def test_interleaved_views_may_both_be_written(ops):
    x = np.zeros(4)
    ops.add_to_each_([x[::2], x[1::2]], np.array([1.0, 2.0]))
    assert x.tolist() == [1, 1, 2, 2]


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        (lambda x: [np.broadcast_to(x[:2], 2)], "read-only"),
        (lambda x: [x[0]], "read-only"),
        (lambda x: [np.lib.stride_tricks.as_strided(x, (2,), (0,))], "its elements share memory"),
        (lambda x: [x[:2], x[1:3]], "share memory, and the op writes to both"),
        (lambda x: [x[:2], x[::2]], "share memory, and the op writes to both"),
    ],
)
def test_a_write_that_would_be_lost_is_refused_before_any_is_made(ops, targets, message):
    x, bystander = np.zeros(4), np.zeros(2)
    with pytest.raises(ValueError, match=rf"^add_to_each_\(\): .*'xs'.*{message}"):
        ops.add_to_each_([bystander, *targets(x)], np.ones(2))
    assert not x.any()
    assert not bystander.any()


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(st.integers(8, 24), st.sampled_from([1, 1, 1, 2, -1, -4])), min_size=2, max_size=6
    )
)
def test_many_views_of_one_array_are_written_unless_two_written_ones_meet(ops, layouts):
    x = np.arange(32.0)
    *written, read = (start + step * np.arange(3) for start, step in layouts)
    *targets, y = (x[start::step][:3] for start, step in layouts)
    expected = x.copy()
    if len(np.unique(written)) == 3 * len(written):
        expected[np.array(written)] += x[read]
        ops.add_to_each_(targets, y)
    else:
        with pytest.raises(ValueError, match="share memory, and the op writes to both"):
            ops.add_to_each_(targets, y)
    np.testing.assert_array_equal(x, expected)


def test_mutating_declares_a_write(ops):
    x = np.ones(4)
    ops.poke(x)
    assert ops.poke.mutating("x")(x[::2]) is None
    assert x.tolist() == [4, 2, 4, 2]
    with pytest.raises(ValueError, match="read-only"):
        ops.poke.mutating("X")(np.broadcast_to(x, 4))
    with pytest.raises(ValueError, match="no input is named 'y'"):
        ops.poke.mutating("y")
