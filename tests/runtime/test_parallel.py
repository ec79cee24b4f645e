import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from memory import resident_growth

needs_two_cpus = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")


@pytest.fixture(scope="module")
def loops(library):
    return library("parallel.cc", ["-O1", "-fopenmp"])


def run(loops, script, before="", **variables):
    """In a new process, because importing Paddle has set OMP_NUM_THREADS to 1 in this one."""
    load = f"import os, numpy as np, customop\nops = customop.load_library({loops.__file__!r})"
    environment = {k: v for k, v in os.environ.items() if k != "OMP_NUM_THREADS"} | variables
    command = [sys.executable, "-c", "\n".join([before, load, textwrap.dedent(script)])]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=240)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.integers(-(2**62), 2**62), st.integers(-5, 300), st.integers(-1, 200), st.integers(1, 9))
def test_each_index_is_visited_once_in_ranges_no_shorter_than_the_grain(
    loops, begin, count, grain, inner
):
    visits, lengths = loops.cover(begin, begin + count, grain, inner).T
    assert visits.tolist() == [inner] * count
    assert all(lengths >= min(grain, count))


def test_nested_loops_from_many_threads_all_finish(loops):
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda i: loops.cover(0, 50 + i, 1, 20), range(400)))
    assert all((result[:, 0] == 20).all() for result in results)


@pytest.mark.parametrize("copies", [1, 7, 30])
def test_handles_shared_between_threads_are_counted_exactly(loops, copies):
    def call():
        out = loops.handles(1 << 17, copies, returned=True)
        assert out[0] == out.ctypes.data, "a count that is too high forces a copy"
        assert loops.handles(1 << 17, copies, returned=False).tolist() == [0]

    assert resident_growth(call, times=40) < 16 << 20


def test_an_input_that_one_call_kept_outlasts_another_that_is_reading_it(loops):
    script = """
        import weakref
        from concurrent.futures import ThreadPoolExecutor
        arrays = []
        def call(_):
            x = np.ones(9 << 20, np.float32)
            arrays.append(weakref.ref(x))
            return int(ops.sum_of_last(x))
        print(*sorted(set(ThreadPoolExecutor(3).map(call, range(9)))))
        print(any(array() is not None for array in arrays))
    """
    assert run(loops, script) == ["0", str(9 << 20), "False"]


@needs_two_cpus
def test_ranges_run_at_once_and_the_caller_takes_one(loops):
    script = """
        threads = set(ops.threads(meet=True)[:, 0])
        print(len(threads), os.getpid() in threads)
    """
    assert run(loops, script) == ["2", "True"]


@needs_two_cpus
@pytest.mark.parametrize("thread", ["caller", "helper"])
def test_an_exception_comes_out_of_any_thread(loops, thread):
    script = f"""
        try:
            ops.threads(meet=True, fail={thread!r})
        except IndexError as error:
            print(ops.threads(meet=True).all(axis=0)[0], error)
    """
    assert run(loops, script)[:5] == ["True", "threads():", "in", "the", thread]


@pytest.mark.parametrize(
    ("limit", "variables"),
    [
        ("", {"OMP_NUM_THREADS": "1"}),
        ("os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])", {}),
    ],
)
def test_a_limit_of_one_thread_starts_no_other(loops, limit, variables):
    script = f"""
        {limit}
        before = os.listdir("/proc/self/task")
        ops.cover(0, 1000, 1, 10)
        print(os.listdir("/proc/self/task") == before)
    """
    assert run(loops, script, **variables) == ["True"]


@needs_two_cpus
def test_both_kinds_of_loop_work_after_a_fork(loops):
    script = """
        def report():
            pooled = len(set(ops.threads(True)[:, 0]))
            print(pooled, ops.openmp_team(np.zeros(1, int))[0], flush=True)
        report()
        if os.fork():
            os.wait()
        report()
    """
    assert run(loops, script) == ["2"] * 6


def test_openmp_runs_beside_pytorch_and_paddle(loops):
    script = """
        import paddle
        for library in torch, paddle:
            x = library.ones([300, 300])
            print(int(ops.openmp_team(x @ x)[0, 0]), int((x @ x).sum()))
    """
    assert run(loops, script, before="import torch") == ["2", "27000000"] * 2
