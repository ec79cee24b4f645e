"""The code that runs is the code on disk."""

import ctypes
import os
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from customop import errors
from customop.builder import lookup, toolchain, watch


def rewrite_unseen(path, old, new):
    """Edit in place, keeping the size, mtime and inode."""
    status = path.stat()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def archive(project, path, value, flags="rcs"):
    part = project.write("part.c", f"int part(void) {{ return {value}; }}\n")
    subprocess.run(["gcc", "-fPIC", "-c", part, "-o", part.with_suffix(".o")], check=True)
    (project.folder / path).parent.mkdir(exist_ok=True)
    subprocess.run(["ar", flags, project.folder / path, part.with_suffix(".o")], check=True)


def test_an_edit_is_seen_and_the_old_handle_keeps_its_code(project):
    project.source(1)
    old = ctypes.CDLL(project.build())
    project.source(2)
    assert (project.value(), old.customop_value()) == (2, 1)


def test_a_header_edit_is_seen_by_a_new_process(project):
    project.source("V", '#include "v.h"')
    project.write("v.h", "#define V 1\n")
    assert project.value_elsewhere() == 1
    project.write("v.h", "#define V 2\n")
    assert project.value_elsewhere() == 2


@pytest.mark.parametrize("age", [0, 0.05], ids=["just written", "settled"])
def test_edits_that_keep_size_and_mtime_are_seen(project, age):
    source = project.source("V + 10", '#include "v.h"')
    header = project.write("v.h", "#define V 1\n")
    time.sleep(age)
    assert project.value() == 11
    rewrite_unseen(source, "10", "20")
    assert project.value() == 21
    rewrite_unseen(header, "1", "2")
    assert project.value() == 22


@pytest.mark.parametrize("flag", ["-I", "-isystem", "-iquote", "-idirafter"])
def test_nested_headers_are_followed_through_each_kind_of_folder(project, compiler, flag):
    project.source("V", '#include "outer.h"')
    project.write("../inc/outer.h", '#include "deep/inner.cuh"\n')
    flags = [flag, project.scratch / "inc"]
    for value in (1, 2):
        project.write("../inc/deep/inner.cuh", f"#define V {value}\n")
        assert project.value(cxx_flags=flags) == value


def test_a_new_header_shadows_an_old_one(project, compiler):
    project.source("V", '#include "sub/v.h"')
    folders = [project.folder / name for name in ("missing", "empty", "last")]
    folders[1].mkdir()
    for value, folder in enumerate(["last", "empty", "missing", "."]):
        project.write(f"{folder}/sub/v.h", f"#define V {value}\n")
        assert project.value(include_paths=folders) == value
    (project.folder / "sub/v.h").unlink()
    assert project.value(include_paths=folders) == 2


def test_a_new_header_shadows_one_that_a_system_header_includes(project):
    project.source("V", "#include <stdint.h>\n#ifndef V\n#define V 1\n#endif")
    assert project.value(include_paths=project.folder) == 1
    project.write("features.h", "#include_next <features.h>\n#define V 2\n")
    assert project.value(include_paths=project.folder) == 2


def test_a_header_named_by_a_macro_can_be_shadowed(project):
    project.source("V", '#define NAME "v.h"\n#include NAME')
    for value, folder in enumerate(["inc", "."]):
        project.write(f"{folder}/v.h", f"#define V {value}\n")
        assert project.value(include_paths=project.folder / "inc") == value


def test_has_include_follows_the_file(project):
    project.source("V", '#if __has_include("x.h")\n#define V 1\n#else\n#define V 0\n#endif')
    assert project.value() == 0
    header = project.write("x.h", "// never included\n")
    assert project.value() == 1
    header.unlink()
    assert project.value() == 0


def test_a_copy_that_pragma_once_skipped_is_watched(project):
    project.source("V", '#include "a/v.h"\n#include "b/v.h"')
    first = project.write("a/v.h", "#pragma once\n#define V 1\n")
    shutil.copytree(first.parent, project.folder / "b")
    assert project.value() == 1
    project.write("b/v.h", "#undef V\n#define V 2\n")
    assert project.value() == 2


def test_a_link_to_a_system_folder_can_be_retargeted(project):
    project.source("V", "#include <v.h>")
    link = project.folder / "the-current-version"
    for value in (1, 2):
        project.write(f"{value}/v.h", f"#define V {value}\n")
        link.unlink(missing_ok=True)
        link.symlink_to(str(value))
        assert project.value(cxx_flags=["-isystem", link]) == value


def test_a_folder_that_was_a_duplicate_can_come_to_shadow(project):
    project.source("V", "#include <v.h>")
    folders = [project.folder / name for name in ("first", "link", "last")]
    folders[0].mkdir()
    folders[1].symlink_to("first")
    project.write("last/v.h", "#define V 1\n")
    assert project.value(include_paths=folders) == 1
    folders[1].unlink()
    project.write("link/v.h", "#define V 2\n")
    assert project.value(include_paths=folders) == 2


@pytest.mark.parametrize("variable", ["CPATH", "C_INCLUDE_PATH"])
def test_include_variables_count(project, variable):
    project.source("V", "#include <v.h>")
    for value, folder in [(1, "a"), (2, "b"), (3, "b")]:
        project.setenv(variable, str(project.write(f"{folder}/v.h", f"#define V {value}").parent))
        assert project.value() == value


def test_flags_and_the_files_that_they_name_count(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.source("V")
    for value in (1, 2):
        project.write("flags.txt", f"-DV={value}")
        project.write("forced.h", f"#define V {value}")
        for flags in ([f"-DV={value}"], ["@flags.txt"], ["-include", "forced.h"]):
            assert project.value(cxx_flags=flags) == value


@pytest.mark.parametrize(
    ("flags", "kind"),
    [
        (["lib/libpart.a"], "rcs"),
        (["-Llib", "-lpart"], "rcs"),
        (["-Llib", "-lpart"], "rcsT"),
        (["-fuse-ld=bfd", "-Llib", "-lpart"], "rcsT"),
        (["-Wl,--whole-archive,lib/libpart.a,--no-whole-archive"], "rcs"),
    ],
)
def test_a_linked_archive_counts(project, monkeypatch, flags, kind):
    monkeypatch.chdir(project.folder)
    project.source("part()", "int part(void);")
    for value in (1, 2):
        archive(project, "lib/libpart.a", value, kind)
        assert project.value(link_flags=flags) == value
    assert project.compiled() == ["op.c"]


@pytest.mark.parametrize("path", ["libpart.a", "lib/libpart.a"])
def test_an_archive_inside_a_flag_is_watched_where_the_flag_says(project, path):
    project.source("part()", "int part(void);")
    archive(project, path, 1)
    flags = [f"-Wl,{project.folder / path}"]
    assert project.value(link_flags=flags) == 1
    shutil.copytree(project.folder, project.scratch / "clone")
    archive(project, path, 2)
    project.setenv("CUSTOMOP_NO_BUILD", "1")
    with pytest.raises(errors.BuildError, match=r"libpart\.a changed"):
        project.build("../clone/op.c", link_flags=flags)


def test_a_new_archive_shadows_an_old_one(project):
    project.source("part()", "int part(void);")
    folders = [project.folder / "first", project.folder / "second"]
    for value, folder in enumerate(reversed(folders)):
        archive(project, folder / "libpart.a", value)
        assert project.value(link_flags=["-lpart"], library_paths=folders) == value


@pytest.mark.parametrize("how", ["script", "link", "variable"])
def test_another_compiler_behind_the_same_path_counts(project, how):
    project.source("V", "#ifdef __clang__\n#define V 2\n#else\n#define V 1\n#endif")
    link = project.scratch / "current"
    for name, value in [("clang++", 2), ("g++", 1), ("clang++", 2)]:
        link.unlink(missing_ok=True)
        link.symlink_to(shutil.which(name))
        project.setenv("REAL", name)
        project.wrap({"script": name, "link": link, "variable": "$REAL"}[how])
        assert project.value() == value
    assert project.compiled() == ["op.c"] * 2


def test_a_new_compiler_proper_behind_the_same_driver_counts(project):
    real = subprocess.check_output(["g++", "-print-prog-name=cc1"], text=True).strip()
    project.setenv("COMPILER_PATH", str(project.folder / "parts"))
    project.source("V")
    for value in (1, 2):
        project.write("parts/cc1", f'#!/bin/sh\nexec {real} -DV={value} "$@"\n').chmod(0o755)
        assert project.value() == value


def test_a_native_build_is_for_one_cpu_model(project, monkeypatch):
    project.source(1)
    for model in ("one", "another", "one"):
        monkeypatch.setattr(lookup, "cpu_model", lambda model=model: model)
        project.build(cxx_flags=["-march=native"])
    assert project.compiled() == ["op.c"] * 2


def test_two_projects_may_share_a_name_and_a_source(project):
    for value in (1, 2):
        project.source("V", '#include "v.h"', f"{value}/op.c")
        project.write(f"{value}/v.h", f"#define V {value}\n")
    assert [project.value(f"{value}/op.c") for value in (1, 2, 1, 2)] == [1, 2, 1, 2]
    assert project.compiled() == ["op.c"] * 2


@pytest.mark.parametrize("how", ["include", "macro", "variable"])
def test_a_clone_that_still_reads_the_original_follows_it(project, how):
    header = project.write("inc/v.h", "#define V 1\n")
    heads = {"include": f'#include "{header}"', "macro": "#include H", "variable": "#include <v.h>"}
    project.source("V", heads[how])
    flags = [f'-DH="{header}"'] if how == "macro" else []
    if how == "variable":
        project.setenv("CPATH", str(header.parent))
    assert project.value(cxx_flags=flags) == 1
    shutil.copytree(project.folder, project.scratch / "clone")
    header.write_text("#define V 2\n")
    assert project.value("../clone/op.c", cxx_flags=flags) == 2


def swap_folder(project):
    (project.folder / "inc").rename(project.folder / "old")
    (project.folder / "other").rename(project.folder / "inc")


EDITS = {
    "source": lambda project: rewrite_unseen(project.folder / "op.c", "V + 0", "V + 1"),
    "header": lambda project: rewrite_unseen(project.folder / "inc/v.h", "1", "2"),
    "shadow": lambda project: project.write("v.h", "#define V 2\n"),
    "folder": swap_folder,
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_after_the_compiler_has_read_the_file_is_seen(project, edit):
    project.source("V + 0", '#include "v.h"')
    project.write("inc/v.h", "#define V 1\n")
    project.write("other/v.h", "#define V 2\n")
    gate = project.gate(when="after")
    with ThreadPoolExecutor() as pool:
        value = pool.submit(project.value, include_paths=project.folder / "inc")
        gate.reached()
        EDITS[edit](project)
        gate.open()
        assert value.result() == 2


def test_a_header_deleted_after_it_was_read_is_seen(project):
    project.source("V", '#include "v.h"')
    project.write("inc/v.h", "#define V 2\n")
    project.wrap("g++", after=f"rm -f {project.write('v.h', '#define V 1')}")
    assert project.value(include_paths=project.folder / "inc") == 2


def test_a_folder_swapped_during_the_build_spoils_every_file_that_read_it(project):
    project.source("V + other()", "#include <v.h>\nint other(void);")
    project.write("other.c", "#include <v.h>\nint other(void) { return 10 * V; }")
    project.write("inc/v.h", "#define V 1\n")
    project.write("other/v.h", "#define V 2\n")
    project.setenv("MAX_JOBS", "1")
    swap = "[ -e first ] && [ -e other ] && mv inc old && mv other inc; touch first"
    project.wrap("g++", after=f"cd {project.folder}; {swap}")
    assert project.value("op.c", "other.c", include_paths=project.folder / "inc") == 22


def test_an_edit_that_is_undone_during_the_build_is_not_kept(project):
    project.source("V", '#include "v.h"')
    header = project.write("v.h", "#define V 1\n")
    once = project.write("once", "")
    project.wrap(
        "g++",
        before=f"[ -e {once} ] && echo '#define V 2' > {header}",
        after=f"[ -e {once} ] && echo '#define V 1' > {header}; rm -f {once}",
    )
    assert project.value() == 1


def test_a_file_that_never_stands_still_is_named(project):
    project.source(1, '#include "v.h"')
    project.wrap("g++", after=f"echo >> {project.write('v.h', '')}")
    with pytest.raises(errors.BuildError, match=r"out of date after 5 builds: .*v\.h changed"):
        project.build()


def test_files_dated_in_the_future_still_build(project, monkeypatch):
    now = time.time_ns
    monkeypatch.setattr(watch.time, "time_ns", lambda: now() - 600 * 10**9)
    project.source("V", '#include "v.h"')
    for value in (1, 2):
        project.write("v.h", f"#define V {value}\n")
        assert project.value() == value


def test_ccache_is_used_and_does_not_hide_a_shadowing_header(project):
    project.setenv("CXX", "ccache g++")
    project.setenv("CCACHE_DIR", str(project.scratch / "ccache"))
    project.setenv("CCACHE_SLOPPINESS", "include_file_mtime,include_file_ctime")
    project.source("V", '#include "v.h"')
    for value, folder in enumerate(["inc", "."]):
        project.write(f"{folder}/v.h", f"#define V {value}\n")
        assert project.value(include_paths=project.folder / "inc") == value
    shutil.rmtree(project.cache)
    assert project.value(include_paths=project.folder / "inc") == 1
    statistics = subprocess.check_output(["ccache", "--print-stats"], text=True)
    assert "preprocessed_cache_hit\t1\n" in statistics


def test_sccache_gets_no_direct_mode_and_a_temporary_folder_that_lasts(project):
    said = project.scratch / "said"
    double = project.write("sccache", f'#!/bin/sh\necho $SCCACHE_DIRECT $TMPDIR >{said}\nexec "$@"')
    double.chmod(0o755)
    project.setenv("CXX", f"{double} g++")
    project.setenv("TMPDIR", str(project.scratch))
    project.source(1)
    project.build()
    assert said.read_text() == f"false {project.scratch}\n"


def test_the_compiler_that_a_link_to_ccache_stands_for_counts(project):
    project.setenv("CCACHE_DIR", str(project.scratch / "ccache"))
    project.source("V", "#ifdef __clang__\n#define V 2\n#else\n#define V 1\n#endif")
    for value, name in enumerate(["g++", "clang++"], 1):
        (link := project.scratch / name).symlink_to(shutil.which("ccache"))
        project.setenv("CXX", str(link))
        assert project.value() == value


@pytest.mark.parametrize("flags", ["-MMD", "-MMD -MP -MF x.d -MTx", "-Wp,-MD,x.d"])
def test_the_users_own_depfile_flags_hide_no_header(project, flags):
    project.source("V", "#include <v.h>")
    for value in (1, 2):
        header = project.write("inc/v.h", f"#define V {value}\n")
        assert project.value(cxx_flags=[*flags.split(), "-isystem", header.parent]) == value


def test_a_wrappers_own_depfile_flag_hides_no_header(project, compiler):
    project.wrap(f"{compiler} -MMD")
    project.source("V", "#include <v.h>")
    for value in (1, 2):
        header = project.write("inc/v.h", f"#define V {value}\n")
        assert project.value(cxx_flags=["-isystem", header.parent]) == value


def test_flags_that_a_wrapper_takes_from_a_variable_count(project):
    project.wrap("g++ $MORE_FLAGS")
    project.source("V")
    for value in (1, 2):
        project.setenv("MORE_FLAGS", f"-DV={value}")
        assert project.value() == value


def test_a_wrapper_that_is_run_by_its_shell_counts(project):
    project.source("V")
    for value in (1, 2):
        script = project.write("wrap.sh", f'exec g++ -DV={value} "$@"')
        project.setenv("CXX", f"sh {script}")
        assert project.value() == value


def test_a_wrappers_native_build_is_for_one_cpu_model(project, monkeypatch):
    project.wrap("g++ -march=native")
    project.source(1)
    for model in ("one", "other", "one"):
        monkeypatch.setattr(toolchain, "cpu_model", lambda model=model: model)
        project.build()
    assert project.compiled() == ["op.c"] * 2


def test_response_files_are_followed_into_others_and_from_cxx(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.source("A + B")
    project.write("outer", "@inner")
    project.setenv("CXX", "g++ @own")
    for a, b in [(1, 10), (2, 10), (2, 20)]:
        project.write("inner", f"'-DA=({a} + 0)'\r\n")
        project.write("own", f"-DB={b}")
        assert project.value(cxx_flags=["@outer"]) == a + b
    project.write("inner", "@outer")
    with pytest.raises(ValueError, match="outer names itself"):
        project.value(cxx_flags=["@outer"])


@pytest.mark.parametrize("flags", ["-includev.h", "--include=v.h", "'-I .' -include v.h"])
def test_a_relative_path_inside_a_flag_is_found_and_watched(project, monkeypatch, flags):
    monkeypatch.chdir(project.folder)
    project.source("V")
    for value in (1, 2):
        project.write("v.h", f"#define V {value}\n")
        assert project.value(cxx_flags=flags) == value


@pytest.mark.parametrize(
    "flags",
    ["-Wp,-Iinc", "-Wp,-DX,-isystem,inc", "-Xpreprocessor -Iinc", "--include-directory=inc"],
)
def test_a_relative_folder_inside_a_flag_is_found_and_watched(project, monkeypatch, flags):
    monkeypatch.chdir(project.folder)
    project.source("V", "#include <v.h>")
    for value in (1, 2):
        project.write("inc/v.h", f"#define V {value}\n")
        assert project.value(cxx_flags=flags) == value


# As sccache does, it gives back the object that it has for a source, unless told not to.
FORGETFUL = """#!/bin/sh
"$@" || exit
case "$*" in *" 0.o")
  if [ -z "$SCCACHE_RECACHE" ] && [ -e "$0.o" ]; then cp "$0.o" 0.o; else cp 0.o "$0.o"; fi
esac
"""


@pytest.mark.parametrize("behind_sccache", [False, True])
def test_a_file_that_the_assembler_embeds_is_watched(project, behind_sccache):
    if behind_sccache:
        (double := project.write("sccache", FORGETFUL)).chmod(0o755)
        project.setenv("CXX", f"{double} g++")
    embed = r'__asm__(".pushsection .rodata\ntable: .incbin \"table.bin\"\n.popsection");'
    project.source("table[0]", f"{embed}\nextern const char table[];")
    for value in (1, 2):
        project.write("table.bin", bytes([value]))
        assert project.value(include_paths=project.folder) == value


@pytest.mark.parametrize(("head", "flags"), [('#define H "x.h"', []), ("", ['-DH="x.h"'])])
def test_has_include_follows_a_file_that_a_macro_names(project, head, flags):
    project.source("V", f"{head}\n#if __has_include(H)\n#define V 1\n#else\n#define V 0\n#endif")
    assert project.value(cxx_flags=flags) == 0
    project.write("x.h", "")
    assert project.value(cxx_flags=flags) == 1


def test_the_users_own_precompiled_header_is_watched(project):
    project.source("V", '#include "v.h"')
    for value in (1, 2):
        header = project.write("v.h", f"#define V {value}\n")
        subprocess.run(["gcc", "-O3", "-fPIC", "-pthread", "-fwrapv", header], check=True)
        assert project.value() == value


def test_a_source_among_the_link_flags_is_refused_as_its_headers_would_go_unseen(project):
    with pytest.raises(ValueError, match="list it in sources"):
        project.spec(link_flags=[project.source(1)])
