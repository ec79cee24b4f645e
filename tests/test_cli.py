import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import customop
from customop.builder import toolchain
from customop.cli import main

SOURCE = """
#include "customop/extension.h"
#include <amount.h>
std::vector<customop::Tensor> Fill(const customop::Tensor& x, double value) {
  return {customop::full_like(x, value + AMOUNT + MORE)};
}
PD_BUILD_OP(fill).Inputs({"X"}).Outputs({"Out"}).Attrs({"value: double"})
    .SetKernelFn(PD_KERNEL(Fill));
PD_BUILD_OP(wrong).Inputs({"X"}).Outputs({"Out"}).Attrs({"value: quaternion"})
    .SetKernelFn(PD_KERNEL(Fill));
PD_BUILD_GRAD_OP(fill).Inputs({"dOut"}).Outputs({"dX"});
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder, with an empty cache, and returns what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUSTOMOP_CACHE_DIR", str(tmp_path / "cache"))

    def run(*words, status=0):
        assert main(words) == status
        return "".join(capsys.readouterr())

    return run


def test_build_fills_a_cache_that_serves_a_machine_with_no_compiler(run, monkeypatch):
    Path("include").mkdir()
    Path("include/amount.h").write_text("#define AMOUNT 1\n")
    Path("fill.cc").write_text(SOURCE)
    options = "-I", "include", "--extra-cxx-cflags=-O0 -DMORE=2", "--cpu-level", "1"
    library = run("build", "fill", "fill.cc", *options, "--compile-commands").strip()

    fill, wrong, grad = sorted(run("inspect", library).splitlines(), reverse=True)
    assert re.match(r"fill\(x\b.*, value: .*\)", fill)
    assert re.match(r"broken: wrong\b.*quaternion", wrong)
    assert grad.startswith("broken: fill_grad(): input 'dOut' is no input")
    (entry,) = json.loads(Path("compile_commands.json").read_text())
    assert entry["file"] == str(Path("fill.cc").absolute())

    shutil.move("cache", "image")
    monkeypatch.setenv("CUSTOMOP_CACHE_DIR", "image")
    monkeypatch.setenv("CUSTOMOP_NO_BUILD", "1")
    monkeypatch.setenv("PATH", "")
    ops = customop.load("fill", "fill.cc", ["-O0", "-DMORE=2"], extra_include_paths="include")
    assert ops.fill(np.zeros(1), 0.5) == 3.5


def test_cache_lists_sizes_and_prunes(run):
    assert run("cache").startswith("0.00 MB in /")
    for name, text in [("one", "int a;"), ("one", "int b;"), ("two", "int b;")]:
        Path("op.c").write_text(text)
        run("build", name, "op.c")
    rows = [line.split()[:2] for line in run("cache", "list").splitlines()[1:-1]]
    assert sorted(rows) == [["(objects)", "3"], ["one", "2"], ["two", "1"]]
    assert run("cache", "prune").startswith("removed 0.00 MB")
    run("cache", "prune", "--to", "50K")
    assert 0 < float(run("cache", "size").split()[0]) <= 0.05
    run("cache", "clear")
    assert run("cache", "size").startswith("0.00 MB")


def test_doctor_proves_both_toolchains(run, monkeypatch):
    monkeypatch.setenv("CUSTOMOP_CUDA_ARCH_LIST", "8.0")
    report = run("doctor")
    assert re.search(r"(?m)^nvcc: .*release \d+", report)
    assert len(re.findall(r"(?m)^(C\+\+|CUDA) build: +built, loaded and called", report)) == 2


def test_doctor_fails_without_a_compiler_but_not_for_want_of_nvcc(run, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.setattr(toolchain, "which", lambda _: None)
    report = run("doctor", status=1)
    assert "C++ compiler: FAILED: CXX is 'no-such-compiler'" in report
    assert re.search(r"nvcc: +none: .*set CUDA_HOME", report)


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ("build ops bad.c", r"/.*bad\.c:1:\d+: error"),
        ("build ops gone.c", "customop: there is no source file at"),
        ("build my-ops bad.c", "customop: a library's name must be"),
        ("build ops bad.c --compile-commands", "customop: .* is not a compilation database"),
        ("inspect compile_commands.json", "customop: cannot load"),
        ("check bad.c", "customop: cannot load .* it is a source"),
        ("debug -- nonesuch", "customop: there is no program 'nonesuch'"),
        ("cache prune --to lots", "customop: 'lots' is not a size"),
        ("cache clear --to 1G", "customop: --to goes with"),
    ],
)
def test_a_failure_is_a_message_and_a_status(run, words, text):
    Path("bad.c").write_text("int x = oops;")
    Path("compile_commands.json").write_text("notes")
    assert re.match(text, run(*words.split(), status=1))


def test_it_runs_as_a_module():
    done = subprocess.run([sys.executable, "-m", "customop"], capture_output=True, text=True)
    assert (done.returncode, done.stderr[:15]) == (2, "usage: customop")


@pytest.mark.parametrize(
    ("words", "said", "unneeded"),
    [
        ("--version", f"customop {customop.__version__}\n", "numpy customop.builder"),
        ("--help", "usage: customop", "numpy customop.builder"),
        ("cache size", " MB in ", "numpy customop.builder.commands"),
        ("inspect LIBRARY", "add_offset(x", "ml_dtypes customop.testing customop.builder.commands"),
    ],
)
def test_a_command_imports_only_what_it_needs(library, words, said, unneeded):
    words = [library("plain_c.c").__file__ if word == "LIBRARY" else word for word in words.split()]
    command = [sys.executable, "-X", "importtime", "-m", "customop", *words]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert said in done.stdout
    assert imported & {"customop.cli", *unneeded.split()} == {"customop.cli"}
