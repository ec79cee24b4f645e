"""Which sources use Python, and so pay for pybind11 and tie their library to this interpreter."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

from customop.builder.dependencies import parse_mentions
from customop.builder.spec import INCLUDE, BuildSpec, Source
from customop.builder.words import FOLDER_FLAGS
from customop.errors import BuildError

HEADER = "customop/python_abi.h"
_ASKS = re.compile(
    rb"""\bPYBIND11_MODULE\s*\(
       | \#[ \t]*include[ \t]*["<](?:pybind11/|(?:paddle/utils|customop)/pybind\.h|Python\.h)""",
    re.VERBOSE,
)
# In a library that has a module, these are enough: Paddle's header brings pybind11 to every source.
_ASSUMES = re.compile(rb"\b(?:py|pybind|pybind11)::|\bPyObject\b")
_COMMENT_OR_STRING = re.compile(rb"""("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?\*/""", re.DOTALL)


@dataclass(frozen=True)
class Python:
    sources: frozenset[Source]
    include_folders: tuple[str, ...]


def python_sources(spec: BuildSpec) -> frozenset[Source]:
    """Those whose text, or that of a header of the user's which they include, uses Python."""
    read = cache(lambda path: Path(path).read_bytes())

    def texts(source: Source) -> Iterator[bytes]:
        flags = spec.flags_for(source)
        named = (word for flag, word in pairwise(flags) if flag in FOLDER_FLAGS)
        folders = [folder for folder in named if folder != INCLUDE]
        seen, waiting = set(), [source.path] if source.text is None else [""]
        while waiting:
            with suppress(OSError):
                path = waiting.pop()
                text = read(path) if path else os.fsencode(source.text or "")
                yield text
                mentions = parse_mentions(text)
                for name in mentions.quoted | mentions.angled:
                    beside = [os.path.dirname(path)] if path and name in mentions.quoted else []
                    paths = (os.path.join(folder, name) for folder in (*beside, *folders))
                    found = next(filter(os.path.isfile, paths), None)
                    if found and (real := os.path.realpath(found)) not in seen:
                        seen.add(real)
                        waiting.append(found)

    def uses(source: Source, pattern: re.Pattern[bytes]) -> bool:
        return source.language != "c" and any(
            pattern.search(text) and pattern.search(_COMMENT_OR_STRING.sub(rb"\1", text))
            for text in texts(source)
        )

    asking = frozenset(source for source in spec.sources if uses(source, _ASKS))
    return asking and asking | {source for source in spec.sources if uses(source, _ASSUMES)}


def find_python(spec: BuildSpec) -> Python | None:
    if not (sources := python_sources(spec)):
        return None
    import sysconfig

    import pybind11

    folders = dict.fromkeys(map(sysconfig.get_path, ("include", "platinclude")))
    if not any(Path(folder, "Python.h").is_file() for folder in folders):
        raise BuildError(
            f"{min(sources).path} uses Python, but there is no Python.h in {', '.join(folders)}. "
            "Install this Python's headers: on Debian and Ubuntu, the package "
            f"python{sysconfig.get_python_version()}-dev; on Fedora, python3-devel."
        )
    return Python(sources, (pybind11.get_include(), *folders))
