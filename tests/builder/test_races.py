"""Many builders, killed builders, and locks that do not work."""

import ctypes
import errno
import fcntl
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from customop.builder.cache import Cache
from customop.builder.pruning import prune


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_thirty_two_processes_compile_once(project):
    project.source(7)
    fork = """
import os
import customop.builder.building
for _ in range(5):
    os.fork()
"""
    output, errors = project.start(setup=fork).communicate(timeout=120)
    assert (output.count("7"), errors, project.compiled()) == (32, "", ["op.c"])


def test_eight_threads_compile_once(project):
    project.source(7)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda _: project.value(), range(8))) == [7] * 8
    assert project.compiled() == ["op.c"]


@pytest.mark.parametrize("error", [None, errno.ENOLCK, errno.ENOSYS])
def test_builders_all_succeed_where_locks_fail_or_do_nothing(project, monkeypatch, error):
    def flock(*_):
        if error:
            raise OSError(error, os.strerror(error))

    monkeypatch.setattr(fcntl, "flock", flock)
    project.source(7)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: project.value(), range(4))) == [7] * 4


def test_a_waiter_says_what_it_waits_for(project):
    project.source(7)
    gate = project.gate()
    first = project.start()
    gate.reached()
    second = project.start(verbose=True)
    assert "waiting for another build of lib, which holds /" in second.stderr.readline()
    gate.open()
    assert [child.communicate()[0] for child in (first, second)] == ["7\n"] * 2
    assert project.compiled() == ["op.c"]


def test_a_killed_builder_blocks_no_one_and_its_compiler_spoils_nothing(project):
    project.source("V", '#include "v.h"')
    project.write("v.h", "#define V 1\n")
    gate = project.gate(when="after")
    victim = project.start()
    orphan = gate.reached()
    victim.kill()
    victim.wait()
    project.write("v.h", "#define V 2\n")
    project.wrap("g++")
    assert project.value() == 2
    gate.open()
    while is_running(orphan):
        time.sleep(0.01)
    assert project.value() == 2


def test_ctrl_c_stops_the_compiler_and_leaves_nothing(project):
    project.source(7)
    gate = project.gate()
    child = project.start(setup="import signal; signal.signal(2, signal.default_int_handler)")
    compiler = gate.reached()
    child.send_signal(signal.SIGINT)
    assert child.communicate(timeout=50)[1].endswith("KeyboardInterrupt\n")
    assert not is_running(compiler)
    assert os.listdir(Cache.at().path("work")) == []
    gate.open()
    assert project.value() == 7


def test_every_waiter_gets_the_compilers_error_and_not_the_last_good_library(project):
    project.source(1)
    project.build()
    project.source("no_such_name")
    for child in [project.start() for _ in range(3)]:
        output, errors = child.communicate()
        assert output == ""
        assert "op.c:2:" in errors
        assert "no_such_name" in errors


def test_a_process_keeps_running_its_library_through_a_rebuild_and_a_prune(project):
    project.source(1)
    running = ctypes.CDLL(project.build())
    project.source(2)
    assert project.value_elsewhere() == 2
    prune(Cache.at(), 0)
    assert running.customop_value() == 1


def test_a_build_survives_the_cache_being_deleted_under_it(project):
    project.source(7)
    gate = project.gate()
    with ThreadPoolExecutor() as pool:
        value = pool.submit(project.value)
        gate.reached()
        subprocess.run(["rm", "-r", project.cache], check=True)
        gate.open()
        assert value.result() == 7
