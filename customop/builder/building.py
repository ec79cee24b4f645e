"""Build a library and publish it, once between all the threads and processes that want it."""

import contextlib
import errno
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import filelock

from customop.builder import linking
from customop.builder.attempt import Attempt
from customop.builder.cache import Cache, Entry, Record, publish
from customop.builder.commands import commands_for
from customop.builder.compiling import Compiler
from customop.builder.database import update_database
from customop.builder.diagnostics import printable
from customop.builder.facts import Facts
from customop.builder.lookup import Lookup
from customop.builder.progress import Progress
from customop.builder.pruning import prune_when_due
from customop.builder.spec import BuildSpec
from customop.builder.watch import FileChanged, Watch
from customop.builder.workspace import Workspace
from customop.errors import BuildError
from customop.interpreter import PYTHON

ATTEMPTS = 5
_CANNOT_WRITE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOSPC, errno.EDQUOT)


def build(spec: BuildSpec, cache: Cache, verbose: bool = False) -> Entry:
    """The library for exactly this spec, CPU level included."""
    progress = Progress(spec.name, verbose)
    try:
        cache.create()
        return _build_until_true(spec, cache, progress)
    except OSError as error:
        advice = "Set CUSTOMOP_CACHE_DIR, or build_directory, to a writable folder with free space."
        message = f"{spec.name} could not be built in {cache.root}: {error}."
        raise BuildError(
            f"{message} {advice}" if error.errno in _CANNOT_WRITE else message
        ) from None
    finally:
        progress.clear()


def _build_until_true(spec: BuildSpec, cache: Cache, progress: Progress) -> Entry:
    known = [source.path for source in spec.sources if source.text is None]
    lookup = Lookup.begin(spec, cache, with_toolchain=True)
    for attempts_left in reversed(range(ATTEMPTS)):
        try:
            with _lock(lookup.slot, progress):
                watch = Watch(lookup.disk, known)
                lookup = lookup.afresh()
                if entry := lookup.find_library():
                    return entry
                if progress.verbose:
                    progress.note(printable(f"building {spec.name}: {lookup.explain_miss()}"))
                _attempt(lookup, watch, progress)
            lookup = lookup.afresh()
            if entry := lookup.find_library():
                return entry
            reason = lookup.explain_miss()
        except FileChanged as change:
            known += watch.suspects
            reason = f"{change} changed"
        except FileNotFoundError:
            # The cache was pruned, or a file replaced, under this attempt.
            if not attempts_left:
                raise
            cache.create()
        lookup = lookup.afresh()
    raise BuildError(printable(f"{spec.name} was out of date after {ATTEMPTS} builds: {reason}"))


def _attempt(lookup: Lookup, watch: Watch, progress: Progress) -> None:
    spec, cache, toolchain = lookup.spec, lookup.cache, lookup.toolchain
    assert toolchain
    commands = commands_for(spec, toolchain)
    cuda = commands.cuda

    def tidy() -> None:
        prune_when_due(cache, spare=lookup.slot)
        with contextlib.suppress(OSError, ValueError):
            update_database(cache.root, commands)

    folder = Path(cache.path("work", os.urandom(8).hex()))
    folder.mkdir(0o700)
    try:
        attempt = Attempt(lookup, commands, Workspace(folder, toolchain, progress), watch, progress)
        objects = Compiler(attempt).objects(meanwhile=tidy)
        project, system = linking.link(attempt)
        record = Record(
            lookup.request,
            _merged([project, *(each.project for each in objects)]),
            _merged([system, *(each.system for each in objects)]),
            lookup.tools,
            cuda.code if cuda else [],
            cuda.gpus if cuda else [],
            PYTHON if commands.python else "",
        )
        publish(str(folder / linking.OUTPUT), lookup.slot, f"{spec.name}.so", record)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _merged(parts: list[Facts]) -> Facts:
    """One object may rest on a file's content, and another only on its being there."""
    merged: Facts = {}
    for facts in parts:
        for path, fact in facts.items():
            other = merged.setdefault(path, fact)
            if fact.digest and not other.digest:
                merged[path] = fact
            elif fact.digest and fact.kind == other.kind and fact.digest != other.digest:
                raise FileChanged(path)
    return merged


@contextlib.contextmanager
def _lock(slot: str, progress: Progress) -> Iterator[None]:
    """Where locks do not work, go on without: they only save duplicate work."""
    os.makedirs(slot, 0o775, exist_ok=True)
    # A lock that is only a file would outlive a killed builder.
    lock = filelock.FileLock(os.path.join(slot, "lock"), fallback_to_soft=False)
    with contextlib.suppress(OSError, NotImplementedError):
        while not lock.is_locked:
            try:
                lock.acquire(timeout=0.2, poll_interval=0.02)
            except filelock.Timeout:
                progress.waiting(printable(lock.lock_file))
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            lock.release()
