import gc

import awkward
import cupy
import math_cases
import pytest

import customop
import customop.frameworks.cupy

SPIN = """extern "C" __global__ void spin(long long cycles) {
  for (long long start = clock64(); clock64() - start < cycles;) {}
}"""


class Cupy(awkward.Mode):
    def array(self, values):
        return cupy.asarray(values)

    def numpy(self, array):
        assert type(array) is cupy.ndarray
        return array.get()


class TestAwkwardOps(awkward.Values):
    @pytest.fixture
    def mode(self):
        return Cupy()


def test_a_side_stream_is_used_and_not_waited_for(ops):
    spin = cupy.RawKernel(SPIN, "spin")
    with cupy.cuda.Stream(non_blocking=True) as side:
        x = cupy.zeros(2000)
        # The first round loads the kernels and fills the pool, which may wait for the device.
        for cycles in (0, 2_000_000_000):
            result = None
            side.synchronize()
            spin((1,), (1,), (cupy.int64(cycles),))
            x += 1
            result = ops.cube(x[::2])
        assert ops.surroundings(x)[0] == side.ptr
        assert not side.done
        assert set(result.get()) == {8}


def test_outputs_come_from_cupys_pool(ops):
    x, pool = cupy.ones(1 << 20), cupy.get_default_memory_pool()
    gc.collect()
    before = pool.used_bytes()
    outputs = ops.butterfly(x, x)
    assert pool.used_bytes() - before == sum(output.nbytes for output in outputs)


def test_a_write_to_a_view_reaches_its_array(ops):
    x = cupy.arange(6.0)
    ops.multiply_(x[::2], x[::-2])
    assert x.tolist() == [0, 1, 6, 3, 4, 5]


@pytest.fixture(scope="module")
def evaluate(shared_cache):
    return customop.load_inline("cases", math_cases.SOURCE, "// Makes it a CUDA library.").evaluate


# CuPy compiles each kernel on first use, so these are a few of each kind.
@pytest.mark.parametrize(
    "text",
    [
        "sigmoid(a)",
        "7 / a",
        "argmax(a, 1)",
        "cumsum(a,1,false,false,true)",
        "std::get<1>(argsort(a, 0, true))",
        "matmul(a, b)",
        "gather(a, b,1)",
        "masked_select(a, b)",
        'put_along_axis(a, b, c, 1, "add")',
        "concat({a, b})",
        "auto v = transpose(a,{2,1,0}); add_(v, v); return a;",
    ],
)
def test_array_math_on_a_side_stream_gives_the_cpus_answers(evaluate, text):
    number = math_cases.NUMBERS[text]
    inputs = next(math_cases.trials(text, "float32"))
    with cupy.cuda.Stream(non_blocking=True):
        got = evaluate([cupy.asarray(x) for x in inputs], number).get()
    assert not math_cases.difference(got, evaluate(inputs, number))
