"""Notice files that change during a build.

A file is hashed after the compiler has read it. That digest describes what was compiled only if
the file has stood still since before the compiler started.
"""

import functools
import os
import stat
import time
from collections.abc import Iterable

from customop.builder.facts import (
    ABSENT,
    SECOND_NS,
    TICK_NS,
    Disk,
    Facts,
    rounding_of,
    signature_of,
)


class FileChanged(Exception):
    """The attempt must be made again. The argument is the file's path."""


class Watch:
    """Files known beforehand are compared. The others are judged by their ctime.

    A file server's clock may run ahead of ours, so what one attempt finds suspect is given to the
    next as `known`.
    """

    def __init__(self, disk: Disk, known: Iterable[str]) -> None:
        self._start = time.time_ns()
        self._disk = disk
        self._before = {path: self._state(path) for path in known}
        self.suspects: list[str] = []

    def wait_for_tick(self) -> None:
        """After this, a write is dated later than anything written before the watch began."""
        time.sleep(max(0, min(TICK_NS, self._start + TICK_NS - time.time_ns())) / SECOND_NS)

    def disturbed(self, *groups: Facts) -> list[bool]:
        """For each group, whether one of its files, or a folder above one, has moved."""

        @functools.cache
        def moved(path: str) -> bool:
            if here := self._moved(path):
                self.suspects.append(path)
            above = os.path.dirname(path)
            return (above != path and moved(above)) or here

        # No short cut: the next attempt must know of every suspect.
        return [
            sum(moved(path) for path, fact in facts.items() if fact.kind != ABSENT) > 0
            for facts in groups
        ]

    def _moved(self, path: str) -> bool:
        if path in self._before:
            return self._before[path] != self._state(path)
        try:
            return self._is_recent(status := os.lstat(path)) or (
                stat.S_ISLNK(status.st_mode) and self._is_recent(os.stat(path))
            )
        except OSError:
            return True

    def _is_recent(self, status: os.stat_result) -> bool:
        # A new entry sets both of a folder's times; renaming the folder sets only its ctime.
        if stat.S_ISDIR(status.st_mode) and status.st_ctime_ns == status.st_mtime_ns:
            return False
        return status.st_ctime_ns >= self._start - rounding_of(status)

    def _state(self, path: str) -> tuple[str, ...]:
        try:
            status = os.stat(path)
        except OSError:
            return ()
        if stat.S_ISDIR(status.st_mode):
            return (str(status.st_ino),)
        return signature_of(status), self._disk.observe(path).digest
