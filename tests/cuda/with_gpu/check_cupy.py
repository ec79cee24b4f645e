import gc

import awkward
import cupy
import pytest

import customop.frameworks.cupy  # noqa: F401 - so that collecting alone tries it on the real CuPy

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
