"""The user's shared libraries, of which a process keeps the first that it loads under each name."""

import os
import re

from customop.builder.cache import Record
from customop.builder.spec import BuildSpec
from customop.errors import LibraryError

_first_digests: dict[str, str] = {}


def require_as_linked(spec: BuildSpec, record: Record) -> None:
    """Refuses a library, just opened, that got an earlier load's dependency in place of its own."""
    for name, fact in record.project.items():
        if fact.digest and re.search(r"\.so(\.[\d.]+)?$", name):
            path = os.path.realpath(spec.locate(name))
            first = _first_digests.setdefault(file := os.path.basename(path), fact.digest)
            if first != fact.digest and not _is_mapped(path):
                raise LibraryError(
                    f"{spec.name} links {path}, but this process has loaded another {file}, and "
                    "would run that. Restart Python, or give each version a name of its own."
                )


def _is_mapped(path: str) -> bool:
    """Linux lists a file that has been replaced with ` (deleted)` after its path."""
    try:
        with open("/proc/self/maps", "rb") as maps:
            return b" %s\n" % os.fsencode(path) in maps.read()
    except OSError:
        return False
