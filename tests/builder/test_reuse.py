"""What has been built once is not built again."""

import os
import shutil
import subprocess

import pytest

from customop.builder import library_for
from customop.builder.cache import Cache
from customop.errors import BuildError


@pytest.fixture
def nested(project):
    """Builds a project with sources, headers and an archive in separate folders."""
    project.source("V + part()", '#include <v.h>\n#include "../part.h"', "src/op.c")
    project.write("include/v.h", "#include <stdint.h>\n#define V 1\n")
    project.write("part.h", "int part(void);\n")
    project.write("lib/part.c", "int part(void) { return 10; }\n")
    subprocess.run(
        "gcc -c part.c && ar rcs libpart.a part.o", shell=True, cwd=project.folder / "lib"
    )

    def value():
        folders = {"include_paths": project.folder / "include"}
        folders["library_paths"] = project.folder / "lib"
        return project.value("src/op.c", link_flags=["-lpart"], **folders)

    assert (value(), project.compiled()) == (11, ["op.c"])
    return value


def snapshot(folder):
    return {path: path.stat().st_ctime_ns for path in [folder, *folder.rglob("*")]}


def test_a_hit_writes_nothing_starts_nothing_and_imports_little(project):
    project.source(1, "#include <stdio.h>")
    project.build()
    before = snapshot(project.cache)
    setup = """
def audit(event, arguments):
    assert not event.startswith(("subprocess", "os.posix_spawn", "os.fork", "os.system")), event
    if event == "import":
        assert arguments[0] not in ("ninja", "filelock", "subprocess", "shutil"), arguments[0]
sys.addaudithook(audit)
"""
    assert project.value_elsewhere(setup=setup) == 1
    assert snapshot(project.cache) == before


def test_touching_and_unrelated_files_compile_nothing(project, nested):
    for path in project.folder.rglob("*"):
        os.utime(path, (1, 1))
    project.write("src/notes.txt", "")
    project.write("include/unused.h", "")
    assert (nested(), project.compiled()) == (11, [])


def test_a_reverted_edit_compiles_nothing(project):
    for source, header in [(1, 10), (2, 10), (2, 20), (1, 10), (2, 10)]:
        project.source(f"{source} + V", '#include "v.h"')
        project.write("v.h", f"#define V {header}\n")
        assert project.value() == source + header
    assert project.compiled() == ["op.c"] * 3


def test_a_moved_project_hits_and_is_watched_where_it_now_is(project, nested):
    project.setenv("CUSTOMOP_NO_BUILD", "1")
    (project.scratch / "deeper").mkdir()
    project.folder = project.folder.rename(project.scratch / "deeper" / "moved")
    assert nested() == 11
    project.setenv("CUSTOMOP_NO_BUILD", "0")
    assert (nested(), project.compiled()) == (11, [])
    project.write("include/v.h", "#define V 2\n")
    assert nested() == 12


def test_a_build_with_debug_information_follows_a_move(project):
    project.source(1)
    project.build(cxx_flags=["-g"])
    project.folder = project.folder.rename(project.scratch / "moved")
    assert os.fsencode(project.folder) in project.build(cxx_flags=["-g"]).read_bytes()


def test_a_cache_restored_from_a_tarball_elsewhere_hits(project, nested):
    packed = shutil.make_archive(project.scratch / "saved", "tar", project.cache)
    shutil.rmtree(project.cache)
    (project.scratch / "restored").mkdir()
    subprocess.run(["tar", "xf", packed, "-C", project.scratch / "restored"], check=True)
    project.setenv("CUSTOMOP_CACHE_DIR", str(project.scratch / "restored"))
    assert (nested(), project.compiled()) == (11, [])


def test_one_edit_among_thirty_files_compiles_one(project):
    names = [project.write(f"{n}.c", f"int f{n}(void) {{ return 1; }}\n") for n in range(29)]
    project.write("7.c", '#include "seven.h"\n')
    project.write("seven.h", "int f7(void) { return 1; }\n")
    head = "".join(f"int f{n}(void);" for n in range(29))
    names.append(project.source("+".join(f"f{n}()" for n in range(29)), head))
    assert (project.value(*names), len(project.compiled())) == (29, 30)
    project.write("3.c", "int f3(void) { return 2; }\n")
    assert (project.value(*names), project.compiled()) == (30, ["3.c"])
    project.write("seven.h", "int f7(void) { return 2; }\n")
    assert (project.value(*names), project.compiled()) == (31, ["7.c"])


def test_files_that_compiled_are_kept_when_another_fails(project):
    project.source(1)
    project.write("other.c", "broken")
    with pytest.raises(BuildError):
        project.build("op.c", "other.c")
    project.compiled()
    project.write("other.c", "int mended;")
    assert (project.value("op.c", "other.c"), project.compiled()) == (1, ["other.c"])


def test_a_build_for_an_older_cpu_serves_a_newer_one_but_not_the_reverse(project):
    project.source(
        "V", "#if __AVX2__\n#define V 3\n#elif __SSE4_2__\n#define V 2\n#else\n#define V 1\n#endif"
    )
    assert [project.value(cpu_level=level) for level in (2, 3, 1, 2)] == [2, 2, 1, 2]
    library_for(project.spec(cpu_level=3), Cache.at(), exact=True)
    assert project.value(cpu_level=4) == 3


def test_verbose_says_why_it_builds(project, capsys):
    def reason(**options):
        project.build(verbose=True, include_paths=project.folder / "inc", **options)
        return capsys.readouterr().err.partition("\n")[0]

    source = project.source(1, '#include "v.h"')
    header = project.write("inc/v.h", "")
    assert reason().startswith("building lib: it has not been built")
    assert reason() == ""
    header.write_text("// edited\n")
    assert reason() == f"building lib: {header} changed"
    shadow = project.write("v.h", "// nearer\n")
    assert reason() == f"building lib: {shadow} is new"
    project.source(2)
    assert reason() == f"building lib: {source} changed"
    assert "the C++ flags changed from" in reason(cxx_flags=["-O1"])
    project.wrap("clang++")
    assert reason() == "building lib: the C++ compiler changed"


def test_no_build_needs_no_compiler_and_none_of_its_headers(project):
    project.source("V", "#include <v.h>")
    headers = project.write("../toolchain/v.h", "#define V 1\n").parent
    project.wrap(f"g++ -isystem {headers}")
    project.build()
    shutil.rmtree(headers)
    project.wrapper.unlink()
    project.setenv("PATH", "")
    project.setenv("CUSTOMOP_NO_BUILD", "1")
    assert project.value() == 1


def test_no_build_says_what_differed(project):
    project.source(1, '#include "v.h"')
    header = project.write("v.h", "")
    project.build()
    project.setenv("CUSTOMOP_NO_BUILD", "1")
    before = snapshot(project.cache)
    with pytest.raises(BuildError, match=r'C\+\+ flags changed from \[\] to \["-O1"\]'):
        project.build(cxx_flags=["-O1"])
    header.write_text("// edited\n")
    with pytest.raises(BuildError, match=rf"{header} changed\. CUSTOMOP_NO_BUILD is set"):
        project.build()
    assert snapshot(project.cache) == before
