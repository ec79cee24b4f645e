"""What to build: the caller's arguments, checked and made independent of the working directory."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from customop.builder.words import FOLDER_FLAGS, PASSING_FLAGS, Paths, absolute_paths, plain_flags

INCLUDE = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "include")
INLINE_HEADER = "customop/extension.h"
LANGUAGES = {
    ".c": "c",
    ".cc": "c++",
    ".cpp": "c++",
    ".cxx": "c++",
    ".c++": "c++",
    ".C": "c++",
    ".cu": "cuda",
}
HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".cuh")
LONGEST_NAME = 128
# AVX-512 would tie a build to few machines, for little gain.
HIGHEST_CPU_LEVEL = 3


class Source(NamedTuple):
    """A file by its absolute path or, with `text`, an inline source by a bare file name."""

    path: str
    text: str | None = None

    @property
    def language(self) -> str:
        return LANGUAGES[_suffix(self.path)]


@dataclass(frozen=True)
class BuildSpec:
    """One library. In the flags, every path is absolute and is a word of its own.

    `cpu_level` is the x86-64 level that its code may use, or 0 on another architecture.
    A prelude is text that is compiled before each source, for a variant of a specialised op.
    """

    name: str
    sources: tuple[Source, ...]
    cxx_flags: tuple[str, ...] = ()
    cuda_flags: tuple[str, ...] = ()
    link_flags: tuple[str, ...] = ()
    cpu_level: int = 0
    cxx_prelude: str = ""
    cuda_prelude: str = ""
    #: The files that some of the flags were read from.
    response_files: tuple[str, ...] = ()

    @property
    def uses_cuda(self) -> bool:
        return any(source.language == "cuda" for source in self.sources)

    @cached_property
    def folders(self) -> tuple[str, ...]:
        """Every folder that the spec names. They may all move without changing what it means."""
        beside = (os.path.dirname(source.path) for source in self.sources if source.text is None)
        compiling = _folders((*self.cxx_flags, *self.cuda_flags))
        return tuple(dict.fromkeys((INCLUDE, *compiling, *beside, *_folders(self.link_flags))))

    def for_debugging(self, address_sanitizer: bool) -> "BuildSpec":
        """With symbols, assertions and sanitizers. The user's own flags still win."""
        # Every source gets this one: it changes inline functions, of which one copy is linked.
        checked = ("-g", "-UNDEBUG", "-D_GLIBCXX_ASSERTIONS")
        sanitizers = "-fsanitize=undefined" + ",address" * address_sanitizer
        host = ("-Og", "-fno-omit-frame-pointer", sanitizers, "-fno-sanitize-recover=all")
        return replace(
            self,
            cxx_flags=(*checked, *host, *self.cxx_flags),
            cuda_flags=(*checked, "-lineinfo", *self.cuda_flags),
        )

    def flags_for(self, source: Source) -> tuple[str, ...]:
        return self.cuda_flags if source.language == "cuda" else self.cxx_flags

    def prelude_for(self, source: Source) -> str:
        return self.cuda_prelude if source.language == "cuda" else self.cxx_prelude

    def respell(self, words: Iterable[str], folders: Sequence[str]) -> list[str]:
        """Flags or source paths, with each of `self.folders` written as its peer in `folders`."""
        spelling = dict(zip(self.folders, folders, strict=True))
        return [
            word if folder is None else rebase(word, folder, spelling[folder])
            for word, folder in with_folders(words)
        ]

    def portable(self, words: Iterable[str]) -> list[str]:
        """The same, with `{n}` for the nth folder: text that survives a move."""
        return self.respell(words, [f"{{{index}}}" for index in range(len(self.folders))])

    def hides_folder(self, flags: Iterable[str]) -> bool:
        """Whether one of the folders is inside a flag, where `portable` does not see it."""
        fixed = [word for word, folder in with_folders(flags) if folder is None]
        return any(folder in word for word in fixed for folder in self.folders)

    def locate(self, path: str) -> str:
        """Where a portable path is now."""
        if not path.startswith("{"):
            return path
        index, _, rest = path[1:].partition("}")
        known = int(index) < len(self.folders)
        return self.folders[int(index)].rstrip("/") + rest if known else ""


def with_folders(words: Iterable[str]) -> Iterator[tuple[str, str | None]]:
    """Each word of a spec's flags, with the folder that it names, or that its file is in."""
    previous = ""
    for word in words:
        if not os.path.isabs(word) or previous in PASSING_FLAGS:
            yield word, None
        else:
            yield word, word if previous in FOLDER_FLAGS else os.path.dirname(word)
        previous = word


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def rebase(path: str, old: str, new: str) -> str:
    return path if old == new else new.rstrip("/") + path[len(old.rstrip("/")) :]


def _folders(words: Iterable[str]) -> Iterator[str]:
    return (folder for _, folder in with_folders(words) if folder)


def make_spec(
    name: str,
    sources: Iterable[Source],
    *,
    cxx_flags: Paths = None,
    cuda_flags: Paths = None,
    link_flags: Paths = None,
    include_paths: Paths = None,
    library_paths: Paths = None,
    cpu_level: int = 0,
) -> BuildSpec:
    if not isinstance(name, str):
        raise TypeError(f"a library's name must be str, got {type(name).__name__}")
    if not (name.isascii() and name.isidentifier() and len(name) <= LONGEST_NAME):
        raise ValueError(
            f"a library's name must be an ASCII identifier of at most {LONGEST_NAME} characters, "
            f"such as 'my_ops', got {name!r}"
        )
    sources = tuple(sources)
    if not sources:
        raise ValueError(f"{name} has no sources: give at least one of {', '.join(LANGUAGES)}")
    includes = [
        word for path in absolute_paths("include path", include_paths) for word in ("-I", path)
    ]
    libraries = [
        word for path in absolute_paths("library path", library_paths) for word in ("-L", path)
    ]
    read: list[str] = []
    cxx, cuda, link = ([*plain_flags(given, read)] for given in (cxx_flags, cuda_flags, link_flags))
    for word, folder in with_folders(link):
        if folder not in (None, word) and _suffix(word) in LANGUAGES:
            raise ValueError(f"{word} is among the link flags; list it in sources")
    return BuildSpec(
        name,
        sources,
        cxx_flags=(*includes, *cxx),
        cuda_flags=(*includes, *cuda),
        link_flags=(*libraries, *link),
        cpu_level=min(cpu_level, HIGHEST_CPU_LEVEL),
        response_files=tuple(read),
    )


def source_files(paths: Paths) -> list[Source]:
    """The files to compile, each once. Headers may be listed, and are skipped."""
    found: dict[tuple[int, int], Source] = {}
    for path in absolute_paths("source", paths):
        suffix = _suffix(path)
        if suffix in HEADER_SUFFIXES:
            continue
        if suffix not in LANGUAGES:
            raise ValueError(
                f"a source must end in one of {', '.join(LANGUAGES)}, got {path!r}; "
                "objects and libraries go in extra_ldflags, and source text in load_inline"
            )
        if suffix == ".cu" and '"' in os.path.basename(path):
            raise ValueError(f"nvcc cannot compile a file with a double quote in its name: {path}")
        if not os.path.isfile(path):
            raise FileNotFoundError(f"there is no source file at {path}")
        status = os.stat(path)
        found.setdefault((status.st_dev, status.st_ino), Source(path))
    return list(found.values())


def inline_source(filename: str, text: str | Iterable[str] | None) -> list[Source]:
    parts = [text] if isinstance(text, str | bytes | os.PathLike) else list(text or ())
    for part in parts:
        if not isinstance(part, str):
            raise TypeError(f"an inline source must be str, got {type(part).__name__}")
    return [Source(filename, "\n".join(parts))] if any(parts) else []


def _suffix(path: str) -> str:
    """In lower case, but for .C, which means C++."""
    suffix = os.path.splitext(path)[1]
    return suffix if suffix in LANGUAGES else suffix.lower()
