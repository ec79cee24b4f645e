"""Errors, advice and progress."""

import os
import pty
import re
import shutil
import sys
from pathlib import Path

import pytest

from customop.builder import progress
from customop.builder.jobs import job_count
from customop.errors import BuildError


def failure(project, *names, **options):
    with pytest.raises(BuildError) as error:
        project.build(*names, **options)
    return str(error.value).splitlines()


def test_an_error_opens_at_the_users_line_and_ends_with_the_log(project, compiler):
    project.folder = project.folder / "a$b"
    errors = "".join(f"int v{n} = missing{n};\n" for n in range(19))
    source = project.write("op.c", "#warning first\n" + errors)
    lines = failure(project)
    assert lines[0].startswith(f"{source}:2:")
    assert "missing0" in lines[0]
    assert len(lines) < 45
    assert "missing18" in Path(lines[-1].removeprefix("Full log: ")).read_text()


@pytest.mark.parametrize("use", ["int x = twice<void*>(0);", "int x = BROKEN;"])
def test_an_error_inside_a_system_header_is_traced_to_the_users_line(project, compiler, use):
    text = "template <class T> int twice(T t) { return t * 2; }\n#define BROKEN nothing\n"
    project.wrap(
        f"{compiler} -I {project.write(project.scratch / 'system/library.h', text).parent}"
    )
    source = project.write("op.cc", f"#include <library.h>\n\n{use}\n")
    first = failure(project, "op.cc")[0]
    assert first.startswith(f"{source}:3:")
    assert "error" in first


def test_link_errors_name_sources_and_functions(project):
    paths = [project.write(name, "int twice(float) { return 1; }\n") for name in ("a.cc", "b.cc")]
    text = "\n".join(failure(project, *paths, link_flags=["-lm"]))
    assert text.startswith("linking lib failed:")
    assert all(part in text for part in ("twice(float)", *map(str, paths)))
    assert "extra_library_paths" in "\n".join(failure(project, "a.cc", link_flags=["-lnothing"]))


@pytest.mark.parametrize(
    ("variable", "value", "text"),
    [
        ("CXX", "no-such-c++ -g", "no-such-c++ is not a program. Install g++"),
        ("CXX", "g++ 'open", "which is not a command"),
        ("CXX", "false", "failed and printed nothing"),
        ("MAX_JOBS", "many", "MAX_JOBS must be a whole number above 0, got 'many'"),
        ("CUSTOMOP_CACHE_LIMIT", "big", "CUSTOMOP_CACHE_LIMIT: 'big' is not a size"),
    ],
)
def test_a_bad_setting_is_named(project, variable, value, text):
    project.source(1)
    project.setenv(variable, value)
    assert text in failure(project)[0]


def test_a_machine_with_no_compiler_is_told_how_to_get_one(project):
    project.source(1)
    project.setenv("CXX", "")
    project.setenv("PATH", str(project.folder))
    assert "there is no C++ compiler" in failure(project)[0]


def test_neither_ninja_nor_gold_need_be_on_the_path(project):
    project.source(7)
    for name in ("g++", "as", "ld"):
        (project.folder / name).symlink_to(shutil.which(name))
    project.setenv("CXX", "")
    project.setenv("PATH", str(project.folder))
    assert project.value() == 7


def test_a_slow_build_shows_progress_on_a_terminal_and_nothing_in_a_log(project):
    project.source(7, "#warning unheard")
    project.source(8, name="other.c")
    gate = project.gate()
    logged = project.start()
    gate.reached()
    terminal, device = pty.openpty()
    watched = project.start("other.c", stderr=device)
    os.close(device)
    assert os.read(terminal, 1000).startswith(b"\rcustomop: lib: compiling")
    gate.open()
    assert logged.communicate() == ("7\n", "")
    assert watched.communicate()[0] == "8\n"
    os.close(terminal)


def test_a_notebook_is_shown_progress_which_is_then_erased(project, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    project.source(7)
    project.build()
    assert re.fullmatch(r"(\rcustomop: lib: [^\r\n]+)+\r +\r", capsys.readouterr().err)


def test_verbose_shows_commands_and_warnings(project, capsys):
    project.source(7, "#warning heard")
    project.build(verbose=True)
    said = capsys.readouterr().err
    assert all(part in said for part in ("-O3", "warning: #warning heard", "-shared"))


@pytest.mark.parametrize(
    ("files", "jobs"),
    [
        ({"cpu.max": "max 100000", "memory.max": "max"}, 6),
        ({"pod/job/cpu.max": "250000 100000"}, 3),
        ({"pod/memory.max": str(2 << 30)}, 2),
        ({"memory.max": "1000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 6),
        ({"memory/memory.limit_in_bytes": str(4 << 30)}, 4),
    ],
)
def test_jobs_fit_a_containers_limits(project, monkeypatch, files, jobs):
    monkeypatch.delenv("MAX_JOBS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(6)))
    monkeypatch.setattr(os, "sysconf", lambda _: 1 << 20)
    for name, text in files.items():
        project.write(name, text)
    assert job_count(project.folder, project.write("own", "0::/pod/job\n")) == jobs


def test_colours_do_not_hide_the_place_of_an_error(project):
    source = project.source("oops")
    with pytest.raises(BuildError) as caught:
        project.build(cxx_flags=["-fdiagnostics-color=always"])
    assert str(caught.value).startswith(f"{source}:2:")


def test_a_c_compiler_in_cxx_is_named(project):
    project.wrap("gcc")
    project.source(
        "f()", "int g(); int f() { try { return g(); } catch (...) { return 0; } }", "a.cc"
    )
    assert "CXX is a C compiler. Set it to g++ or clang++." in failure(project, "a.cc")
