"""A scratch project, built through a compiler wrapper that logs each compile."""

import ctypes
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import pytest

from customop.builder import library_for
from customop.builder.cache import Cache
from customop.builder.spec import make_spec, source_files

VALUE = '__attribute__((visibility("default"))) int customop_value(void) {{ return {}; }}\n'
WRAPPER = """#!/bin/sh
previous=
for word; do
  if [ "$previous" = -c ]; then
    printf '%s\\n' "${{word##*/}}" >> {log}
    {before}
    {compiler} "$@" || exit
    {after}
    exit
  fi
  previous=$word
done
exec {compiler} "$@"
"""
CHILD = """
import ctypes, sys
from customop.builder import library_for
from customop.builder.cache import Cache
from customop.builder.spec import make_spec, source_files
{setup}
path = library_for(make_spec("lib", source_files(sys.argv[1:])), Cache.at(), {verbose})
print(ctypes.CDLL(path).customop_value())
"""


class Project:
    def __init__(self, scratch, monkeypatch):
        self.scratch = scratch
        self.folder = scratch / "project"
        self.cache = scratch / "cache"
        self.wrapper = scratch / "wrapper"
        self.setenv = monkeypatch.setenv
        self._log = scratch / "compiled.log"
        self._children = []
        self.folder.mkdir(parents=True)
        self.wrap("g++")
        self.setenv("CXX", str(self.wrapper))
        self.setenv("CUSTOMOP_CACHE_DIR", str(self.cache))

    def wrap(self, compiler, before=":", after=":"):
        """Put this compiler behind CXX, with shell commands around each compile."""
        log = shlex.quote(str(self._log))
        script = WRAPPER.format(log=log, compiler=compiler, before=before, after=after)
        self.wrapper.write_text(script)
        self.wrapper.chmod(0o755)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    def source(self, expression, head="", name="op.c"):
        """A source whose customop_value() returns `expression`."""
        linkage = "" if name.endswith(".c") else 'extern "C" '
        return self.write(name, f"{head}\n{linkage}{VALUE.format(expression)}")

    def spec(self, *names, name="lib", **options):
        sources = source_files([self.folder / each for each in names or ["op.c"]])
        return make_spec(name, sources, **options)

    def build(self, *names, verbose=False, **options):
        return Path(library_for(self.spec(*names, **options), Cache.at(), verbose))

    def value(self, *names, **options):
        return ctypes.CDLL(self.build(*names, **options)).customop_value()

    def compiled(self):
        """The files compiled since this was last asked."""
        names = (
            sorted(os.fsdecode(self._log.read_bytes()).splitlines()) if self._log.exists() else []
        )
        self._log.unlink(missing_ok=True)
        return names

    def start(self, *names, setup="", verbose=False, launcher=(), **options):
        """Another process, which builds the project and prints its value."""
        script = CHILD.format(setup=setup, verbose=verbose)
        sources = [self.folder / each for each in names or ["op.c"]]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
        command = [*launcher, sys.executable, "-c", script, *sources]
        self._children.append(subprocess.Popen(command, **options))
        return self._children[-1]

    def value_elsewhere(self, *names, **options):
        output, errors = self.start(*names, **options).communicate(timeout=120)
        assert errors == ""
        return int(output)

    def gate(self, compiler="g++", when="before"):
        gate = Gate(self.scratch)
        self.wrap(compiler, **{when: gate.script})
        return gate

    def close(self):
        for child in self._children:
            with child:
                child.kill()


class Gate:
    """Holds each compile until it is opened, or for a minute."""

    def __init__(self, folder):
        self._reached, self._closed = folder / "reached", folder / "closed"
        reached, closed = (shlex.quote(str(path)) for path in (self._reached, self._closed))
        self.script = (
            f"if [ -e {closed} ]; then echo $$ > {reached}.new; mv {reached}.new {reached}; fi; "
            f"n=0; while [ -e {closed} ] && [ $((n += 1)) -lt 3000 ]; do sleep 0.02; done"
        )
        self.close()

    def close(self):
        self._reached.unlink(missing_ok=True)
        self._closed.touch()

    def reached(self):
        """Wait for a compile to arrive, and return its process ID."""
        deadline = time.monotonic() + 60
        while not self._reached.exists():
            assert time.monotonic() < deadline
            time.sleep(0.01)
        return int(self._reached.read_text())

    def open(self):
        self._closed.unlink(missing_ok=True)


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(tmp_path, monkeypatch)
    yield project
    (tmp_path / "closed").unlink(missing_ok=True)
    project.close()


@pytest.fixture(params=["g++", "clang++"])
def compiler(request, project):
    project.wrap(request.param)
    return request.param
