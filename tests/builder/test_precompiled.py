"""Precompiled headers speed up rebuilds, and change nothing else."""

import os
import shutil
from pathlib import Path

import pytest

from customop.builder import spec as spec_module
from customop.builder.cache import Cache
from customop.builder.precompiled import opening_includes
from customop.builder.spec import INCLUDE, Source

OURS = '#include "customop/extension.h"\n'


@pytest.fixture
def header(project, monkeypatch):
    """A small stand-in for our header, which tests may edit."""
    text = (
        "#pragma once\n#include <stdint.h>\n#ifdef EARLY\n#define V 9\n#else\n#define V 1\n#endif\n"
    )
    path = project.write(project.scratch / "include/customop/extension.h", text)
    monkeypatch.setattr(spec_module, "INCLUDE", str(path.parents[1]))
    return path


def precompiled():
    return list(Path(Cache.at().path("headers")).glob("*/*.gch"))


@pytest.fixture
def edit(project, header):
    """Edits the source and returns V, after two builds have left a precompiled header."""
    count = iter(range(100))

    def edit(head=OURS, **options):
        number = next(count)
        project.source(f"V + 10 * {number}", head, "op.cc")
        return project.value("op.cc", **options) - 10 * number

    return edit


def test_the_second_build_precompiles_and_the_third_uses_it(project, compiler, edit, capsys):
    assert (edit(), len(precompiled())) == (1, 0)
    assert (edit(), len(precompiled())) == (1, 1)
    assert edit(verbose=True) == 1
    assert "-include prefix-0.h" in capsys.readouterr().err
    assert project.compiled() == ["op.cc"] * 3


def test_the_compiler_accepts_our_real_headers_precompiled(project, compiler, capsys):
    for value in range(3):
        project.source(
            value, '// Licence\n#include <cmath>\n#include "paddle/extension.h"', "op.cc"
        )
        assert project.value("op.cc", cxx_flags=["-H"], verbose=True) == value
        said = capsys.readouterr().err
    assert "-include prefix-0.h" in said
    assert "customop/tensor.h" not in said


def test_many_sources_share_one_from_the_first_build(project, header, capsys):
    project.setenv("MAX_JOBS", "1")
    names = [project.write(f"{n}.cc", OURS) for n in range(2)]
    assert project.value(*names, project.source("V", OURS, "op.cc"), verbose=True) == 1
    assert capsys.readouterr().err.count("-include prefix-0.h") == 3


def test_it_never_goes_stale(project, compiler, header, edit):
    assert [edit() for _ in range(3)] == [1, 1, 1]
    os.utime(header, (1, 1))
    assert edit() == 1
    assert project.compiled() == ["op.cc"] * 4
    header.write_text(header.read_text().replace("V 1", "V 2"))
    assert project.value("op.cc") == 32
    assert [edit(), edit()] == [2, 2]
    project.write("customop/extension.h", "#define V 3\n")
    assert [project.value("op.cc"), edit()] == [53, 3]


def test_it_never_changes_what_a_source_means(project, compiler, edit):
    assert [edit() for _ in range(3)] == [1, 1, 1]
    assert edit("#define EARLY\n" + OURS) == 9
    assert edit(cxx_flags=["-DEARLY"]) == 9
    forced = project.write("early.h", "#define EARLY\n")
    assert [edit(cxx_flags=["-include", forced]) for _ in range(3)] == [9, 9, 9]


def test_a_damaged_one_is_not_used(project, edit):
    assert [edit(), edit()] == [1, 1]
    os.truncate(precompiled()[0], 5000)
    assert edit() == 1


def test_a_build_goes_on_if_the_compiler_rejects_it(project, edit):
    rejection = "case $* in *prefix-0.h*) echo 'error: malformed AST file'; exit 1;; esac"
    project.wrap("g++", before=rejection)
    assert [edit() for _ in range(3)] == [1, 1, 1]


def test_a_build_goes_on_if_a_launcher_cannot_preprocess_with_it(project, edit):
    project.wrap("clang++", before='clang++ "$@" -E || exit')
    assert [edit() for _ in range(3)] == [1, 1, 1]


def test_one_in_a_copied_cache_is_used(project, compiler, edit):
    assert [edit(), edit()] == [1, 1]
    project.setenv("CUSTOMOP_CACHE_DIR", str(shutil.move(project.cache, project.scratch / "new")))
    assert (edit(), project.compiled()) == (1, ["op.cc"] * 3)


def test_our_headers_do_not_depend_on_the_librarys_name():
    """One precompiled header serves every library, so it is built without that macro."""
    headers = list(Path(INCLUDE).rglob("*.h"))
    assert headers
    assert [path for path in headers if "PADDLE_EXTENSION_NAME" in path.read_text()] == []


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("\ufeff/* a */ // b\r\n#include <map>\r\n# include <paddle/extension.h>", "map paddle"),
        (OURS + '#include "mine.h"\n#include <map>\n', "customop"),
        (OURS + "#include <table.def>\n#include <map>\n", "customop"),
        (OURS + "// continued \\\n#include <map>\n", "customop"),
        ("/* *\\\n/\n#define A /* */\n" + OURS, ""),
        ("/*\n" + OURS + "*/", ""),
        ("#if 0\n" + OURS + "#endif", ""),
        ("#include <map>\n", ""),
    ],
)
def test_only_the_opening_includes_count(project, text, names):
    found = opening_includes(Source(str(project.write("op.cc", text))), ()) or ""
    assert found.replace("/extension.h", "") == "".join(f"#include <{n}>\n" for n in names.split())
