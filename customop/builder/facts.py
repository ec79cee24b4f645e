"""Facts about files: what one holds, or whether it exists."""

import hashlib
import os
import stat
import time
from typing import NamedTuple

# The kinds of fact. The last three say only what is at a path.
CONTENT, PROGRAM, FILE, FOLDER, ABSENT = "content", "program", "file", "folder", "absent"

# Compilers run to 100 MB. Their size and first pages, which hold the build ID, tell them apart.
PROGRAM_BYTES = 1 << 16
# The kernel dates files by a clock that may lag this far behind the real one.
TICK_NS = 12_000_000
SECOND_NS = 1_000_000_000


class Fact(NamedTuple):
    """`signature`, where set, is a `stat` result that vouches for `digest` without a read."""

    kind: str
    digest: str = ""
    signature: str = ""


Facts = dict[str, Fact]


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def signature_of(status: os.stat_result) -> str:
    """No write, rename or utime can keep this, since none can set the ctime."""
    return f"{status.st_ctime_ns} {status.st_mtime_ns} {status.st_size} {status.st_ino}"


def rounding_of(status: os.stat_result) -> int:
    """How much too early a file system that keeps only whole seconds may have dated this."""
    return 0 if status.st_ctime_ns % SECOND_NS else 2 * SECOND_NS


def presence(path: str) -> Fact:
    if not os.access(path, os.F_OK):
        return Fact(ABSENT)
    return Fact(FOLDER if os.path.isdir(path) else FILE)


class Disk:
    """Observes files, and reads each once for as long as its signature stands."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, str], Fact] = {}

    def observe(self, path: str, kind: str = CONTENT, hint: Fact | None = None) -> Fact:
        """A file's digest; for anything that cannot be read, just its presence."""
        try:
            now = time.time_ns()
            status = os.stat(path)
            signature = signature_of(status)
            for known in (hint, self._known.get((path, kind))):
                if known and known.signature == signature:
                    self._known[path, kind] = known
                    return known
            if not stat.S_ISREG(status.st_mode):
                return presence(path)
            digest = _read(path, kind, status.st_size)
        except OSError:
            return presence(path)
        # A second write within one tick of the first would leave the signature as it is.
        settled = status.st_ctime_ns < now - TICK_NS - rounding_of(status)
        # Read-only images keep no ctime, and report the mtime, which may be the same in all.
        invented = rounding_of(status) and status.st_ctime_ns == status.st_mtime_ns
        fact = Fact(kind, digest, signature if settled and not invented else "")
        self._known[path, kind] = fact
        return fact

    def holds(self, path: str, fact: Fact) -> bool:
        if fact.digest:
            return self.observe(path, fact.kind, fact).digest == fact.digest
        return not os.access(path, os.F_OK) if fact.kind == ABSENT else presence(path) == fact


def _read(path: str, kind: str, size: int) -> str:
    with open(path, "rb", buffering=0) as file:
        if kind == PROGRAM:
            return digest_of(b"%d " % size + file.read(PROGRAM_BYTES))
        hasher = hashlib.sha256()
        while block := file.read(min(size + 1, 1 << 18)):
            hasher.update(block)
        return hasher.hexdigest()[:32]
