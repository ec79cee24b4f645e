import copy
import hashlib
import os
import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import cloudpickle
import numpy as np
import pytest

import customop
from customop import DeclarationError, LibraryError, Spec
from customop.ops import pickling

X = np.arange(3.0)
PLUS = """
std::vector<customop::Tensor> Plus() { return {customop::full({1}, VALUE)}; }
PD_BUILD_OP(value).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Plus));
std::vector<customop::Tensor> Tuned(const customop::Tensor&, double) { return Plus(); }
PD_BUILD_OP(tuned).Inputs({"X"}).Outputs({"Out"}).Attrs({"mode: double"})
    .SetKernelFn(PD_KERNEL(Tuned));
PD_BUILD_OP(broken).Outputs({"Out"}).Attrs({"a: quaternion"}).SetKernelFn(PD_KERNEL(Plus));
"""
COPIERS = {
    "pickle": lambda value: pickle.loads(pickle.dumps(value)),
    "protocol 0": lambda value: pickle.loads(pickle.dumps(value, 0)),
    "cloudpickle": lambda value: pickle.loads(cloudpickle.dumps(value)),
    "deepcopy": copy.deepcopy,
}


@pytest.fixture(params=COPIERS.values(), ids=COPIERS)
def copied(request):
    return request.param


@pytest.fixture(scope="module")
def constants():
    return [
        customop.load_inline("math", PLUS, extra_cxx_cflags=["-O0", f"-DVALUE={value}"])
        for value in (1, 2)
    ]


def elsewhere(value, script, dumps=pickle.dumps):
    """What `script` prints in a new process with no compiler or cache, given `value`."""
    head = "import pickle, sys, numpy as np\nvalue = pickle.load(sys.stdin.buffer)\n"
    done = subprocess.run(
        [sys.executable, "-c", head + script],
        input=dumps(value),
        capture_output=True,
        env={"PYTHONPATH": str(Path(customop.__file__).parents[1]), "PATH": ""}
        | {name: os.environ.get(name, "") for name in ("LD_PRELOAD", "ASAN_OPTIONS")},
    )
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().strip()


def rule_of(op):
    return op._operator.rule


def doubled_rows(x, rows):
    return Spec((2 * x.shape[0],), x.dtype)


class Model:
    def __init__(self, ops):
        self.ops, self.rows = ops, 5
        self.by_method = ops.pad.with_shapes(self.shapes)
        self.by_lambda = ops.pad.with_shapes(lambda x, rows: Spec((self.rows,), x.dtype))

    def shapes(self, x, rows):
        return Spec((self.rows,), x.dtype)


def test_an_op_and_its_module_come_back_as_themselves(constants, copied):
    ops = constants[0]
    assert copied(ops.value) is ops.value
    assert copied(ops) is ops
    assert copy.copy(ops) is ops
    assert copy.copy(ops.value) is ops.value


def test_grad_ops_stay_grad_ops(ops, copied):
    assert copied(ops.cube.grad)(np.ones(3), X).tolist() == (3 * X**2).tolist()
    assert copied(ops.cube.grad.grad).__name__ == "cube_grad_grad"


def test_declared_writes_are_kept(ops, copied):
    op = copied(ops.affine.mutating("w"))
    with pytest.raises(ValueError, match="read-only"):
        op(X, np.broadcast_to(X, 3))


@pytest.mark.parametrize("rule", [doubled_rows, lambda x, rows: doubled_rows(x, rows)])
def test_a_shape_rule_is_kept(ops, copied, rule):
    op = copied(copied(ops.pad.with_shapes(rule)))
    assert rule_of(op)(Spec((4,), "float32"), 1) == Spec((8,), "float32")


@pytest.mark.parametrize("how", ["pickle", "cloudpickle"])
def test_rules_that_refer_to_their_model_refer_to_its_copy(ops, how):
    model = COPIERS[how](Model(ops))
    model.rows = 7
    for op in (model.by_method, model.by_lambda):
        assert rule_of(op)(Spec((1,), "int8"), 0).shape == (7,)


def test_a_deep_copy_of_a_model_has_its_own_method_as_the_rule(ops):
    model = copy.deepcopy(Model(ops))
    assert rule_of(model.by_method).__self__ is model
    assert model.ops is ops


def test_a_lambda_from_another_python_fails_only_the_trace(ops):
    data = pickle.dumps(ops.pad.with_shapes(lambda x, rows: x))
    tag = sys.implementation.cache_tag.encode()
    op = pickle.loads(data.replace(tag, b"x" * len(tag)))
    assert op(X).shape == (5,)
    with pytest.raises(LibraryError, match="give it again with with_shapes"):
        rule_of(op)(X, 1)


def test_a_broken_op_stays_broken(constants, copied):
    with pytest.raises(DeclarationError, match="quaternion"):
        copied(constants[0].broken)()


def test_one_pickle_holds_one_copy_of_a_library(ops):
    many = pickle.dumps([ops, ops.scale, ops.cube.grad, ops.pad.with_shapes(lambda x, n: ops)])
    assert many.count(Path(ops.__file__).read_bytes()) == 1


@pytest.mark.parametrize("dumps", [pickle.dumps, cloudpickle.dumps])
def test_builds_with_one_name_stay_apart_in_a_process_that_cannot_build(constants, dumps):
    # They are also named like a module that the worker has, which must not be taken for them.
    script = "print([ops.value().item() for ops in value])"
    assert elsewhere(constants, script, dumps) == "[1.0, 2.0]"


def test_a_library_is_loaded_once_and_can_be_sent_on(ops):
    script = """
import customop
data = pickle.dumps(value)
assert all(pickle.loads(data) is value for _ in range(100))
assert customop.load_library(value.__file__).scale(np.ones(1), 2) == 2
files = {line.split()[4] for line in open("/proc/self/maps") if "memfd:customop" in line}
print(len(files), data.hex())
"""
    count, data = elsewhere(ops, script).split()
    assert count == "1"
    assert pickle.loads(bytes.fromhex(data)).scale(X, 2).tolist() == [0, 2, 4]


def test_a_library_loads_where_memory_files_are_missing(constants):
    script = "import os\ndel os.memfd_create\nprint([pickle.loads(d)().item() for d in value])"
    assert elsewhere([pickle.dumps(ops.value) for ops in constants], script) == "[1.0, 2.0]"


def stored_library(image, platform=pickling.PLATFORM, digest=None):
    """A library as format 1 spells it, in pickle's text protocol."""
    fields = (1, platform, digest or hashlib.sha256(image).hexdigest(), image, None)
    return b"ccustomop.ops.pickling\nrestore_library\n" + pickle.dumps(fields, 0)[:-1] + b"R"


def stored_op(library, rest=b"Vmine\nVvalue\nI0\n(tN"):
    return b"ccustomop.ops.pickling\nrestore_op\n(I1\n" + library + rest + b"tR."


def test_format_1_still_opens(ops):
    library = stored_library(Path(ops.__file__).read_bytes())
    rule = b"cbuiltins\nmax\n"
    op = pickle.loads(stored_op(library, b"Vmine\nVcube\nI1\n(Vx\nt" + rule))
    assert (op.__module__, op.__name__, rule_of(op)) == ("mine", "cube_grad", max)
    assert "x: array, written in place" in op.__doc__

    head = b"ccustomop.ops.pickling\nrestore_module\n(I1\n"
    module = pickle.loads(head + library + b"Vmine\n(Vscale\nttR.")
    assert (module.__name__, module.scale(X, 2).tolist()) == ("mine", [0, 2, 4])

    head = b"ccustomop.ops.pickling\nrestore_rule\n(I1\nV" + sys.implementation.cache_tag.encode()
    code = pickle.dumps(b"\x80\x02K\x00Q.", 0)[:-1]
    assert pickle.loads(head + b"\n" + code + b"(cbuiltins\nmax\nttR.")(1, 2) == 2


def test_a_specialised_op_in_format_1_still_opens(constants):
    """Its one variant, for mode = -0.0 and x.shape = (2, 3), is the second library."""
    generic, variant = (stored_library(Path(ops.__file__).read_bytes()) for ops in constants)
    head = b"ccustomop.ops.pickling\nrestore_specialized\n(I1\n"
    head += stored_op(generic, b"Vmine\nVtuned\nI0\n(tN")[:-1]
    choices = b"(Vmode\nt((VSHAPE\nVx.shape\nttC\x0c0.0.1\nopaque"
    built = b"(((Vmode\nF-0.0\nVx.shape\n(I2\nI3\ntdVthe first call\n" + variant + b"tl"
    op = pickle.loads(head + choices + built + b"tR.")
    assert op(np.ones((2, 3)), -0.0).item() == 2
    assert [each.cause for each in op.variants] == ["the first call"]
    with pytest.raises(customop.BuildError, match="another release of customop built its library"):
        op(np.ones((2, 3)), 0.0)


def test_a_pickle_names_nothing_of_ours_but_the_stable_functions(ops, library):
    widen = library("macros.cc").widen.specialize(WIDTH="x.shape[1]")
    widen(np.ones((1, 2), np.float32))
    ruled = ops.cube.grad.mutating("x").with_shapes(lambda *args: None)
    data = pickle.dumps([ops, ruled, widen], 2)
    named = {text for code, text, _ in pickletools.genops(data) if code.name == "GLOBAL"}
    assert {name for name in named if "customop" in name} == {
        f"customop.ops.pickling restore_{kind}"
        for kind in ("library", "op", "module", "rule", "specialized")
    }


def test_a_later_format_asks_for_an_upgrade():
    with pytest.raises(LibraryError, match=r"format 2.*upgrade customop"):
        pickle.loads(b"ccustomop.ops.pickling\nrestore_op\n(I2\ntR.")


def test_a_process_that_cannot_run_an_op_says_why_when_it_is_called(constants):
    image = Path(constants[0].__file__).read_bytes()
    for library, why in [
        (stored_library(image, platform="darwin arm64"), "built for darwin arm64, and this is"),
        (stored_library(image + b"customop needs: fma4=1 \0"), "fma4, which this CPU lacks"),
        (stored_library(image, digest="0" * 64), "damaged"),
        (stored_library(image[:5000]), "truncated"),
    ]:
        op = pickle.loads(stored_op(library))
        with pytest.raises(LibraryError, match=rf"value\(\): it came in a pickle.*{why}"):
            op()


def test_a_process_that_cannot_run_an_op_passes_it_on(ops):
    script = """
from customop.ops import pickling
pickling.PLATFORM = "linux riscv64"
module, op = pickle.loads(value)
assert "riscv64" in repr(op) and "riscv64" in repr(module.scale)
print(pickle.dumps([module, op]).hex())
"""
    sent = pickle.dumps([ops, ops.pad.with_shapes(lambda x, rows: rows)])
    module, op = pickle.loads(bytes.fromhex(elsewhere(sent, script)))
    assert module.scale(X, 2).tolist() == [0, 2, 4]
    assert rule_of(op)(X, 9) == 9
