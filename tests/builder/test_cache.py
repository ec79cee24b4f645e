"""Damage, growth, and where the cache is."""

import errno
import json
import os
import re
import stat
import subprocess
import time
from pathlib import Path

import pytest

from customop.builder import cache as cache_module
from customop.builder.cache import Cache
from customop.builder.pruning import parse_size, prune, slots
from customop.errors import BuildError

DAMAGE = {
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:200]),
    "one bit": lambda path: path.write_bytes(path.read_bytes()[:-1] + b"\x7f"),
    "missing": Path.unlink,
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("victims", ["libraries/**/*.so", "libraries/**/*.json", "*/**/*-*.*"])
def test_damage_costs_one_rebuild(project, damage, victims):
    project.source(7)
    good = project.build().read_bytes()
    for path in list(Path(Cache.at().path()).glob(victims)):
        DAMAGE[damage](path)
    assert project.build().read_bytes() == good
    assert project.value() == 7
    assert project.compiled() == ["op.c"] * (1 if victims.startswith("libraries") else 2)


def test_a_compiler_that_fills_the_disk_gets_the_cause_and_the_fix(project):
    project.source(7)
    project.wrap("g++", before="ln -s /dev/full 0.d")
    with pytest.raises(BuildError, match=r"(?s)No space left on device.*customop cache prune"):
        project.build()


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_cache_that_cannot_be_written_gets_the_cause_and_the_fix(project, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    project.source(7)
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", refuse)
        with pytest.raises(BuildError, match=f"{os.strerror(code)}.*CUSTOMOP_CACHE_DIR"):
            project.build()
    assert project.value() == 7


def test_a_read_only_cache_serves_hits_and_explains_misses(project):
    project.source(7)
    project.build()
    subprocess.run(["chmod", "-R", "a-w", project.cache], check=True)
    # Root ignores permissions, unless it gives up the capability to.
    launcher = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    assert project.value_elsewhere(launcher=launcher) == 7
    project.source(8)
    errors = project.start(launcher=launcher).communicate()[1]
    subprocess.run(["chmod", "-R", "u+w", project.cache], check=True)
    assert re.search("Permission denied.*Set CUSTOMOP_CACHE_DIR", errors)


def test_edit_cycles_stay_under_the_limit(project):
    project.setenv("CUSTOMOP_CACHE_LIMIT", "100K")
    for value in range(16):
        project.source(value)
        assert project.value() == value
    assert 50_000 < sum(slot.size for slot in slots(Cache.at())) < 300_000


def test_header_edits_keep_a_bounded_number_of_builds(project, monkeypatch):
    monkeypatch.setattr(cache_module, "RECORDS_PER_SLOT", 2)
    project.source("V", '#include "v.h"')
    for value in range(4):
        project.write("v.h", f"#define V {value}\n")
        library = project.build()
    assert (
        sorted(path.suffix for path in library.parent.glob("lib-*")) == [".json"] * 2 + [".so"] * 2
    )


def test_pruning_takes_the_longest_unused_and_abandoned_work(project):
    project.source(1)
    old, new = project.build(name="old"), project.build(name="new")
    abandoned, active = (Path(Cache.at().path("work", name)) for name in ("abandoned", "active"))
    abandoned.mkdir()
    active.mkdir()
    for path in (*old.parent.iterdir(), abandoned):
        os.utime(path, (time.time() - 10**6,) * 2)
    size = sum(slot.size for slot in slots(Cache.at()) if slot.kind != "work")
    prune(Cache.at(), size - 1)
    assert [path.exists() for path in (old, new, abandoned, active)] == [False, True, False, True]


def test_a_build_directory_keeps_the_users_files(project):
    project.source(1)
    theirs = {"directory": str(project.folder), "file": "theirs.c", "command": "cc theirs.c"}
    project.write("theirs.c", "")
    database = project.write("compile_commands.json", json.dumps([theirs]))
    project.setenv("CUSTOMOP_CACHE_DIR", str(project.folder))
    project.build()
    prune(Cache.at(), 0)
    assert json.loads(database.read_text())[0] == theirs
    assert project.value() == 1


def test_sizes():
    assert [parse_size(text) for text in ("0", "1.5k", "2 GB")] == [0, 1500, 2 * 10**9]
    with pytest.raises(ValueError, match="'lots' is not a size"):
        parse_size("lots")


@pytest.fixture
def home(project, monkeypatch):
    for name in ("CUSTOMOP_CACHE_DIR", "PADDLE_EXTENSION_DIR", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    project.setenv("HOME", str(project.scratch / "home"))
    project.setenv("TMPDIR", str(project.scratch))
    project.source(7)
    return project.scratch / "home"


def test_the_cache_is_where_the_first_setting_says(project, home):
    home.mkdir()
    assert Cache.at().root == f"{home}/.cache/customop"
    for name, root in [
        ("XDG_CACHE_HOME", f"{home}/customop"),
        ("PADDLE_EXTENSION_DIR", f"{home}/paddle"),
        ("CUSTOMOP_CACHE_DIR", f"{home}/ours"),
    ]:
        project.setenv(name, root.removesuffix("/customop"))
        assert Cache.at().root == root
    assert Cache.at("~/given").root == f"{home}/given"


@pytest.mark.parametrize("has_home", [True, False])
def test_the_default_cache_is_private(project, home, has_home):
    if has_home:
        home.mkdir()
    assert project.value() == 7
    root = home / ".cache/customop" if has_home else project.scratch / f"customop-{os.geteuid()}"
    assert stat.S_IMODE(root.stat().st_mode) == 0o700


def test_a_default_cache_that_others_can_write_is_refused(project, home):
    project.build()
    os.chmod(Cache.at().root, 0o777)
    with pytest.raises(BuildError, match="can be written by any user"):
        project.build()


def test_in_a_public_folder_only_a_cache_of_ones_own_is_trusted(project, monkeypatch):
    project.source(7)
    project.cache.mkdir()
    project.cache.chmod(0o1777)
    assert project.value() == 7
    if os.geteuid() == 0:
        os.chown(Cache.at().path(), 12345, -1)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: 12345)
    with pytest.raises(BuildError, match="belongs to another user"):
        project.build()
