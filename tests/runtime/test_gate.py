import gc
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from memory import resident_growth

from customop import Op


@pytest.fixture(scope="module")
def api(library):
    return library("tensors.cc")


def test_plain_calls_never_enter_python(ops, monkeypatch):
    x = np.arange(4.0)
    entered = []
    sys.setprofile(lambda frame, event, _: event == "call" and entered.append(frame.f_code.co_name))
    try:
        ops.scale(x, 2.0)
        ops.scale(a=2, x=x[::2])
        ops.scale(*[x], **{"".join("a"): np.float32(2)})
        ops.affine(x, x)
        ops.add_to_each_([x.copy()], x)
        ops.echo(x, ss=["a"], ls=(1, np.int8(2)))
    finally:
        sys.setprofile(None)
    assert entered == []


def test_calling_dunder_call_gives_the_same_result(ops):
    assert Op.__call__(ops.scale, np.ones(1), a=3).tolist() == [3]


@pytest.mark.parametrize("size", [1, 100, 1 << 22])
def test_neither_a_dense_input_nor_an_output_is_copied(api, size):
    x = np.zeros(size)
    x.flags.writeable = False
    seen = api.addresses(x)
    assert seen.tolist() == [x.ctypes.data, seen.ctypes.data, size]


def test_more_than_2_to_the_31_elements_are_counted_rightly(api):
    assert api.addresses(np.empty(2**31 + 5, np.uint8))[2] == 2**31 + 5


def test_other_threads_run_during_a_kernel_on_a_tiny_input(api):
    flags = np.zeros(2, np.int32)

    def answer():
        while not flags[0]:
            time.sleep(0.001)
        flags[1] = 1

    thread = threading.Thread(target=answer)
    thread.start()
    api.rendezvous(flags)
    thread.join()
    assert flags.tolist() == [1, 1]


def test_outputs_share_memory_with_nothing(ops):
    x = np.arange(4.0)
    first, second = ops.twice(x)
    arrays = [
        x,
        first,
        second,
        ops.identity(x),
        ops.prefix(x),
        *ops.recall(x, True),
        *ops.recall(x),
    ]
    for i, array in enumerate(arrays):
        assert array.flags.writeable
        assert not any(np.shares_memory(array, other) for other in arrays[:i])


def test_a_kept_input_survives_its_array(ops):
    x = np.full(1 << 20, 3.0)
    ops.recall(x, forget=True)
    gone = weakref.ref(x)
    x[:] = 0
    del x
    assert gone() is None
    assert set(ops.recall(np.ones(1))[1]) == {3}


def test_an_output_is_an_ordinary_array(ops):
    out = ops.scale(np.ones(4), 2)
    out.flags.writeable = False
    out.flags.writeable = True
    view = out[1:]
    del out
    gc.collect()
    ops.scale(np.zeros(4), 2)
    assert view.tolist() == [2, 2, 2]


def test_calls_from_eight_threads_are_right_and_memory_stays_flat(ops):
    def work(seed):
        x = np.full(seed * 7 + 1, float(seed))
        outputs = [ops.sum_squares([x, x[::-1]]) for _ in range(300)]
        assert all(out[-1] == 3 * seed**2 for out in outputs)
        return outputs

    def soak():
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(work, range(8)))

    assert resident_growth(soak, times=20) < 8 << 20


def test_calls_leave_no_references_behind(ops):
    x, name = np.ones(4), "".join(["na", "me"])
    before = sys.getrefcount(x), sys.getrefcount(name), sys.getrefcount(x.dtype)
    for _ in range(100):
        ops.add_to_each_([x[::2]], x[1::2])
        ops.echo(x, s=name, ss=[name])
        ops.tally_(x[::-1], x)
        with pytest.raises(TypeError):
            ops.sum_squares([x, name])
    gc.collect()
    after = sys.getrefcount(x), sys.getrefcount(name), sys.getrefcount(x.dtype)
    assert after == before


def test_exit_is_clean_with_kept_tensors_live_outputs_and_a_thread_in_a_call(ops):
    script = f"""if True:
        import threading, numpy as np, customop
        ops = customop.load_library({ops.__file__!r})
        kept = ops.recall(np.ones(3), True)
        def spin(scale=ops.scale, x=np.ones(1000)):
            while True:
                scale(x, 2)
        threading.Thread(target=spin, daemon=True).start()
    """
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
