import shutil
from pathlib import Path

import numpy as np
import pytest

import customop
from customop.runtime import native

HEADER = '#include "customop/abi.h"\n'


def c_library(tmp_path, source, flags=()):
    (tmp_path / "library.c").write_text(source)
    return customop.load("library", tmp_path / "library.c", extra_cxx_cflags=list(flags))


def test_a_path_gives_the_code_that_is_there_now(library, ops, tmp_path):
    path = tmp_path / "ops.so"
    shutil.copy(ops.__file__, path)
    first = customop.load_library(path)
    assert customop.load_library(path) is first
    path.unlink()
    shutil.copy(library("plain_c.c").__file__, path)
    assert customop.load_library(path).__all__ == ["add_offset"]
    assert first.negate(np.ones(1)).tolist() == [-1]


def test_copies_of_a_library_share_no_statics(ops, tmp_path):
    other = customop.load_library(shutil.copy(ops.__file__, tmp_path))
    ops.recall(np.ones(1), forget=True)
    other.recall(np.zeros(1), forget=True)
    assert ops.recall(np.ones(1))[1].tolist() == [1]


@pytest.mark.parametrize("length", [0, 10, 5000, -1])
def test_a_truncated_library_is_an_error_not_a_crash(ops, tmp_path, length):
    (tmp_path / "cut.so").write_bytes(Path(ops.__file__).read_bytes()[:length])
    with pytest.raises(customop.LibraryError, match=r"cannot load .*cut\.so.*(truncated|short)"):
        customop.load_library(tmp_path / "cut.so")


def test_a_library_for_a_better_cpu_is_refused_before_its_code_runs(tmp_path):
    lacking = next(name for name, has in native.cpu_features().items() if not has)
    source = HEADER + "__attribute__((constructor)) static void crash(void) { __builtin_trap(); }"
    with pytest.raises(customop.LibraryError, match=f"built for .*{lacking}.*which this CPU lacks"):
        c_library(tmp_path, source, [f"-m{lacking}"])


def test_a_library_from_a_newer_abi_is_refused(tmp_path):
    source = (
        "__attribute__((constructor)) static void age(void) { customop_registry.version = 99; }"
    )
    with pytest.raises(customop.LibraryError, match=r"needs version 99 .* upgrade customop"):
        c_library(tmp_path, HEADER + source)


def test_a_library_without_our_header_is_refused(tmp_path):
    with pytest.raises(customop.LibraryError, match=r"none of its sources includes customop/"):
        c_library(tmp_path, "int unrelated;")


def test_a_tensor_made_at_namespace_scope_is_an_error_not_a_crash():
    with pytest.raises(customop.LibraryError, match="makes a tensor at namespace scope"):
        customop.load_inline(
            "early", "auto table = customop::zeros({4});", extra_cxx_cflags=["-O0"]
        )
