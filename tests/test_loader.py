import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import customop
from customop import loader

ADD = """
std::vector<customop::Tensor> Add(const customop::Tensor& x) {
  return {customop::full({}, x.data<double>()[0] + AMOUNT, x.dtype())};
}
PD_BUILD_OP(add).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Add));
"""
ONE = np.ones(1)
QUICK = ["-O0"]


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "add.cc"
    path.write_text(f'#include "customop/extension.h"\n#include "amount.h"\n{ADD}')
    (tmp_path / "amount.h").write_text("#define AMOUNT 1\n")
    return path


def test_an_edit_gives_new_ops_and_old_ops_keep_their_code(source):
    old = customop.load("add", source, QUICK)
    assert customop.load("add", str(source), QUICK) is old
    source.with_name("amount.h").write_text("#define AMOUNT 2\n")
    new = customop.load("add", [source], QUICK)
    assert (old.add(ONE), new.add(ONE)) == (2, 3)


def test_paddles_arguments_are_taken_by_position(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("amount.h").unlink()
    Path("parts").mkdir()
    Path("parts/amount.h").write_text(
        'extern "C" int amount();\n#define AMOUNT (amount() + MORE)\n'
    )
    Path("parts/amount.c").write_text("int amount(void) { return 10; }\n")
    subprocess.run("cc -c amount.c && ar rcs libamount.a amount.o", shell=True, cwd="parts")
    arguments = ["-O0", "-DMORE=100"], None, ["-lamount"], ["parts"], ["parts"], "build", False
    ops = customop.load("add", ["add.cc"], *arguments)
    assert ops.add(ONE) == 111
    assert Path(ops.__file__).is_relative_to(tmp_path / "build")


def test_a_truncated_library_is_rebuilt_in_a_new_process(source, tmp_path):
    script = """
import sys, numpy, customop
ops = customop.load("add", sys.argv[1], "-O0", build_directory=sys.argv[2])
print(ops.add(numpy.ones(1)), ops.__file__)
"""
    command = [sys.executable, "-c", script, source, tmp_path]
    first = subprocess.check_output(command, text=True)
    library = Path(first.split()[1])
    library.write_bytes(library.read_bytes()[:5000])
    assert subprocess.check_output(command, text=True) == first == f"2.0 {library}\n"


def test_a_cached_load_imports_no_build_tool_or_framework(source, tmp_path):
    script = """
import sys, numpy
before = set(sys.modules)
import customop
customop.load("add", sys.argv[1], "-O0", build_directory=sys.argv[2]).add(numpy.ones(1))
print(*set(sys.modules) - before)
"""
    customop.load("add", source, "-O0", build_directory=tmp_path)
    imported = subprocess.check_output([sys.executable, "-c", script, source, tmp_path], text=True)
    slow = {"subprocess", "pathlib", "filelock", "setuptools", "ninja", "ml_dtypes", "torch"}
    assert "customop.loader" in imported.split()
    assert not slow.intersection(imported.split())


def test_a_library_pruned_just_before_it_is_opened_is_built_again(source, tmp_path, monkeypatch):
    def prune_once(path, *rest):
        monkeypatch.undo()
        Path(path).unlink()
        return loader.open_library(path, *rest)

    monkeypatch.setattr(loader, "open_library", prune_once)
    assert customop.load("add", source, QUICK, build_directory=tmp_path).add(ONE) == 2


def test_a_copied_library_loads_without_its_sources(source, tmp_path):
    copy = shutil.copy(customop.load("add", source, QUICK).__file__, tmp_path)
    source.unlink()
    ops = customop.load_library(copy)
    assert (ops.__name__, ops.__file__, ops.add(ONE)) == ("add", copy, 2)


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_inline_source_needs_no_include_and_may_have_one(compiler, monkeypatch):
    monkeypatch.setenv("CXX", compiler)
    for amount, head in enumerate(["", "", "\ufeff", "#include <paddle/extension.h>"]):
        ops = customop.load_inline("inline", [head, f"#define AMOUNT {amount}", ADD], None, QUICK)
        assert ops.add(ONE) == 1 + amount


def test_inline_errors_keep_the_users_line_numbers():
    with pytest.raises(customop.BuildError, match=r"^wrong\.cc:2:\d+: error.*\n.*int x = oops;"):
        customop.load_inline("wrong", "// one\nint x = oops;", extra_cxx_cflags=QUICK)


def test_inline_cuda_and_cpp_make_one_library(monkeypatch):
    monkeypatch.setenv("CUSTOMOP_CUDA_ARCH_LIST", "8.0")
    cpp = f"int64_t amount();\n#define AMOUNT amount()\n{ADD}"
    cuda = "__global__ void kernel() {}\nint64_t amount() { return sizeof(customop::float16); }"
    assert customop.load_inline("mixed", cpp, cuda, QUICK, QUICK).add(ONE) == 3


def test_calling_a_function_that_was_never_defined_raises_its_name():
    head = "double on_gpu(int);\n#define AMOUNT (x.numel() > 1 ? on_gpu(0) : 1)\n"
    ops = customop.load_inline("partial", head + ADD, extra_cxx_cflags=QUICK)
    with pytest.raises(customop.KernelError, match=r"on_gpu\(int\) was called, but no source"):
        ops.add(np.ones(2))
    assert ops.add(ONE) == 2


def test_a_c_op_may_call_an_undefined_function_too(tmp_path):
    (tmp_path / "op.c").write_text("""
#include <customop/abi.h>
int on_gpu(void);
static int run(CustomopCall* call) { return on_gpu(); }
static CustomopOp op = {.name = "op", .kernel = {run}};
CUSTOMOP_REGISTER(op)
""")
    with pytest.raises(customop.KernelError, match="on_gpu was called, but no source"):
        customop.load("plain", tmp_path / "op.c").op()


def test_an_older_cpp_runtime_in_the_process_is_worked_around_or_explained(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("newer.c").write_text("int newer(void) { return 0; }\n")
    Path("newer.map").write_text("GLIBCXX_9.9 { newer; };\n")
    options = "-Wl,-soname,libstdc++.so.6,--version-script=newer.map"
    subprocess.run(f"cc -shared newer.c {options} -o libstdc++.so", shell=True, check=True)
    Path("user.c").write_text(
        "#include <customop/abi.h>\nint newer(); int use() { return newer(); }"
    )
    Path("libstdc++.a").write_text("not an archive")
    with pytest.raises(customop.LibraryError, match=r"GLIBCXX_9\.9.*conda install"):
        customop.load("user", "user.c", extra_library_paths=".")
    Path("libstdc++.a").unlink()
    subprocess.run("cc -c newer.c && ar rcs libstdc++.a newer.o", shell=True, check=True)
    assert customop.load("user", "user.c", extra_library_paths=".").__all__ == []


def test_a_library_with_its_own_cpp_runtime_throws_and_catches(source):
    ops = customop.load("add", source, QUICK, extra_ldflags=["-static-libstdc++"])
    assert b"libstdc++" not in subprocess.check_output(["readelf", "--dynamic", ops.__file__])
    with pytest.raises(ValueError, match="int8"):
        ops.add(np.ones(1, np.int8))


@pytest.mark.parametrize("text", [b"int x;", Path("op.cc"), [1]])
def test_inline_source_must_be_text(text):
    with pytest.raises(TypeError, match="inline source must be str"):
        customop.load_inline("wrong", text)


def test_the_build_directory_is_the_caches(shared_cache):
    assert customop.get_build_directory() == str(shared_cache)


def test_a_clone_with_no_runtime_says_that_it_hides_the_installed_package(tmp_path):
    package = Path(customop.__file__).parent
    shutil.copytree(package, tmp_path / "customop", ignore=shutil.ignore_patterns("*.so"))
    # Without `site`, an editable install cannot supply the runtime from elsewhere.
    command = [sys.executable, "-S", "-c", "from customop import load"]
    environment = os.environ | {"PYTHONPATH": str(Path(np.__file__).parents[1])}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "start Python in another folder" in done.stderr


def test_a_shared_library_is_never_run_in_place_of_a_newer_one_or_a_namesake(tmp_path):
    source = tmp_path / "user.c"
    source.write_text('#include "customop/abi.h"\nint part(void);\nint (*kept)(void) = part;\n')

    def load(folder, value, flag="-lnamesake"):
        (folder := tmp_path / folder).mkdir(exist_ok=True)
        command = ["cc", "-shared", "-xc", "-", "-o", folder / "libnamesake.so"]
        subprocess.run(command, input=b"int part(void) { return %d; }" % value, check=True)
        flags = [flag.format(folder)]
        return customop.load("user", source, extra_ldflags=flags, extra_library_paths=folder)

    assert load("a", 1) is load("a", 1)
    for folder in "ab":
        with pytest.raises(customop.LibraryError, match=r"another libnamesake\.so.*Restart"):
            load(folder, 2)
    # Linked by its path, it has a name of its own.
    load("c", 3, "{}/libnamesake.so")
