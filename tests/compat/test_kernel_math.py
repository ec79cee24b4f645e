"""Array math under each caller, on threads, at exit, and when it is misused."""

import os
import shutil
import signal
import subprocess
import sys
import textwrap
import warnings
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
import paddle
import pytest
import torch
from memory import resident_growth

import customop

SOURCE = Path(__file__).parent / "sources/kernel_math.cc"
X = np.arange(6, dtype="float32").reshape(2, 3) / 4
TOTAL = np.cumsum(np.exp(X) * 2, -1)


@pytest.fixture(scope="module")
def ops(library):
    return library(SOURCE, ["-O0"])


def start(ops, script):
    head = f"import numpy as np, customop\nops = customop.load_library({ops.__file__!r})\n"
    command = [sys.executable, "-c", head + textwrap.dedent(script)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def output_of(process):
    try:
        output = process.communicate(timeout=200)[0]
    finally:
        process.kill()
    assert process.returncode == 0, output
    return output


def test_it_runs_on_xlas_threads_while_python_waits_or_works(ops):
    # Large enough that XLA runs it in the background.
    square = np.tile(X, (150, 100))
    jitted = jax.jit(lambda x: ops.running_total(x @ x * 0 + x) + ops.running_total(x))
    with ThreadPoolExecutor(3) as pool:
        pending = list(pool.map(jitted, [square] * 6))
    for result in pending:
        np.testing.assert_allclose(result, 2 * np.cumsum(np.exp(square) * 2, -1), rtol=1e-6)


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_it_runs_in_a_compiled_graph(ops, backend):
    compiled = torch.compile(lambda x: ops.running_total(x) + 1, backend=backend, fullgraph=True)
    np.testing.assert_array_equal(compiled(torch.from_numpy(X)), TOTAL + 1)


def test_dynamo_does_not_trace_it_at_a_graph_break(ops):
    graphs = []
    compiled = torch.compile(
        lambda x: ops.running_total(x), backend=lambda graph, _: graphs.append(graph) or graph
    )
    np.testing.assert_array_equal(compiled(X), TOTAL)
    assert not [graph.code for graph in graphs if "exp" in graph.code or "cumsum" in graph.code]


def test_paddles_translator_does_not_trace_it_either(ops):
    def function(x):
        return paddle.to_tensor(ops.running_total(X)) + ops.running_total(x)

    total = paddle.jit.to_static(function, full_graph=False, backend=None)(paddle.to_tensor(X))
    np.testing.assert_array_equal(total.numpy(), 2 * TOTAL)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:setup.py install is deprecated")
def test_it_runs_from_a_wheel(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(SOURCE, "math.cc")
    Path("setup.py").touch()
    extension = customop.CppExtension(["math.cc"], extra_compile_args=["-O0"])
    arguments = {"script_name": "setup.py", "script_args": ["-q", "bdist_wheel"]}
    customop.setup(name="shipped_math", ext_modules=extension, **arguments)
    zipfile.ZipFile(*Path("dist").glob("*.whl")).extractall("site")
    script = "import numpy, shipped_math; print(shipped_math.running_total(numpy.zeros(3)))"
    monkeypatch.setenv("CUSTOMOP_NO_BUILD", "1")
    output = subprocess.check_output([sys.executable, "-c", script], cwd="site", text=True)
    assert output == "[2. 4. 6.]\n"


def test_it_runs_on_threads_that_a_kernel_starts(ops):
    x = np.arange(12.0).reshape(4, 3)
    with ThreadPoolExecutor(3) as pool:
        for y in pool.map(ops.rows_on_threads, [x] * 6):
            np.testing.assert_array_equal(y, x + 100)


def test_the_callers_numpy_settings_neither_apply_nor_change(ops):
    with np.errstate(all="raise"), warnings.catch_warnings():
        warnings.simplefilter("error")
        assert ops.running_total(np.float32([1000])).tolist() == [np.inf]
        assert set(np.geterr().values()) == {"raise"}
    assert np._core.multiarray.get_handler_name(np.ones(3)) == "default_allocator"


def test_a_view_that_is_returned_is_dense_and_its_own(ops):
    for result, expected in [(ops.transposed(X), X.T), (ops.first_row(X), X[0])]:
        np.testing.assert_array_equal(result, expected)
        assert result.flags.c_contiguous
        assert not np.shares_memory(result, X)


def test_a_view_that_is_returned_shows_later_writes_to_its_base(ops):
    np.testing.assert_array_equal(ops.transposed_then_doubled(X), 2 * X.T)


def test_a_write_to_a_column_reaches_the_callers_array(ops):
    x = np.ones((2, 3), "complex128")
    ops.zero_column(x)
    assert x.tolist() == [[1, 0, 1]] * 2


def test_a_view_kept_between_calls_no_longer_reaches_the_input(ops):
    x = X.copy()
    ops.kept_transpose(x)
    np.testing.assert_array_equal(ops.kept_transpose(X), 2 * X.T)
    np.testing.assert_array_equal(x, X)


def test_integers_compare_with_a_scalar_exactly(ops):
    expected = [[1, 1, 0], [0, 1, 0], [1, 1, 1], [1, 0, 1]]
    assert ops.scalar_tests(np.uint8([1, 2, 3])).tolist() == expected


def test_argmax_takes_the_numbers_that_older_sources_give_for_its_dtype(ops):
    assert [ops.largest(X, code).dtype for code in (2, 3, -1)] == ["int32", "int64", "int64"]
    assert ops.largest(X, 3).tolist() == [[2], [2]]
    with pytest.raises(ValueError, match=r"must be 2 \(int32\) or 3"):
        ops.largest(X, 5)


def test_narrow_floats_accumulate_in_float32(ops):
    assert ops.running_total(torch.zeros(1024, dtype=torch.bfloat16))[-1] == 2048


MISUSES = {
    "shapes": (ValueError, r"add: .*\(2,3\) \(7,\)"),
    "dtypes": (ValueError, "add: .*one dtype, got float32 and int8"),
    "index": (IndexError, "gather: index 9 .* size 2"),
    "bits": (TypeError, "bitwise_not: "),
    "undefined": (ValueError, "add: a tensor was used while undefined"),
    "memory": (MemoryError, "expand: Unable to allocate"),
    "growth": (ValueError, r"add_: .*\(2,3\).*\(5,2,3\)"),
    "scalar": (ValueError, r"a Scalar needs a tensor of one element, got shape \[2, 3\]"),
    "null": (ValueError, "from_blob was given a null pointer"),
    "strides": (NotImplementedError, r"from_blob: .* \[2, 1\], got \[1, 2\]"),
    "newer": (NotImplementedError, "newer: .*upgrade"),
    "stale": (ValueError, "exp_: cannot write through this slice or transpose"),
}


@pytest.mark.parametrize("how", MISUSES)
def test_an_error_keeps_its_kind_and_names_the_op_and_the_function(ops, how):
    kind, message = MISUSES[how]
    with pytest.raises(kind, match=rf"^misuse\(\): {message}"):
        ops.misuse(X, how)
    np.testing.assert_array_equal(ops.running_total(X), TOTAL)


def test_nothing_leaks_whether_it_succeeds_or_fails(ops):
    medium = np.ones((40, 40), "float32")

    def calls():
        for op in (ops.running_total, ops.transposed, ops.first_row, ops.zero_column):
            op(medium)
        for how in ("dtypes", "stale"):
            with pytest.raises(ValueError, match="misuse"):
                ops.misuse(medium, how)

    assert resident_growth(calls, 2000) < 1 << 20
    blocks = sys.getallocatedblocks()
    resident_growth(calls, 1000)
    assert sys.getallocatedblocks() - blocks < 500


def test_random_tensors_follow_their_seed_and_their_distribution(ops):
    uniform, gaussian, integers, order = ops.draw(20_000, 0)
    assert [x.dtype for x in (uniform, gaussian, integers)] == ["float16", "float64", "int32"]
    assert (uniform.min(), uniform.max()) == (1, np.nextafter(np.float16(2), 0))
    assert (gaussian.mean(), gaussian.std()) == pytest.approx((5, 2), abs=0.2)
    assert set(integers) == {-1, 0, 1, 2}
    assert sorted(order) == list(range(20_000)) != list(order)

    assert ops.draw(9, 0)[0].tolist() != ops.draw(9, 0)[0].tolist()
    assert ops.draw(9, 3)[0].tolist() == ops.draw(9, 3)[0].tolist() != ops.draw(9, 4)[0].tolist()
    draws = []
    for _ in range(2):
        np.random.seed(1)
        draws.append([x.tolist() for x in ops.draw(9, 0)])
    assert draws[0] == draws[1]


def test_an_output_on_the_kernels_own_memory_is_copied_and_the_deleter_runs_once(ops):
    first, second = ops.own_buffer(), ops.own_buffer()
    assert (second[0] - first[0], second[1] - first[1]) == (1, 1)


def test_it_is_imported_on_first_use_and_survives_forks_and_the_end_of_the_process(ops):
    script = """
        import atexit, os, sys, threading, time, warnings
        warnings.simplefilter("ignore")
        assert "customop.array_math" not in sys.modules
        kept = ops.running_total(np.ones(100_000))
        def work():
            try:
                ops.forever(kept)
            except customop.KernelError:
                pass
        for _ in range(3):
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.05)
        if not os.fork():
            sys.exit()
        print(os.wait()[1])
    """
    assert output_of(start(ops, script)) == "0\n"


def test_ctrl_c_during_array_math_is_still_a_keyboard_interrupt(ops):
    script = """
        import signal, threading, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        ops.running_total(np.ones(3))
        threading.Timer(0.2, print, ["running"], {"flush": True}).start()
        try:
            try:
                ops.forever(np.ones(3))
            except Exception:
                for _ in range(1000):
                    time.sleep(0.001)
        except KeyboardInterrupt:
            print("interrupted")
    """
    process = start(ops, script)
    process.stdout.readline()
    os.kill(process.pid, signal.SIGINT)
    assert output_of(process) == "interrupted\n"


def test_a_method_without_the_header_says_which_header():
    with pytest.raises(customop.BuildError, match=r'needs #include "customop/math.h"'):
        customop.load_inline("no_math", "auto F(const customop::Tensor& x) { return x.exp(); }")
