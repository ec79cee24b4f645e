"""customop and a wheel of ops, installed by pip into a fresh environment of each Python.

These are in one file so that one process builds each wheel, once. They need a package index for
customop's dependencies. customop itself is only ever given by URL or path.
"""

import functools
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

import customop
from customop.runtime import native

ROOT = Path(customop.__file__).parents[1]
HERE = f"3.{sys.version_info.minor}"
PYTHONS = ["3.10", "3.11", "3.12", "3.13"]
OTHERS = [version for version in PYTHONS if version != HERE]
# The runtime takes long to compile, so each way of installing it is tried on one Python.
WAYS = {HERE: "wheel", **dict(zip(OTHERS, ["git", "sdist", "folder", "folder"], strict=False))}
STANDARD_HEADERS = "algorithm atomic functional map memory mutex optional stdexcept string vector"
FRAMEWORKS = {
    "jax": ("jax>=0.10,<0.12", PYTHONS[1:]),
    "paddle": ("paddlepaddle==3.3.1", PYTHONS),
    "torch": ("torch==2.13.0", PYTHONS),
}
USES = {
    "numpy": """
import numpy as np
y, grad = signals.echo(np.array(x)), expected_grad
""",
    "torch": """
import torch
x = torch.tensor(x, requires_grad=True)
y = signals.echo(x)
(grad,) = torch.autograd.grad(y.sum(), x)
""",
    "jax": """
import jax
x = jax.numpy.array(x)
y, grad = jax.jit(signals.echo)(x), jax.jit(jax.grad(lambda x: signals.echo(x).sum()))(x)
""",
    "paddle": """
import paddle
x = paddle.to_tensor(x, stop_gradient=False)
y = signals.echo(x)
(grad,) = paddle.grad(y.sum(), x)
""",
}
USE = """
import customop, numpy, signals, sys
assert customop.__file__.startswith(sys.prefix) and signals.__file__.startswith(sys.prefix)
x, expected_grad = [1.0, 2.5], numpy.array([1 / 4 + 1 / 32, 1 / 16])
{}
assert (y.tolist(), grad.tolist()) == ([0.5, 0.75], expected_grad.tolist()), (y, grad)
"""


def run(*command, cwd=None, **variables):
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"} | variables
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


def find_python(version):
    name = f"python{version}"
    found = [sys.executable if version == HERE else shutil.which(name)]
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    found += sorted(pyenv.glob(f"versions/{version}.*/bin/{name}"))
    # pyenv puts a shim on PATH for each of its Pythons, which fails unless it is the chosen one.
    works = (path for path in found if path and not subprocess.run([path, "-V"]).returncode)
    return next(works, None)


class Environment:
    def __init__(self, python, folder):
        run(python, "-m", "venv", "--without-pip", folder)
        self.folder, self.executable = folder, folder / "bin/python"
        (self.packages,) = folder.glob("lib/*/site-packages")

    def python(self, *words, cwd=None, **variables):
        return run(self.executable, *words, cwd=cwd or self.folder, **variables)

    def install(self, *words, **variables):
        pip = [sys.executable, "-m", "pip", "--python", self.executable]
        run(*pip, "install", "--no-compile", "--no-cache-dir", *words, **variables)

    def use_signals(self, framework):
        cache = self.folder / "cache"
        nothing = {"PATH": "", "CXX": "/absent", "CUSTOMOP_CACHE_DIR": str(cache)}
        self.python("-c", USE.format(USES[framework]), **nothing)
        assert not cache.exists()


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installs")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def checkout(scratch):
    """The files that a commit of this working tree would hold, as a repository of their own."""
    folder = scratch / "checkout"
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(lambda name: (ROOT / name).is_file(), listed.split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    commit = ["-c", "user.name=test", "-c", "user.email=", "commit", "--no-gpg-sign", "-m", "all"]
    for words in (["init"], ["add", "."], commit):
        run("git", *words, cwd=folder)
    return folder


def compiler_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return {"CC": str(path), "CXX": str(path)}


@pytest.fixture(scope="module")
def environment(scratch, checkout):
    """An environment of a Python, with customop in it.

    This Python's runtime has been compiled from these files already, so its wheel gets a copy.
    The others' are compiled, with no optimisation and the standard headers read once for all.
    """
    copy = f'while [ "$1" != -o ]; do shift; done; cp {shlex.quote(native.__file__)} "$2"'
    copying = compiler_script(scratch / "copying", copy)
    standard = scratch / "standard.h"
    standard.write_text("".join(f"#include <{name}>\n" for name in STANDARD_HEADERS.split()))
    run("c++", "-std=c++17", "-fPIC", "-fvisibility=hidden", "-xc++-header", standard)
    compile = f'exec c++ "$@" -O0 -fno-lto -include {shlex.quote(str(standard))}'
    quick = compiler_script(scratch / "quick", compile)
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", scratch, checkout]

    @functools.cache
    def make(version):
        python = find_python(version) or pytest.skip(f"Python {version} is not installed")
        made, way = Environment(python, scratch / version), WAYS[version]
        compiler = copying if version == HERE else quick
        if way in ("wheel", "sdist"):
            run(*build, f"--{way}", **compiler)
        sources = {
            "wheel": scratch.glob("customop-*.whl"),
            "sdist": scratch.glob("customop-*.tar.gz"),
            "git": [f"git+{checkout.as_uri()}"],
            "folder": [checkout],
        }
        made.install(*sources[way], **compiler)
        return made

    return make


@pytest.fixture(scope="module")
def borrowing(scratch, environment):
    """A new environment that sees customop's wheel, and behind it this one's packages."""

    def make(name):
        made = Environment(sys.executable, scratch / name)
        folders = [environment(HERE).packages, sysconfig.get_path("purelib")]
        (made.packages / "borrowed.pth").write_text("\n".join(map(str, folders)))
        return made

    return make


@pytest.fixture(scope="module")
def example_wheel(scratch, checkout, borrowing):
    """Built from the example's sdist, and given its manylinux tag by auditwheel."""
    project = shutil.copytree(checkout / "examples/packaged", scratch / "example")
    borrowing("builder").python("-m", "build", "--no-isolation", cwd=project)
    tools = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    run("auditwheel", "repair", *project.glob("dist/*.whl"), cwd=project, PATH=tools)
    (wheel,) = project.glob("wheelhouse/signals-1.0-py3-none-manylinux*.whl")
    assert not [name for name in zipfile.ZipFile(wheel).namelist() if ".libs/lib" in name]
    return wheel


@pytest.fixture(scope="module")
def with_example(environment, example_wheel):
    @functools.cache
    def make(version):
        environment(version).install("--no-index", example_wheel)
        return environment(version)

    return make


@pytest.mark.parametrize("version", PYTHONS, ids=lambda version: f"{version}-{WAYS[version]}")
def test_customop_runs_the_main_job_outside_its_checkout(environment, checkout, version):
    made = environment(version)
    assert "[-1.  -0.5  0.   3. ]" in made.python(checkout / "examples/first_op/run.py")

    def data(root):
        files = [*root.glob("customop/include/**/*"), *root.glob("customop/templates/**/*")]
        return {path.relative_to(root) for path in files}

    assert data(made.packages) == data(checkout)
    # A new project takes customop from where this one came, never by its name.
    run(made.folder / "bin/customop", "new", "started", cwd=made.folder)
    origin = f'"customop @ {"git+" * (WAYS[version] == "git")}{checkout.parent.as_uri()}/'
    assert origin in (made.folder / "started/pyproject.toml").read_text()


@pytest.mark.parametrize("version", PYTHONS)
def test_one_wheel_runs_on_every_python_without_a_compiler(with_example, version):
    with_example(version).use_signals("numpy")


def pytest_generate_tests(metafunc):
    if "framework" in metafunc.fixturenames:
        everywhere = metafunc.config.getoption("--matrix").split(",")
        pairs = [
            (version, name)
            for name, (_, versions) in FRAMEWORKS.items()
            for version in versions
            if version == HERE or name in everywhere
        ]
        metafunc.parametrize(("version", "framework"), pairs)


def test_one_wheel_runs_in_every_framework(with_example, scratch, version, framework):
    made = with_example(version)
    folder = sysconfig.get_path("purelib") if version == HERE else scratch / "framework"
    try:
        if version != HERE:
            made.install("--target", folder, FRAMEWORKS[framework][0])
        (made.packages / "framework.pth").write_text(str(folder))
        made.use_signals(framework)
    finally:
        (made.packages / "framework.pth").unlink(missing_ok=True)
        shutil.rmtree(scratch / "framework", ignore_errors=True)


def test_a_new_project_passes_its_tests_and_builds_in_isolation(borrowing, scratch):
    made, project = borrowing("starter"), scratch / "my ops" / "my-ops"
    made.python("-m", "customop", "new", project)
    assert "3 passed" in made.python("-m", "pytest", cwd=project)
    made.python("-m", "build", cwd=project)
    made.install("--no-index", "--no-deps", *project.glob("dist/my_ops-*-py3-none-*.whl"))
    shutil.rmtree(project / "csrc")
    assert "3 passed" in made.python("-m", "pytest", "--installed", cwd=project)
    made.python("-c", (project / "README.md").read_text().split("```")[1].removeprefix("python"))


def test_a_new_cuda_project_installs_and_passes_its_tests_without_a_gpu(borrowing, scratch):
    made, project = borrowing("cuda"), scratch / "cuda_ops"
    made.python("-m", "customop", "new", "--cuda", project)
    one = {"CUSTOMOP_CUDA_ARCH_LIST": "8.0"}
    on_cpu = ["-m", "pytest", "tests/test_swish.py"]
    assert "3 passed" in made.python(*on_cpu, cwd=project, **one)
    made.install("--no-index", "--no-deps", "--no-build-isolation", project, **one)
    assert "3 passed" in made.python("-m", "pytest", "--installed", cwd=project)
    assert b"SwishGradKernel" in (made.packages / "cuda_ops/lib-x86-64-v1.so").read_bytes()


@pytest.mark.parametrize("mode", ["lenient", "strict"])
def test_editable_installs_follow_the_project(borrowing, checkout, scratch, mode):
    made = borrowing(f"editable-{mode}")
    nested = shutil.copytree(checkout / "examples/packaged", made.folder / "nested")
    made.python("-m", "customop", "new", "top/alone")
    editable = [word for each in (nested, made.folder / "top/alone") for word in ("-e", each)]
    settings = ["-C", f"editable_mode={mode}"]
    made.install("--no-index", "--no-deps", "--no-build-isolation", *settings, *editable)
    with (nested / "src/signals/__init__.py").open("a") as file:
        file.write("edited = True")
    script = "import alone, numpy, signals; x = numpy.zeros(1)\n"
    script += "print(signals.edited, signals.echo(x), alone.swish(x))"
    assert made.python("-c", script) == "True [0.] [0.]\n"
