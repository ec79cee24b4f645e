"""When a variant is built, and what happens when it cannot be."""

import copy
import os
import pickle
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import customop
from customop.builder import variants as building
from customop.ops import pickling

pytestmark = pytest.mark.filterwarnings("error")

X = np.ones(2)
HEADER = "#ifndef N\n#define N 0\n#endif\n#define BASE 1000\n"
SOURCE = """#include "customop/extension.h"
#include "base.h"
std::vector<customop::Tensor> Mark(const customop::Tensor& x, int a, std::string) {
  return {customop::full({1}, BASE + 100 * __builtin_constant_p(a) + 10 * N + a)};
}
PD_BUILD_OP(mark).Inputs({"X"}).Outputs({"Out"}).Attrs({"a: int", "s: std::string = s"})
    .SetKernelFn(PD_KERNEL(Mark));
"""


@pytest.fixture
def load(tmp_path):
    """Each test's library has its own bytes, as ops with the same bytes share their variants."""

    def load(header=HEADER, source=SOURCE):
        (tmp_path / "base.h").write_text(header)
        (tmp_path / "mark.cc").write_text(f"{source}PD_BUILD_OP(_{tmp_path.name});\n")
        return customop.load("marks", tmp_path / "mark.cc", extra_cxx_cflags=["-O1"])

    return load


def assert_cannot_build(op, why, a=1):
    """Attrs alone warn once and run the generic op. Macros raise, each time."""
    constant, defined = op.specialize("a"), op.specialize(N="a")
    with pytest.warns(
        RuntimeWarning, match=rf"(?s)mark\(\): running the generic op.*{why}"
    ) as seen:
        results = [constant(X, each)[0] for each in (a, a, a + 1)]
    assert results == [1000 + a, 1000 + a, 1001 + a]
    assert [warning.filename for warning in seen] == [__file__]
    for _ in range(2):
        with pytest.raises(customop.BuildError, match=rf"(?s)variant for a = {a}: .*{why}"):
            defined(X, a)


def test_a_variant_comes_only_from_what_its_op_was_built_from(load, tmp_path, monkeypatch):
    mark = load().mark
    defined = mark.specialize(N="a")
    (tmp_path / "base.h").write_text(HEADER.replace("1000", "2000"))
    assert_cannot_build(mark, "base.h changed; load it again")
    (tmp_path / "base.h").write_text(HEADER)
    (tmp_path / "mark.cc").rename(tmp_path / "away.cc")
    with pytest.raises(customop.BuildError, match=r"mark\.cc is gone"):
        defined(X, 1)
    (tmp_path / "away.cc").rename(tmp_path / "mark.cc")
    with monkeypatch.context() as patch:
        patch.setenv("CXX", f"{os.environ.get('CXX', 'c++')} -ffast-math")
        with pytest.raises(customop.BuildError, match="changed"):
            defined(X, 1)

    def edit_meanwhile(*arguments, build=building.entry_for):
        (tmp_path / "base.h").write_text(HEADER.replace("1000", "2000"))
        entry = build(*arguments)
        (tmp_path / "base.h").write_text(HEADER)
        return entry

    with monkeypatch.context() as patch:
        patch.setattr(building, "entry_for", edit_meanwhile)
        with pytest.raises(customop.BuildError, match=r"base\.h changed"):
            defined(X, 1)
    assert defined(X, 1)[0] == 1011


def test_an_edit_that_only_variants_see_takes_effect_on_the_next_load(load):
    header = HEADER.replace("#define BASE 1000", "#define BASE (N ? {} : 1000)")
    first = load(header.format(3000)).mark.specialize(N="a")
    assert first(X, 1)[0] == 3011
    second = load(header.format(4000)).mark.specialize(N="a")
    assert [second(X, 1)[0], first(X, 1)[0]] == [4011, 3011]


def test_so_does_an_edit_to_a_header_that_only_variants_read(load, tmp_path):
    header = '#ifdef N\n#include "fast.h"\n#else\n#define N 0\n#define BASE 0\n#endif\n'
    for base in (3000, 4000):
        (tmp_path / "fast.h").write_text(f"#define BASE {base}\n")
        assert load(header).mark.specialize(N="a")(X, 1)[0] == base + 11


def test_a_library_that_came_built_has_no_variants(load, tmp_path):
    shipped = shutil.copy(load().__file__, tmp_path / "shipped.so")
    assert_cannot_build(customop.load_library(shipped).mark, "came already built")


def test_threads_build_a_value_once_and_the_limit_ends_building(load, monkeypatch):
    monkeypatch.setenv("CUSTOMOP_MAX_VARIANTS", "1")
    builds, barrier, mark = [], threading.Barrier(8), load().mark
    build = building.entry_for
    monkeypatch.setattr(building, "entry_for", lambda *given: builds.append(1) or build(*given))

    def call(_):
        barrier.wait()
        return mark.specialize("a")(X, 1)[0]

    with ThreadPoolExecutor(8) as pool:
        assert [*pool.map(call, range(8))] == [1101] * 8
    assert builds == [1]
    assert mark.specialize(N="a")(X, 1)[0] == 1011
    assert_cannot_build(mark, "limit of 1 variants", a=2)
    constant = mark.specialize("a")
    assert [constant(X, a)[0] for a in (5, 1, 6)] == [1005, 1101, 1006]
    monkeypatch.delenv("CUSTOMOP_MAX_VARIANTS")
    with pytest.raises(customop.BuildError, match="more than 65536 characters"):
        mark.specialize(TEXT="s")(X, 1, "a" * 100_000)
    assert builds == [1, 1]


def test_a_source_that_overrides_the_macro_is_refused(load):
    mark = load(header="#define N 0\n#define BASE 1000\n").mark
    with pytest.raises(customop.BuildError, match="put that #define inside #ifndef N"):
        mark.specialize(N="a")(X, 1)


def test_a_misspelt_macro_is_refused(load):
    with pytest.raises(customop.BuildError, match="of marks mentions the macro WIDHT"):
        load().mark.specialize(N="a", WIDHT="x.ndim")(X, 1)


def test_a_macro_may_not_change_the_declaration(load):
    mark = load(source=SOURCE.replace('"Out"', 'N ? "Other" : "Out"')).mark
    with pytest.raises(customop.DeclarationError, match="declares it differently"):
        mark.specialize(N="a")(X, 1)


def test_a_kernel_that_constants_cannot_reach_is_reported(load):
    mark = load(source=SOURCE.replace("PD_KERNEL(Mark)", "CustomopFunction(PD_KERNEL(Mark))")).mark
    with pytest.warns(RuntimeWarning, match="use a macro"):
        assert mark.specialize("a")(X, 1)[0] == 1001


WORKER = """
import os, pickle, shutil, sys, warnings
import numpy as np
import customop
assert not [name for name in sys.modules if name.endswith(("guards", "variants"))]
assert customop.guards.RootGuardManager().check(None)
constant, defined = pickle.load(sys.stdin.buffer)
x = np.ones(2)
warnings.simplefilter("ignore")
def attempt(op, a):
    try:
        print(int(op(x, a)[0]))
    except customop.BuildError as error:
        print("NO_BUILD" if "CUSTOMOP_NO_BUILD" in str(error) else str(error)[-22:])
os.environ["CUSTOMOP_NO_BUILD"] = "1"
attempt(defined, 2), attempt(defined, 3), attempt(constant, 3)
del os.environ["CUSTOMOP_NO_BUILD"]
shutil.rmtree(sys.argv[1])
attempt(defined, 1), attempt(constant, 1), attempt(defined, 4), attempt(constant, 4)
print(defined.variants[0].cause)
"""


def test_a_pickle_carries_its_variants_and_finds_others_where_it_can(load, tmp_path):
    mark = load().mark
    constant, defined = mark.specialize("a"), mark.specialize(N="a")
    constant(X, 1), defined(X, 1)
    stored = pickle.dumps((constant, defined))
    defined(X, 2)
    assert pickle.loads(stored)[1].variants == copy.deepcopy(defined).variants == defined.variants
    command = [sys.executable, "-c", WORKER, tmp_path]
    output = subprocess.run(command, input=stored, check=True, stdout=subprocess.PIPE).stdout
    assert output.decode().splitlines() == [
        *("1022", "NO_BUILD", "1003"),
        *("1011", "1101", "is gone; load it again", "1004"),
        "the first call",
    ]


def test_a_process_that_cannot_run_it_sends_it_on_still_specialised(library, monkeypatch):
    stored = pickle.dumps(library("macros.cc").widen.specialize(WIDTH="x.shape[1]"))
    with monkeypatch.context() as patch:
        patch.setattr(pickling, "PLATFORM", "another")
        stranded = pickle.loads(stored)
        with pytest.raises(customop.LibraryError, match="cannot run it"):
            stranded(X)
    assert pickle.loads(pickle.dumps(stranded))(np.ones((1, 2), np.float32)).max() == 2


def test_overlapping_writes_to_a_tensor_and_its_numpy_view_are_refused():
    source = """
    void Both(customop::Tensor& a, customop::Tensor& b, int n) {
      a.data<float>()[0] += n;
      b.data<float>()[0] += n;
    }
    PD_BUILD_OP(both).Inputs({"A", "B"}).Outputs({"P", "Q"}).Attrs({"n: int"})
        .SetInplaceMap({{"A", "P"}, {"B", "Q"}}).SetKernelFn(PD_KERNEL(Both));
    """
    both, x = customop.load_inline("both", source).both.specialize("n"), customop.zeros([4])
    with pytest.raises(ValueError, match="share memory, and the op writes to both"):
        both(x, np.asarray(x)[::2], 1)
    assert x.tolist() == [0, 0, 0, 0]
