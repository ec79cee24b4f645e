"""Which sources pay for pybind11, and that their modules are never stale."""

import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

import customop
from customop.builder import lookup
from customop.builder.python import python_sources
from customop.builder.spec import make_spec, source_files

MODULE = """
struct Box { int padding[NUMBER]; int value = NUMBER; };
PYBIND11_MODULE(boxes, m) {
  py::class_<Box>(m, "Box").def(py::init<>());
  m.def("open", [](const Box& box) { return box.value; });
  m.def_submodule("inner").def("number", [] { return NUMBER; });
  m.attr("_number") = NUMBER;
}
"""


def source(number):
    return '#include "customop/extension.h"\n' + MODULE.replace("NUMBER", str(number))


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_an_edit_gives_new_code_and_the_old_module_keeps_its_own(monkeypatch):
    old, new = (customop.load_inline("boxes", source(n), extra_cxx_cflags=["-O0"]) for n in (1, 2))
    for number, module in (1, old), (2, new):
        assert (module.open(module.Box()), module.inner.number()) == (number, number)
    with pytest.raises(TypeError, match="incompatible function arguments"):
        new.open(old.Box())
    assert customop.load_library(old.__file__).Box is old.Box

    monkeypatch.setenv("CUSTOMOP_NO_BUILD", "1")
    assert customop.load_inline("boxes", source(1), extra_cxx_cflags=["-O0"]) is old
    monkeypatch.setattr(lookup, "PYTHON", "cpython-399")
    with pytest.raises(customop.BuildError, match=r"a module for cpython-3.* this is cpython-399"):
        customop.load_inline("boxes", source(2), extra_cxx_cflags=["-O0"])


@pytest.mark.filterwarnings("ignore:setup.py install is deprecated")
def test_a_wheel_with_a_module_is_tied_to_this_python_and_imports():
    Path("boxes.cc").write_text(source(3))
    Path("setup.py").touch()
    extension = customop.CppExtension(["boxes.cc"], cpu_levels=[1], extra_compile_args=["-O0"])
    customop.setup(
        name="boxes",
        ext_modules=extension,
        script_name="setup.py",
        script_args=["-q", "bdist_wheel"],
    )
    (wheel,) = Path("dist").glob("*.whl")
    assert "-cp{0}{1}-cp{0}{1}-".format(*sys.version_info) in wheel.name
    zipfile.ZipFile(wheel).extractall("site")
    assert (
        "def __getattr__(name: str) -> _typing.Any" in Path("site/boxes/__init__.pyi").read_text()
    )
    script = """if True:
        import sys
        sys.path.append("site")
        from boxes.inner import number
        import boxes
        print(number(), boxes._number, boxes.open(boxes.Box()), boxes.Box.__module__)
    """
    assert subprocess.check_output([sys.executable, "-c", script]) == b"3 3 3 boxes\n"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a.cc": "PYBIND11_MODULE(a, m) {}", "b.cc": "int b;"}, ["a.cc"]),
        ({"a.cc": "PYBIND11_MODULE(a, m) {}", "b.cc": "void b(py::module_& m);"}, ["a.cc", "b.cc"]),
        ({"a.cc": '#include "a.h"', "a.h": '#include "a.h"\n#include <pybind11/stl.h>'}, ["a.cc"]),
        ({"a.cc": '#include "paddle/utils/pybind.h"'}, ["a.cc"]),
        ({"a.cc": '#include "paddle/extension.h"\nnamespace py { int a; } int b = py::a;'}, []),
        ({"a.cc": "// PYBIND11_MODULE(a, m)\n/*\n#include <Python.h>\n*/"}, []),
    ],
)
def test_only_sources_that_use_python_pay_for_it(files, expected):
    for name, text in files.items():
        Path(name).write_text(text)
    spec = make_spec("some", source_files(name for name in files if name.endswith(".cc")))
    assert sorted(Path(each.path).name for each in python_sources(spec)) == expected


def test_missing_python_headers_are_named_with_the_fix(monkeypatch, tmp_path):
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(tmp_path))
    with pytest.raises(customop.BuildError, match=r"there is no Python\.h .* python3\.\d+-dev"):
        customop.load_inline("headless", source(1))
