"""Making tensors, looking at them, attributes, apply, and pickles."""

import copy
import gc
import pickle
import subprocess
import sys
import threading
import weakref

import ml_dtypes
import numpy as np
import pytest
from memory import resident_growth

import customop
from customop import StringTensor, Tensor, to_tensor
from customop.tensor.dtypes import CODES


@pytest.mark.parametrize(
    ("data", "dtype", "shape"),
    [
        (1.5, "float32", []),
        (True, "bool", []),
        ([[1, 2, 3]], "int64", [1, 3]),
        ([1, 2.5], "float32", [2]),
        ((1j,), "complex64", [1]),
        ([], "float32", [0]),
        (np.float64(0.1), "float64", []),
        (np.arange(6, dtype=">i2").reshape(2, 3).T, "int16", [3, 2]),
        (np.ones(2, ml_dtypes.bfloat16), "bfloat16", [2]),
    ],
)
def test_data_gets_the_dtype_that_paddle_gives_it(data, dtype, shape):
    for tensor in (to_tensor(data), Tensor(data)):
        assert (tensor.dtype, tensor.shape, tensor.shape) == (dtype, shape, tuple(shape))
        assert tensor.tolist() == np.asarray(data).tolist()
        assert tensor.stop_gradient
        assert tensor.place.is_cpu_place()


def test_a_dtype_that_is_asked_for_is_reached_without_a_detour():
    assert to_tensor(0.1, "float64").item() == 0.1
    assert to_tensor([2**63 + 1, 1], np.uint64).tolist() == [2**63 + 1, 1]
    with pytest.raises(OverflowError):
        to_tensor([300], "uint8")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (["a"], "use StringTensor"),
        (np.array(["a"]), "use StringTensor"),
        (StringTensor(["a"]), "use StringTensor"),
        (None, "must be numbers"),
        (2**70, "fit in 64 bits"),
        ([2**63, 1], "mixes signed integers .* give a dtype"),
        ([[np.uint64(2**60 + 1)], np.array([1])], "mixes signed integers"),
        (np.ma.array([1.0], mask=[True]), "would ignore its mask"),
        (np.zeros(1, "M8[s]"), "not a supported dtype"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_is_not_plain_numbers_is_refused(data, message):
    with pytest.raises(TypeError, match=message):
        to_tensor(data)


def test_to_tensor_and_numpy_both_copy():
    array = np.ones(2)
    tensor = to_tensor(array)
    array[0] = tensor.numpy()[1] = 5
    assert tensor.tolist() == [1, 1]
    assert to_tensor(tensor).data_ptr() != tensor.data_ptr()


@pytest.mark.parametrize("dtype", CODES)
def test_every_dtype_can_be_filled_converted_and_pickled(dtype):
    one, zero = customop.ones([2, 1], dtype), customop.zeros(3, dtype=dtype)
    assert (one.dtype.name, one.tolist(), zero.tolist()) == (dtype, [[1], [1]], [0, 0, 0])
    assert one.astype("float64").astype(dtype).numpy().tobytes() == one.numpy().tobytes()
    restored = pickle.loads(pickle.dumps(one))
    assert (restored.dtype, restored.tolist()) == (one.dtype, one.tolist())


def test_to_takes_places_and_dtypes_and_copies_only_for_a_change():
    assert customop.set_device("cpu") == customop.ones([]).place
    x = to_tensor([0.5, 2])
    assert x.to("cpu").data_ptr() == x.to(x.place, "float32").data_ptr() == x.data_ptr()
    assert x.to("cpu", "float64").dtype == x.to(dtype=np.float64).dtype == "float64"
    assert x.to(to_tensor(1)).tolist() == [0, 2]
    with pytest.raises(ValueError, match="a place must be"):
        customop.set_device("tpu")
    with pytest.raises(ValueError, match="negative size"):
        customop.ones([-1])


def test_a_gpu_that_is_not_there_is_refused():
    with pytest.raises(customop.KernelError, match=r"driver|CUDA|GPU"):
        customop.set_device("gpu:999")
    assert customop.ones([1]).place.is_cpu_place()


def test_one_element_is_a_python_number():
    x = to_tensor([[2.5]])
    assert (x.item(), float(x), int(x), bool(x), f"{x:.2f}") == (2.5, 2.5, 2, True, "2.50")
    assert [4, 5, 6][to_tensor(1)] == to_tensor([4, 5]).item(1)
    with pytest.raises(ValueError, match="size 1"):
        bool(to_tensor([1, 2]))


def test_repr_shows_the_values_and_what_they_are():
    assert repr(to_tensor([[1, 2.5], [3, 4]], stop_gradient=False)) == (
        "Tensor(shape=[2, 2], dtype=float32, place=Place(cpu), stop_gradient=False,\n"
        "       [[1. , 2.5],\n"
        "        [3. , 4. ]])"
    )
    assert len(repr(customop.zeros([1000, 1000]))) < 500


def test_ops_answer_in_tensors_and_take_numpy_beside_them(ops):
    x = to_tensor([1.0, 2.0], "float64")
    outputs = ops.butterfly(np.ones(4)[::2], x)
    assert [(type(y), y.tolist()) for y in outputs] == [(Tensor, [2, 3]), (Tensor, [0, -1])]
    assert ops.multiply_(x, x) is x
    assert ops.scale(x, to_tensor(2.0)).tolist() == [2, 8]
    with pytest.raises(ValueError, match="'x' is uninitialised"):
        ops.negate(Tensor.__new__(Tensor))


def test_a_subclass_is_a_tensor_too(ops):
    class Named(Tensor):
        pass

    assert ops.negate(Named([1.0], "float64")).tolist() == [-1]


MAKERS = {
    "to_tensor": lambda ops: to_tensor(1.0),
    "constructor": lambda ops: Tensor([1]),
    "abs": lambda ops: customop.abs(to_tensor(-1.0)),
    "op": lambda ops: ops.scale(customop.ones([2]), 2),
    "recorded op": lambda ops: ops.scale(to_tensor(1.0, stop_gradient=False), 2),
    "pickle": lambda ops: pickle.loads(pickle.dumps(to_tensor(1))),
    "strings": lambda ops: StringTensor(["a"]),
    "strings from an op": lambda ops: ops.identity(StringTensor(["a"])),
}


@pytest.mark.parametrize("how", MAKERS)
def test_any_tensor_takes_attributes_and_weak_references_and_its_cycles_are_collected(ops, how):
    tensor = MAKERS[how](ops)
    assert tensor.__dict__ == {}
    tensor._tag = 0
    assert tensor.__dict__ == {"_tag": 0}
    tensor.__dict__["me"] = tensor
    assert tensor.me is tensor
    reference = weakref.ref(tensor)
    del tensor
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("dtype", ["int64", "float64", "float32", "float16", "bfloat16"])
def test_apply_gives_a_new_tensor_and_apply_in_place_the_same_object(dtype):
    x = to_tensor([1, 2, 3]).to("cpu", dtype)
    x.tag = 7
    y = x.apply(lambda t: 3 * t + 2)
    assert (y.dtype, y.tolist(), x.tolist()) == (x.dtype, [5, 8, 11], [1, 2, 3])
    assert x.apply_(lambda t: 3 * t + 2) is x
    assert (x.dtype, x.tolist(), x.tag) == (y.dtype, [5, 8, 11], 7)


def test_apply_in_place_rebinds_and_leaves_views_of_the_old_memory_whole():
    x = to_tensor([1, 2, 3])
    view = np.asarray(x)
    x.apply_(lambda t: t.numpy().mean())
    assert (x.shape, x.dtype, x.item(), view.tolist()) == ([], "float64", 2, [1, 2, 3])


@pytest.mark.parametrize("method", [Tensor.apply, Tensor.apply_])
class TestApply:
    def test_a_tensor_that_needs_a_gradient_is_refused(self, method):
        with pytest.raises(RuntimeError, match="needs a gradient"):
            method(to_tensor(1.0, stop_gradient=False), lambda t: t)

    def test_a_function_that_cannot_take_one_tensor_is_named(self, method, ops):
        def three(x, y, z):
            return x + y + z

        for function, name in ((three, "three"), (ops.scale, "scale"), (7, "7")):
            with pytest.raises(ValueError, match=f"cannot apply {name} to one tensor"):
                method(to_tensor(1.0), function)

    def test_none_keeps_the_tensor_and_a_list_is_refused(self, method):
        x = to_tensor([1.0])
        assert method(x, lambda t: None) is x
        with pytest.raises(TypeError, match="must return a Tensor or None, got list"):
            method(x, lambda t: [t])
        assert x.tolist() == [1]

    def test_an_exception_arrives_as_it_is_and_the_tensor_is_as_it_was(self, method, ops):
        def spoil(t):
            ops.multiply_(t, t)
            t.apply_(Tensor.sum)
            raise TypeError("mine")

        x = to_tensor([2.0, 3.0], "float64")
        address = x.data_ptr()
        with pytest.raises(TypeError, match=r"^mine$"):
            method(x, spoil)
        assert (x.tolist(), x.data_ptr()) == ([2, 3], address)


def test_rebinding_on_another_thread_never_frees_what_a_kernel_reads(ops):
    x, done = customop.ones([1 << 23], "float64"), threading.Event()

    def rebind():
        while not done.is_set():
            x._rebind(customop.ones([1 << 23], "float64"))

    thread = threading.Thread(target=rebind)
    thread.start()
    try:
        assert [ops.negate(x).item(-1) for _ in range(4)] == [-1] * 4
    finally:
        done.set()
        thread.join()


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_or_pickle_keeps_values_attributes_and_the_need_for_a_gradient(duplicate):
    x = to_tensor([[1.5, 2]], stop_gradient=False)
    x.name = "weight"
    y = duplicate(x)
    assert (y.tolist(), y.name, y.stop_gradient) == ([[1.5, 2]], "weight", False)
    assert y.data_ptr() != x.data_ptr()
    assert duplicate(StringTensor([["é\0"]])).tolist() == [["é\0"]]
    with pytest.raises(RuntimeError, match="would drop the graph"):
        duplicate(x * 2)


def stored(version, kind, fields):
    return b"ccustomop.tensor.pickling\nrestore\n(I%d\nccustomop\n%s\n%stR." % (
        version,
        kind,
        fields,
    )


def test_pickles_of_the_first_format_open_whatever_machine_wrote_them():
    numbers = b"Vint16\n(I2\ntVbig\nC\x04\x00\x01\x01\x00Vgpu:999\nI01\n"
    tensor = pickle.loads(stored(1, b"Tensor", numbers))
    assert (tensor.tolist(), tensor.place.is_cpu_place()) == ([1, 256], True)
    words = b"Vpstring\n(I1\ntVlittle\n(Vword\nlVcpu\nI01\n"
    assert pickle.loads(stored(1, b"StringTensor", words)).tolist() == ["word"]
    with pytest.raises(ValueError, match=r"format 2.*upgrade customop"):
        pickle.loads(stored(2, b"Tensor", numbers))


def test_calls_and_arithmetic_leak_nothing(ops):
    x = customop.ones([64], "float64")

    def work():
        (ops.negate(x) * 2).tag = x.numpy(), x.__dlpack__(), np.from_dlpack(x)

    assert resident_growth(work, 10_000) < 300_000


def test_importing_customop_leaves_tensors_for_later_and_they_need_no_framework():
    script = """if True:
        import sys, customop
        assert "customop.tensor" not in sys.modules
        x = customop.to_tensor([1.0], stop_gradient=False)
        (x * x).backward()
        assert x.grad.item() == 2 and not {"torch", "jax", "paddle", "ml_dtypes"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], check=True)
