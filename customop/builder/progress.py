"""What a build says while it runs: a passing status line to a person, and nothing to a log."""

import sys
import time

QUIET_SECONDS = 1.0
# A log is told of a wait only once it could be taken for a hang.
QUIET_WAIT_SECONDS = 30.0


class Progress:
    def __init__(self, name: str, verbose: bool) -> None:
        self._name = name
        self._verbose = verbose
        self._start = time.monotonic()
        self._shown = ""
        self._told_of_wait = False
        self._watched = bool(sys.stderr) and (sys.stderr.isatty() or "ipykernel" in sys.modules)

    @property
    def verbose(self) -> bool:
        return self._verbose

    def note(self, text: str) -> None:
        if self._verbose and text:
            self._say(text)

    def status(self, text: str) -> None:
        elapsed = time.monotonic() - self._start
        if self._watched and elapsed > QUIET_SECONDS:
            self._show(f"customop: {self._name}: {text} ({elapsed:.0f} s)")

    def waiting(self, lock: str) -> None:
        overdue = self._verbose or time.monotonic() - self._start > QUIET_WAIT_SECONDS
        if overdue and not self._told_of_wait:
            self._told_of_wait = True
            self._say(f"customop: waiting for another build of {self._name}, which holds {lock}")
        self.status("waiting for another build of it")

    def clear(self) -> None:
        if self._shown:
            self._write("\r" + " " * len(self._shown) + "\r")
            self._shown = ""

    def _show(self, line: str) -> None:
        if line != self._shown:
            self._write("\r" + line.ljust(len(self._shown)))
            self._shown = line

    def _say(self, text: str) -> None:
        self.clear()
        self._write(text.rstrip("\n") + "\n")

    def _write(self, text: str) -> None:
        if sys.stderr:
            sys.stderr.write(text)
            sys.stderr.flush()
