import ml_dtypes
import numpy as np
import pytest

import customop

SMALL_FLOATS = [np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]
DTYPES = [np.dtype(kind) for kind in [*"?bBhHiIlLfdFD", *SMALL_FLOATS]]


@pytest.fixture(scope="module")
def api(library):
    return library("tensors.cc")


def cast(api, values, dtype):
    return api.cast_like(values, np.empty(0, dtype))


def every_value(dtype):
    size = np.dtype(dtype).itemsize
    return np.arange(256**size, dtype=f"u{size}").view(dtype)


def test_tensor_place_optional_and_number_types_behave_as_documented(api):
    assert api.check_api(np.arange(6, dtype=np.float32).reshape(2, 3)) is None


def test_the_api_holds_under_clang_without_warnings(library, monkeypatch):
    monkeypatch.setenv("CXX", "clang++")
    api = library("tensors.cc", ["-O0", "-Wall", "-Wextra", "-Werror", "-std=c++20"])
    assert api.check_api(np.arange(6, dtype=np.float32).reshape(2, 3)) is None


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_cast_converts_between_all_dtypes(api, source):
    values = np.array([0, 1, 2, 3, 96]).astype(source)
    for target in DTYPES:
        result = cast(api, values, target)
        assert result.dtype == target
        np.testing.assert_array_equal(result, values.real.astype(np.float32).astype(target))


@pytest.mark.parametrize("dtype", SMALL_FLOATS)
def test_every_small_float_widens_exactly(api, dtype):
    values = every_value(dtype)
    wide = cast(api, values, np.float32)
    np.testing.assert_array_equal(wide, values.astype(np.float32))
    np.testing.assert_array_equal(np.signbit(wide), np.signbit(values.astype(np.float32)))


@pytest.mark.parametrize("dtype", SMALL_FLOATS)
@pytest.mark.parametrize("wide", [np.float32, np.float64])
def test_narrowing_rounds_to_nearest_even_around_every_tie(api, dtype, wide):
    steps = every_value(dtype)
    steps = steps[: np.flatnonzero(~np.isfinite(steps.astype(np.float32)))[0]]
    lower, upper = steps[:-1], steps[1:]
    ties = ((lower.astype(np.float64) + upper.astype(np.float64)) / 2).astype(wide)
    even = np.where(np.arange(len(ties)) % 2, upper, lower)
    for values, expected in [
        (np.nextafter(ties, wide(0)), lower),
        (ties, even),
        (np.nextafter(ties, wide("inf")), upper),
    ]:
        assert cast(api, values, dtype).tobytes() == expected.tobytes()
        assert cast(api, -values, dtype).tobytes() == (-expected).tobytes()


@pytest.mark.parametrize(
    ("dtype", "too_large", "infinite"),
    [
        (np.float16, np.inf, np.inf),
        (ml_dtypes.bfloat16, np.inf, np.inf),
        (ml_dtypes.float8_e4m3fn, 448, 448),
        (ml_dtypes.float8_e5m2, 57344, np.inf),
    ],
)
def test_overflow_gives_infinity_but_float8_saturates(api, dtype, too_large, infinite):
    result = cast(api, np.array([1e300, -1e300, np.inf, np.nan]), dtype).astype(np.float64)
    np.testing.assert_array_equal(result, [too_large, -too_large, infinite, np.nan])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_each_dispatch_macro_covers_its_dtypes(api, dtype):
    floats, complexes = {"float32", "float64"}, {"complex64", "complex128"}
    integers = {"uint8", "int8", "int16", "int32", "int64"}
    covered = [
        floats,
        floats | {"float16", "bfloat16"},
        integers,
        complexes,
        floats | integers,
        floats | complexes,
        floats | integers | complexes,
        floats | complexes | {"bool"},
        floats | complexes | {"float8_e5m2", "uint64"},
    ]
    expected = [dtype.itemsize * (dtype.name in names) for names in covered]
    assert api.dispatched(np.zeros(1, dtype)).tolist() == expected


def test_names_are_pasted_trimmed_and_made_valid(api):
    ramp = api.static_op_ramp
    assert ramp(3).tolist() == [2, 2.5, 3]
    assert ramp(count=2, lambda_=4, my_name="").tolist() == [0, 4]


def test_parameters_interleave_and_outputs_may_be_parameters(api):
    xs = [np.arange(2.0), np.arange(3)]
    copies, summary = api.spread(xs, a=1, b=2)
    assert [copy.tolist() for copy in copies] == [[0, 1], [0, 1, 2]]
    assert summary.tolist() == [1, 2, -1]
    assert api.spread([], tuple(xs), 3, 4)[1].tolist() == [3, 4, 2]
    assert api.spread([], [], 3, 4)[0] == []


def test_an_op_may_have_37_inputs_18_attrs_and_18_outputs():
    def listed(pattern, count):
        return ", ".join(pattern.format(i=i) for i in range(count))

    output = "customop::full({{1}}, *x{i}.data<int>() * *x36.data<int>() + a{i})"
    source = f"""
        using customop::Tensor;
        std::vector<Tensor> Wide({listed("const Tensor& x{i}", 37)}, {listed("int a{i}", 18)}) {{
          return {{{listed(output, 18)}}};
        }}
        PD_BUILD_OP(wide).Inputs({{{listed('"X{i}"', 37)}}}).Outputs({{{listed('"Y{i}"', 18)}}})
            .Attrs({{{listed('"a{i}: int"', 18)}}}).SetKernelFn(PD_KERNEL(Wide));
    """
    wide = customop.load_inline("wide", source, extra_cxx_cflags=["-O0"]).wide
    inputs = [np.array([i], np.int32) for i in range(37)]
    outputs = wide(*inputs, **{f"a{i}": 1000 * i for i in reversed(range(18))})
    assert [output.item() for output in outputs] == [1036 * i for i in range(18)]
