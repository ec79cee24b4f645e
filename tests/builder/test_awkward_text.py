"""Paths, flags and files as people really have them."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from customop.builder.dependencies import parse_depfile
from customop.errors import BuildError

NAMES = ["two words", "$(touch $MARK) `touch $MARK`;&|#:*", 'it\'s "q" a\\b,c=d {0}', "é中\udcff"]


@pytest.mark.parametrize("name", NAMES, ids=ascii)
def test_any_path_works_and_runs_nothing(project, compiler, name):
    project.setenv("MARK", str(project.scratch / "mark"))
    project.folder = project.folder / name
    project.setenv("CUSTOMOP_CACHE_DIR", str(project.cache / name))
    source = project.source("V + W", '#include "v.h"\n#include <w.h>', f"{name}.c")
    project.write(f"{name}/w.h", "#define W 10\n")
    for value in (1, 2, 2):
        project.write("v.h", f"#define V {value}\n")
        assert project.value(source, include_paths=project.folder / name) == value + 10
    assert len(project.compiled()) == 2
    assert not (project.scratch / "mark").exists()


def test_a_header_may_have_an_awkward_name(project, compiler):
    project.source("V", '#include "a $b #c:d é.h"')
    for value in (1, 2):
        project.write("a $b #c:d é.h", f"#define V {value}\n")
        assert project.value() == value


def test_a_flag_is_one_word_whatever_is_in_it(project):
    text = "it's $HOME; `x` \\\\ é"
    project.source("sizeof TEXT")
    assert project.value(cxx_flags=[f'-DTEXT="{text}"']) == len(text.encode())


def test_a_flag_for_another_program_is_passed_as_it_is(project):
    folder = project.write("inc/v.h", "#define V 1\n").parent
    project.source("V", "#include <v.h>")
    flags = {"cxx_flags": ["-Xpreprocessor", f"-I{folder}"], "link_flags": ["-Xlinker", "-L/"]}
    assert project.value(**flags) == 1


def test_flags_may_be_one_string(project):
    project.source("A + B")
    assert project.value(cxx_flags="-DA=1 '-DB=(2 + 3)'") == 6


def test_a_bom_crlf_and_latin_1_comments_change_nothing(project, compiler):
    source = project.source("V", '// caf@\n#include "v.h"')
    source.write_bytes(
        b"\xef\xbb\xbf" + source.read_bytes().replace(b"\n", b"\r\n").replace(b"@", b"\xe9")
    )
    project.write("inc/v.h", b"\xef\xbb\xbf#define V 1\r\n")
    assert project.value(include_paths=project.folder / "inc") == 1
    project.write("v.h", "#define V 2\n")
    assert project.value(include_paths=project.folder / "inc") == 2


def test_a_suffix_may_be_in_upper_case(project):
    assert project.value(project.source("sizeof 'a'", name="OP.CPP")) == 1


def test_compiler_output_need_not_be_utf_8(project):
    project.write("op.c", b"#error caf\xe9\n")
    with pytest.raises(BuildError, match="#error caf") as error:
        project.build()
    str(error.value).encode()


def test_sources_may_share_a_basename_be_listed_twice_or_be_headers(project):
    project.source("other()", "int other(void);", "a/op.c")
    project.write("b/op.c", "int other(void) { return 7; }\n")
    project.write("op.h", "")
    assert project.value("a/op.c", "b/op.c", "a/../b/op.c", "op.h") == 7
    assert project.compiled() == ["op.c"] * 2


@pytest.mark.parametrize("name", ["", "my-ops", "../up", "1st", "é", "a\n", "x" * 200])
def test_a_bad_name_is_refused(project, name):
    project.source(1)
    with pytest.raises(ValueError, match="must be an ASCII identifier"):
        project.build(name=name)
    assert not project.cache.exists()


@pytest.mark.parametrize(
    ("source", "options", "error", "text"),
    [
        ("line\nbreak.c", {}, ValueError, "cannot hold a line break"),
        ("op.c", {"cxx_flags": ["-DA\nrule x"]}, ValueError, "cannot hold a line break"),
        ("op.c", {"include_paths": ["a\nb"]}, ValueError, "cannot hold a line break"),
        ("op.c", {"cxx_flags": ["-I"]}, ValueError, "needs a folder"),
        ("op.c", {"cxx_flags": [3]}, TypeError, "flag must be str or Path, got int"),
        ("op.c", {"cxx_flags": {"cxx": ["-g"]}}, TypeError, "got dict"),
        ("op.o", {}, ValueError, "go in extra_ldflags"),
        ("op.h", {}, ValueError, "has no sources"),
        ("gone.c", {}, FileNotFoundError, r"no source file at /.*gone\.c"),
    ],
)
def test_bad_arguments_are_refused(project, source, options, error, text):
    project.source(1)
    with pytest.raises(error, match=text):
        project.build(source, **options)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text("ab \\#$:\té", min_size=1).map("/{}.h".format), min_size=1, max_size=4))
def test_depfiles_round_trip(paths):
    def quote(path):
        quoted, slashes = "", 0
        for character in path:
            quoted += {
                " ": "\\" * (slashes + 1),
                "\t": "\\" * (slashes + 1),
                "#": "\\",
                "$": "$",
            }.get(character, "")
            quoted += character
            slashes = slashes + 1 if character == "\\" else 0
        return quoted

    assert (
        parse_depfile("0.o: " + " \\\n ".join(map(quote, paths)) + f"{os.linesep}x.h:\n") == paths
    )
