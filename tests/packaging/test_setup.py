"""setup.py builds, in this environment. Installs into fresh ones are in test_installs.py."""

import os
import pickle
import runpy
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import setuptools

import customop
from customop import BuildExtension, CppExtension, CUDAExtension, LibraryError, setup
from customop.builder import gpus, library_for
from customop.builder.cache import Cache
from customop.builder.spec import make_spec, source_files
from customop.runtime import native

# bdist_wheel says this of its own use of `install`.
pytestmark = pytest.mark.filterwarnings("ignore:setup.py install is deprecated")

# In C, which builds quickly. The op's name tells which build it is.
NAMED = """
#include <customop/abi.h>
#ifdef __AVX2__
#define LEVEL "_wide"
#else
#define LEVEL "_plain"
#endif
#ifndef NAME
#define NAME "op"
#endif
static int run(CustomopCall* call) { return 0; }
static CustomopOp op = {.name = NAME LEVEL, .kernel = {run}};
CUSTOMOP_REGISTER(op)
"""
BEST = "_wide" if native.cpu_level() >= 3 else "_plain"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write({"op.c": NAMED})


def write(files):
    for path, text in files.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text)


def run(command, extensions=None, using=setup, **options):
    Path("setup.py").touch()
    options = {"name": "mine", "ext_modules": extensions or CppExtension(["op.c"]), **options}
    return using(script_name="setup.py", script_args=["-q", *command.split()], **options)


def wheel(*args, **options):
    shutil.rmtree("dist", ignore_errors=True)
    run("bdist_wheel", *args, **options)
    return zipfile.ZipFile(*Path("dist").glob("*.whl"))


def imported(folder="mine"):
    return runpy.run_path(f"{folder}/__init__.py", run_name=folder.replace("/", "."))


def requirements(built):
    lines = built.read("mine-1.dist-info/METADATA").decode().splitlines()
    return [line.removeprefix("Requires-Dist: ") for line in lines if "Requires-Dist" in line]


def test_importing_customop_does_not_import_setuptools():
    script = "import customop.shipped, sys; assert 'setuptools' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_paddle_project_builds_with_its_import_line_changed():
    write(
        {
            "include/factor.h": "int Factor();",
            "factor.cc": "int Factor() { return 3; }",
            "op.cc": """
#include "paddle/extension.h"
#include "factor.h"
std::vector<paddle::Tensor> F() { return {paddle::full({1}, Factor() * MACRO + FLAG + SHARED)}; }
PD_BUILD_OP(value).Outputs({"Out"}).SetKernelFn(PD_KERNEL(F));
""",
            "setup.py": """
from customop import BuildExtension, CppExtension, setup
setup(
    name="custom-ops",
    ext_modules=CppExtension(
        sources=["op.cc"],
        include_dirs=["include"],
        define_macros=[("MACRO", "100")],
        extra_compile_args={"cxx": ["-DFLAG=20", "-O0"], "nvcc": ["--not-for-cxx"]},
        libraries=["factor"],
        extra_link_args=["-L."],
    ),
    extra_compile_args=["-DSHARED=1"],
    cmdclass={"build_ext": BuildExtension.with_options(no_python_abi_suffix=True)},
)
""",
        }
    )
    subprocess.run("c++ -fPIC -c factor.cc && ar rcs libfactor.a factor.o", shell=True, check=True)
    subprocess.run([sys.executable, "setup.py", "-q", "build_ext", "--inplace"], check=True)
    script = "from custom_ops import *; print(value().item(), value.__module__)"
    assert subprocess.check_output([sys.executable, "-c", script]) == b"321.0 custom_ops\n"


@pytest.mark.parametrize(("level", "chosen"), [(1, "_plain"), (2, "_plain"), (3, BEST), (4, BEST)])
def test_the_best_build_for_the_cpu_is_chosen_at_import(level, chosen, monkeypatch):
    run("build_ext --inplace")
    level = min(level, native.cpu_level())
    monkeypatch.setattr(native, "cpu_level", lambda: level)
    assert imported()["__all__"] == [f"op{chosen}"]


def test_the_fast_build_is_the_very_library_that_load_makes():
    run("build_ext --inplace")
    jit = customop.load("mine", "op.c")
    assert Path(imported()["__library__"]).read_bytes() == Path(jit.__file__).read_bytes()


def test_a_rebuild_replaces_the_old_libraries_and_spares_loaded_ones():
    run("build_ext --inplace")
    old = imported()[f"op{BEST}"]
    run("build_ext --inplace", CppExtension("op.c", extra_compile_args=["-march=x86-64"]))
    assert [path.name for path in Path("mine").glob("*.so")] == ["lib-default.so"]
    assert imported()["__all__"] == ["op_plain"]
    assert old() is None


def test_an_edit_that_keeps_the_size_and_time_is_built():
    run("build_ext --build-lib site", CppExtension("op.c", cpu_levels=[1]))
    before = os.stat("op.c")
    write({"op.c": NAMED.replace('"op"', '"po"')})
    os.utime("op.c", ns=(before.st_atime_ns, before.st_mtime_ns))
    run("build_ext --build-lib site", CppExtension("op.c", cpu_levels=[1]))
    assert imported("site/mine")["__all__"] == ["po_plain"]


def test_options_of_the_command_and_of_setup_reach_the_compiler():
    write({"a/first.h": "", "op.c": f"#include <first.h>\n#if !SET\n#error\n#endif\n{NAMED}"})
    run("build_ext --inplace --define SET", include_dirs=["a"])
    assert imported()["__all__"] == [f"op{BEST}"]


@pytest.mark.parametrize(
    ("files", "options"),
    [
        ({}, {"install_requires": ["numpy"]}),
        ({"setup.cfg": "[options]\ninstall_requires = numpy"}, {}),
        ({"pyproject.toml": '[project]\nname="mine"\nversion="1"\ndependencies=["numpy"]'}, {}),
    ],
)
def test_the_wheel_is_for_every_python_and_adds_only_customop_to_its_needs(files, options):
    write(files)
    built = wheel(version="1", **options)
    assert Path(built.filename).name == "mine-1-py3-none-linux_x86_64.whl"
    assert requirements(built) == ["numpy", f"customop>={customop.__version__}"]


def test_an_ordinary_extension_beside_the_ops_is_built_and_ties_the_wheel_to_its_python():
    write({"plain.c": "int PyInit_plain;"})
    built = wheel([CppExtension("op.c"), setuptools.Extension("plain", ["plain.c"])])
    assert "-cp3" in built.filename
    assert {name.split(".")[0] for name in built.namelist()} >= {"plain", "mine/__init__"}


def test_a_projects_own_build_command_still_runs():
    class Generating(setuptools.command.build_ext.build_ext):
        def build_extensions(self):
            write({"made.c": NAMED})
            self.extensions[0].define_macros.append(("NAME", '"made"'))
            super().build_extensions()

    run("egg_info build_ext -i", CppExtension("made.c"), cmdclass={"build_ext": Generating})
    assert imported()["__all__"] == [f"made{BEST}"]


def test_the_command_works_under_setuptools_own_setup():
    commands = {"build_ext": BuildExtension.with_options(output_dir="out")}
    run("build_ext", [CppExtension("op.c")], using=setuptools.setup, cmdclass=commands)
    assert imported("out/mine")["__all__"] == [f"op{BEST}"]


def test_an_output_folder_does_not_empty_the_wheel():
    commands = {"build_ext": BuildExtension.with_options(output_dir="out")}
    run("bdist_wheel", CppExtension("op.c"), cmdclass=commands)
    assert "mine/__init__.py" in zipfile.ZipFile(*Path("dist").glob("*.whl")).namelist()


def test_the_sdist_holds_the_headers_of_every_branch_and_nothing_else():
    needed = {
        "src/a b.cc": '#include "../top.h"\n#if 0\n#include <deep/other.cuh>\n#endif',
        "top.h": '#include "top.h"\n#include "customop/extension.h"',
        "include/deep/other.cuh": '#include "table.inc"',
        "include/deep/table.inc": r'asm(".incbin \"table.bin\"");',
        "include/table.bin": "",
        "include/second.h": "",
        "flags.txt": "-include second.h",
        "forced/first.h": "#include NAMED_BY_MACRO",
        "forced/any.hpp": "",
        "vendor/libx.a": "",
        "notes.txt": "",
    }
    write({**needed, "src/unused.txt": "", "env/lib/unused.h": ""})
    extension = CppExtension(
        [Path("src/a b.cc").resolve()],
        include_dirs=[os.path.abspath("include"), ".", "/usr/include"],
        extra_compile_args=["-include", "forced/first.h", "@flags.txt"],
        library_dirs=["vendor"],
        libraries=["x", "m"],
        depends=["notes.txt"],
    )
    run("sdist", extension, version="1")
    with tarfile.open("dist/mine-1.tar.gz") as archive:
        names = {item.name.removeprefix("mine-1/") for item in archive if item.isfile()}
    assert {name for name in names if "egg-info" not in name} == {
        *needed,
        *("PKG-INFO", "setup.cfg", "setup.py"),
    }


@pytest.mark.parametrize(
    ("command", "file", "name", "options"),
    [
        ("build_ext -i", "mine/__init__.py", "", {}),
        ("build_ext -i", "mine.py", "", {}),
        ("bdist_wheel", "mine/__init__.py", "", {"packages": ["mine"]}),
        ("bdist_wheel", "mine/ops.py", "mine.ops", {"packages": ["mine"]}),
    ],
)
def test_the_users_python_is_never_replaced(command, file, name, options):
    write({file: "precious = 1"})
    with pytest.raises(SystemExit, match=rf"would take the place of {file}. Give it another"):
        run(command, CppExtension("op.c", name=name), **options)
    assert Path(file).read_text() == "precious = 1"


@pytest.mark.parametrize(
    ("extensions", "message"),
    [
        (lambda: [CppExtension("op.c"), CppExtension("op.c")], "two extensions are named mine"),
        (lambda: CppExtension("gone.c"), "no source file at .*gone.c"),
        (lambda: CppExtension("bad.c"), r"bad\.c:1:.*planted"),
        (lambda: CppExtension("empty.c"), "none of its sources includes"),
        (lambda: CppExtension("op.c", name="a b"), "must be an ASCII identifier"),
        (lambda: CppExtension("op.c", name="lambda"), "import statement cannot spell"),
        (lambda: CppExtension("op.c", name="my-package.ops"), "import statement cannot spell"),
        (lambda: CppExtension("op.c", extra_compile_args={"c++": []}), "keys 'cxx' and 'nvcc'"),
        (lambda: CppExtension("op.c", cpu_levels=[4]), "levels from 1 to 3"),
        (lambda: CppExtension("mine", ["op.c"]), "write name='mine'"),
    ],
)
def test_mistakes_are_named(extensions, message):
    write({"bad.c": "#error planted", "empty.c": ""})
    with pytest.raises((SystemExit, TypeError, ValueError), match=message):
        run("build_ext", extensions())


def test_an_optional_extension_may_fail():
    write({"bad.c": "#error planted"})
    run("build_ext -i", [CppExtension("op.c"), CppExtension("bad.c", name="bad", optional=True)])
    assert Path("mine/__init__.py").exists()
    assert not Path("bad").exists()


def test_an_optional_extension_that_fails_leaves_no_earlier_build():
    for text, count in (NAMED, 2), ("#error planted", 0):
        write({"op.c": text})
        run("build_ext -i", CppExtension("op.c", optional=True))
        assert len(list(Path().rglob("mine"))) == count


def test_a_library_that_the_build_machine_cannot_run_is_still_packaged():
    lacking = next(name for name, has in native.cpu_features().items() if not has)
    run("build_ext -i", CppExtension("op.c", extra_compile_args=[f"-m{lacking}"]))
    assert "def __getattr__" in Path("mine/__init__.pyi").read_text()
    with pytest.raises(LibraryError, match=f"{lacking}.*this CPU lacks"):
        imported()


def test_a_wheel_built_beside_a_gpu_also_has_code_for_other_gpus(monkeypatch):
    monkeypatch.setattr(gpus, "visible_gpus", lambda: [75])
    write({"op.c": f"#ifndef PADDLE_WITH_CUDA\n#error\n#endif\n{NAMED}"})
    extension = CUDAExtension("op.c", cpu_levels=[1], extra_compile_args={"cxx": ["-O0"]})
    library = wheel(extension).read("mine/lib-x86-64-v1.so")
    assert [gpu for gpu in (75, 80, 86, 90) if b"-arch sm_%d" % gpu in library] == [75, 80, 90]


def test_a_repaired_wheel_finds_its_own_libraries_even_from_a_pickle(tmp_path):
    write({"x.c": "int x(void) { return 0; }"})
    write({"op.c": "int x(void);" + NAMED.replace("return 0", "return x()")})
    os.mkdir("lib")
    subprocess.run("cc -shared -Wl,-soname,libx.so x.c -o lib/libx.so", shell=True, check=True)
    built = wheel(CppExtension("op.c", libraries=["x"], library_dirs=["lib"]))
    tools = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    subprocess.run(["auditwheel", "repair", built.filename], check=True, env=tools)
    shutil.rmtree("lib")
    zipfile.ZipFile(*Path("wheelhouse").glob("*-py3-none-manylinux*.whl")).extractall("site")
    script = "import pickle, sys; assert pickle.load(sys.stdin.buffer)() is None"
    op = imported(f"{tmp_path}/site/mine")[f"op{BEST}"]
    subprocess.run([sys.executable, "-c", script], input=pickle.dumps(op), check=True)


FORMAT_1 = """
from customop.shipped import open_package
open_package(1, globals(), {1: "a.so", 9: "absent.so"})
"""


def test_format_1_still_opens(ops):
    write({"mine/__init__.py": FORMAT_1})
    shutil.copy(ops.__file__, "mine/a.so")
    assert imported()["scale"](np.ones(1), 2).tolist() == [2]


def test_a_package_from_a_later_customop_asks_for_an_upgrade():
    write({"mine/__init__.py": FORMAT_1.replace("(1,", "(2,")})
    with pytest.raises(ImportError, match=r"format 2.*upgrade customop"):
        imported()
    age = "__attribute__((constructor)) static void age(void) { customop_registry.version = 99; }"
    write({"mine/__init__.py": FORMAT_1, "op.c": NAMED + age})
    shutil.copy(library_for(make_spec("late", source_files("op.c")), Cache.at()), "mine/a.so")
    with pytest.raises(ImportError, match=r"needs version 99 of customop's ABI.*upgrade customop"):
        imported()
