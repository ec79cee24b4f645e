"""List what the cache holds, and keep it under its size limit.

Removal is safe at any time: a loaded library stays mapped, and a reader that loses a file builds
it again.
"""

import contextlib
import os
import re
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from customop.builder.cache import Cache
from customop.errors import BuildError

DEFAULT_LIMIT = "2G"
UNITS = {"": 1, "K": 10**3, "M": 10**6, "G": 10**9, "T": 10**12}
# A private folder that has been still for this long was left by a killed build.
ABANDONED_SECONDS = 24 * 3600
FOLDER_BYTES = 4096


@dataclass(frozen=True)
class Slot:
    """`name` is the library's, or empty for its parts. `used` is as exact as access times are."""

    path: str
    kind: str
    name: str
    size: int
    used: float


def parse_size(text: str) -> int:
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?([KMGT]?)B?", text.strip().upper())
    if not match:
        raise ValueError(f"{text!r} is not a size such as 500M or 2G")
    return int(float(match[1]) * UNITS[match[2]])


def size_limit() -> int:
    try:
        return parse_size(os.environ.get("CUSTOMOP_CACHE_LIMIT") or DEFAULT_LIMIT)
    except ValueError as error:
        raise BuildError(f"CUSTOMOP_CACHE_LIMIT: {error}") from None


def slots(cache: Cache) -> Iterator[Slot]:
    parents = [("libraries", library.name) for library in _listing(cache.path("libraries"))]
    for kind, name in (*parents, ("objects", ""), ("headers", ""), ("work", "")):
        for folder in _listing(cache.path(kind, name)):
            with contextlib.suppress(FileNotFoundError):
                files = [file.stat(follow_symlinks=False) for file in _listing(folder.path)]
                times = [max(file.st_atime, file.st_mtime) for file in files]
                size = FOLDER_BYTES + sum(file.st_size for file in files)
                yield Slot(folder.path, kind, name, size, max(times or [folder.stat().st_mtime]))


def prune(cache: Cache, limit: int, spare: str = "") -> list[Slot]:
    """Remove abandoned work, then the slots longest unused until the rest fit. Returns them all."""
    found = sorted(slots(cache), key=lambda slot: slot.used)
    excess = sum(slot.size for slot in found if slot.kind != "work") - limit
    removed = []
    for slot in found:
        if slot.kind == "work":
            if slot.used < time.time() - ABANDONED_SECONDS:
                removed.append(slot)
        elif excess > 0 and slot.path != spare:
            excess -= slot.size
            removed.append(slot)
    for slot in removed:
        shutil.rmtree(slot.path, ignore_errors=True)
        if slot.name:
            with contextlib.suppress(OSError):
                os.rmdir(os.path.dirname(slot.path))
    return removed


def prune_when_due(cache: Cache, spare: str) -> None:
    """Prune, but use at most a fiftieth of a core for it, however large the cache."""
    limit, start = size_limit(), time.time()
    marker = Path(cache.path("next-prune"))
    with contextlib.suppress(OSError):
        if not (marker.exists() and start < marker.stat().st_mtime < start + ABANDONED_SECONDS):
            working = time.thread_time()
            prune(cache, limit, spare)
            due = start + 50 * (time.thread_time() - working)
            marker.touch()
            os.utime(marker, (due, due))


def _listing(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as items:
            return list(items)
    except OSError:
        return []
