"""What the default flags mean, and what linking keeps apart."""

import ctypes
import json
import subprocess

import pytest

from customop.errors import BuildError

CATCH = """
#include <exception>
#include <stdio.h>
extern "C" __attribute__((visibility("default"))) const char* customop_try(int which) {
  static char said[200];
  try { call(which); } catch (const std::exception& error) {
    snprintf(said, sizeof said, "%s", error.what());
    return said;
  }
  return "returned";
}
"""


def test_the_defaults(project, compiler):
    head = """
#if __cplusplus != 201703L || !NDEBUG || !__OPTIMIZE__ || !__AVX2__ || __FMA__ || PADDLE_WITH_CUDA
#error wrong defaults
#endif
volatile int largest = 2147483647;
int PADDLE_EXTENSION_NAME = 5;
static bool wraps(int x) { return x + 1 < x; }
"""
    project.source("lib + wraps(largest) + sizeof __FILE__", head, "op.cc")
    assert project.value("op.cc", cpu_level=4) == 5 + 1 + len("op.cc\0")


def test_the_users_flags_win_and_cxx_flags_spare_c_files(project, compiler):
    head = """
#if __cplusplus != 202002L || NDEBUG || __OPTIMIZE__ || !__FMA__
#error the defaults won
#endif
extern "C" int from_c(void);
"""
    project.source("from_c()", head, "op.cc")
    project.write("plain.c", "int from_c(void) { int class = sizeof 'a'; return class; }")
    flags = ["-std=c++20", "-UNDEBUG", "-O0", "-march=haswell", "-fno-rtti"]
    assert project.value("op.cc", "plain.c", cxx_flags=flags, cpu_level=3) == 4


def test_werror_holds_in_c_but_not_against_cxx_flags(project, compiler):
    flags = ["-Wall", "-Werror", "-fno-rtti", "-Wno-reorder", "-Werror=non-virtual-dtor"]
    flags += ["-stdlib=libstdc++"] * (compiler == "clang++")
    project.source(1)
    assert project.value(cxx_flags=flags) == 1
    project.source(1, "static int unused;")
    with pytest.raises(BuildError, match="unused-variable"):
        project.build(cxx_flags=flags)


def test_fast_math_does_not_reach_the_process(project, compiler):
    project.source(1)
    flags = ["-Ofast", "-ffast-math", "-funsafe-math-optimizations"]
    symbols = subprocess.check_output(["nm", project.build(cxx_flags=flags, link_flags=flags)])
    assert b"customop_value" in symbols
    assert b"set_fast_math" not in symbols


def test_two_libraries_share_no_static_and_no_function(project, compiler):
    head = """
#pragma GCC visibility push(default)
inline int calls = 0;
inline int& count() { static int n = 0; return n; }
extern "C" __attribute__((noinline)) int base() { return BASE; }
"""
    project.source("base() + ++calls + ++count()", head, "op.cc")
    paths = [project.build("op.cc", cxx_flags=[f"-DBASE={base}"]) for base in (10, 20)]
    assert [ctypes.CDLL(path, ctypes.RTLD_GLOBAL).customop_value() for path in paths] == [12, 22]


@pytest.mark.parametrize("linker", [[], ["-fuse-ld=bfd"]], ids=["default", "bfd"])
def test_calling_an_undefined_function_throws_its_name(project, compiler, linker):
    head = """
namespace gpu { void launch(float*, int); void pointed_at(); }
extern "C" void launch_c(void);
void (*volatile pointer)() = gpu::pointed_at;
static void call(int n) {
  if (n == 1) gpu::launch(0, 0);
  if (n == 2) launch_c();
  if (n == 3) pointer();
}
"""
    project.write("op.cc", head + CATCH)
    attempt = ctypes.CDLL(project.build("op.cc", link_flags=linker)).customop_try
    attempt.restype = ctypes.c_char_p
    tail = b" was called, but no source or library of lib defines it"
    names = [b"gpu::launch(float*, int)", b"launch_c", b"gpu::pointed_at()"]
    assert [attempt(which) for which in (1, 2, 3, 0)] == [*(n + tail for n in names), b"returned"]


@pytest.mark.parametrize("name", ["table", "settings::table"])
def test_an_undefined_variable_is_a_build_error(project, name):
    project.source(name, "extern int table; namespace settings { extern int table; }", "op.cc")
    with pytest.raises(BuildError, match=f"\n{name} is used, but no source or library defines it"):
        project.build("op.cc")


def test_pythons_functions_are_left_for_the_process_to_supply(project):
    project.source("Py_IsInitialized()", "int Py_IsInitialized(void);")
    assert project.value() == 1


def test_a_shared_library_is_found_at_load_and_is_not_stubbed(project):
    part = project.write("lib/part.c", "int shared_part(void) { return 7; }\n")
    subprocess.run(["gcc", "-shared", part, "-o", part.with_name("libsharedpart.so")], check=True)
    project.source("shared_part()", "int shared_part(void);")
    assert project.value(link_flags=["-lsharedpart"], library_paths=part.parent) == 7


def test_openmp_and_sanitizer_flags_bring_their_runtimes(project):
    project.source("omp_get_max_threads() / one > 0", "#include <omp.h>\nvolatile int one = 1;")
    library = project.build(cxx_flags=["-fopenmp", "-fsanitize=undefined"])
    needed = subprocess.check_output(["readelf", "--dynamic", library])
    assert b"libgomp" in needed
    assert b"libubsan" in needed
    assert ctypes.CDLL(library).customop_value() == 1


def test_the_compilation_database_holds_commands_that_work(project):
    project.write("inc/v.h", "#define V 1\n")
    sources = [project.source("V", "#include <v.h>", name) for name in ("a.c", "b.cc")]
    for source in sources:
        project.build(source, include_paths=project.folder / "inc")
    database = json.loads((project.cache / "compile_commands.json").read_text())
    assert [entry["file"] for entry in database] == list(map(str, sources))
    for entry in database:
        command = ["clang", *entry["arguments"][1:], "-fsyntax-only"]
        subprocess.run(command, cwd=entry["directory"], check=True)
