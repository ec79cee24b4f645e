"""After any history of edits, moves, kills and damage, a build gives what a clean one gives."""

import ctypes
import os
import random
import shutil
import subprocess

import pytest

from customop.builder.cache import Cache
from customop.builder.pruning import prune

SOURCES = ["src/op.c", "other/op.c"]
FOLDERS = ["first", "last"]
# Each may appear in the folders before `last`, and shadow it.
HEADERS = ["a.h", "sub/b.h"]


class History:
    def __init__(self, project, seed):
        self.project, self.random = project, random.Random(seed)
        self.gate = project.gate(when="after")
        self.gate.open()
        self.moves = 0
        for name in (*SOURCES, *(f"last/{header}" for header in HEADERS)):
            self.put(name)

    def put(self, name):
        """Values are few, so that edits are often reverts, and never change a file's size."""
        digit = self.random.randrange(3)
        if name == SOURCES[0]:
            head = '#include "a.h"\nint other(void);'
            path = self.project.source(f"{digit} + 10 * A + 100 * other()", head, name)
        elif name == SOURCES[1]:
            text = f'#include "sub/b.h"\nint other(void) {{ return {digit} + 100 * B; }}\n'
            path = self.project.write(name, text)
        elif name.endswith("a.h"):
            path = self.project.write(name, f'#include "sub/b.h"\n#define A ({digit} + 3 * B)\n')
        else:
            path = self.project.write(name, f"#define B {digit}\n")
        os.utime(path, (1, 1))

    def edit(self):
        self.put(self.random.choice([*SOURCES, *(f"last/{header}" for header in HEADERS)]))

    def shadow(self):
        name = f"{self.random.choice(['src', 'other', 'first'])}/{self.random.choice(HEADERS)}"
        if (self.project.folder / name).exists():
            (self.project.folder / name).unlink()
        else:
            self.put(name)

    def move(self):
        self.moves += 1
        how = self.random.choice([shutil.move, shutil.copytree])
        self.project.folder = how(self.project.folder, self.project.scratch / str(self.moves))

    def damage(self):
        files = sorted(path for path in self.project.cache.rglob("*") if path.is_file())
        for path in self.random.sample(files, len(files) // 2):
            # Replaced rather than cut in place, since this process has the libraries mapped.
            data = path.read_bytes()
            path.unlink()
            if self.random.random() < 0.7:
                path.write_bytes(data[: self.random.randrange(len(data) + 1)])

    def prune(self):
        prune(Cache.at(), self.random.randrange(200_000))

    def kill(self):
        self.project.write(
            SOURCES[0],
            (self.project.folder / SOURCES[0]).read_text() + " " * self.random.randrange(1, 9999),
        )
        self.gate.close()
        folders = [str(self.project.folder / name) for name in FOLDERS]
        setup = (
            f"import functools; make_spec = functools.partial(make_spec, include_paths={folders})"
        )
        child = self.project.start(*SOURCES, setup=setup)
        self.gate.reached()
        self.edit()
        child.kill()
        child.wait()
        self.gate.open()

    def clean_value(self, number):
        library = self.project.scratch / f"clean-{number}.so"
        command = ["gcc", "-shared", *(f"-I{name}" for name in FOLDERS), *SOURCES, "-o", library]
        subprocess.run(command, cwd=self.project.folder, check=True)
        return ctypes.CDLL(library).customop_value()


@pytest.mark.parametrize("seed", range(4))
def test_a_build_equals_a_clean_build(project, seed):
    history = History(project, seed)
    weights = {"edit": 8, "shadow": 8, "move": 3, "damage": 2, "prune": 1, "kill": 1}
    done = []
    for number in range(20):
        folders = [project.folder / name for name in FOLDERS]
        assert project.value(*SOURCES, include_paths=folders) == history.clean_value(number), done
        for action in history.random.choices(list(weights), weights.values(), k=1 + number % 2):
            getattr(history, action)()
            done.append(action)
