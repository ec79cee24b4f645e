import sys

import numpy as np
import pytest
from memory import resident_growth

from customop import KernelError

AT_LINE = r" \[.*faulty\.cc:\d+\]"
FAULTS = {
    "bare check": (KernelError, 'check failed: how != "bare check"' + AT_LINE),
    "check": (KernelError, r"got \[2, 3\] float64 on Place\(cpu\), 1.5 1/2 true" + AT_LINE),
    "enforce": (ValueError, r"a 00042 0.12 ff% 6 \(expected how != "),
    "compare": (KernelError, r"\(expected x.shape\(\)\[0\] == 99, got 2 and 99\)" + AT_LINE),
    "throw": (KernelError, "plain 7" + AT_LINE),
    "bytes": (KernelError, r"caf\\xe9"),
    "type": (TypeError, "of kind" + AT_LINE),
    "index": (IndexError, "of kind"),
    "unimplemented": (NotImplementedError, "of kind"),
    "memory": (MemoryError, "of kind"),
    "fatal": (KernelError, "of kind"),
    "std": (KernelError, "from the standard library"),
    "int": (KernelError, "a C\\+\\+ exception that is not a std::exception"),
    "bad_alloc": (MemoryError, "out of memory"),
    "dispatch": (KernelError, '"integers_only" is not implemented for float64' + AT_LINE),
    "data": (ValueError, "the kernel asked for float32 data, but the tensor is float64"),
    "mutable_data": (ValueError, "the kernel asked for float32 data .* the input is float64"),
    "undefined data": (ValueError, "a tensor was used while undefined$"),
    "axis": (IndexError, r"axis 5 is outside the shape \[2, 3\]"),
    "slice": (IndexError, r"slice\(1, 100\) is outside"),
    "reshape": (ValueError, r"cannot reshape \[2, 3\] to \[7, -1\]"),
    "none": (ValueError, "an optional argument was read, but it is None"),
    "negative": (ValueError, r"the shape \[2, -3\] has a negative size"),
    "overflow": (ValueError, "the shape .* overflows"),
    "huge": (MemoryError, r"cannot allocate \d+ bytes"),
    "rank": (ValueError, "a shape has 65 axes; the limit is 64"),
    "missing": (KernelError, ".*GpuOnly"),
    "too few": (
        KernelError,
        "the kernel returned 0 tensors, but the op declares 1 outputs: {Out}; .* SetInplaceMap",
    ),
    "too many": (KernelError, "the kernel returned 2 tensors"),
    "undefined": (KernelError, "the kernel never allocated output 'Out'"),
    "unallocated": (KernelError, "the kernel never allocated output 'Out'"),
}


@pytest.fixture(scope="module")
def faulty(library):
    return library("faulty.cc")


@pytest.mark.parametrize("how", FAULTS)
def test_a_fault_is_an_exception_that_names_it_and_leaks_nothing(faulty, how):
    kind, message = FAULTS[how]
    x = np.ones((2, 3))
    references = sys.getrefcount(x)

    def call():
        with pytest.raises(kind, match=r"^misbehave\(\): " + message) as caught:
            faulty.misbehave(x, how)
        assert caught.type is kind
        del caught

    assert resident_growth(call, times=40) < 10 << 20
    assert sys.getrefcount(x) == references
    np.testing.assert_array_equal(faulty.misbehave(x, "not at all"), x)


def test_kernel_error_is_caught_as_either_of_its_bases():
    assert issubclass(KernelError, RuntimeError)
    assert issubclass(KernelError, OSError)


@pytest.mark.parametrize(
    ("how", "new_a", "new_b"), [("assign", 5, 2), ("return", 5, 2), ("swap", 2, 1)]
)
@pytest.mark.parametrize("step", [1, 2])
def test_an_in_place_result_in_other_memory_still_reaches_the_caller(
    faulty, how, new_a, new_b, step
):
    a, b = np.full(4, 1.0)[::step], np.full(4, 2.0)[::step]
    same_a, same_b, old_a = faulty.rebind(a, b, how)
    assert same_a is a
    assert same_b is b
    assert (set(a), set(b), set(old_a)) == ({new_a}, {new_b}, {1})


@pytest.mark.parametrize("how", ["resize", "retype"])
def test_an_in_place_result_that_cannot_be_written_back_is_an_error(faulty, how):
    a = np.ones(4)
    with pytest.raises(KernelError, match=r"turned in-place 'a' from float64\[4\] into"):
        faulty.rebind(a, np.ones(4), how)
    assert set(a) == {1}
