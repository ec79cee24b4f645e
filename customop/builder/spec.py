"""What to build: the caller's arguments, checked and made independent of the working directory."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

StrPath = str | os.PathLike[str]
Paths = StrPath | Iterable[StrPath] | None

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
FOLDER_FLAGS = ("-I", "-L", "-isystem", "-iquote", "-idirafter")
# The word after one of these is for another program, and is left as it is.
PASSING_FLAGS = ("-Xclang", "-Xcompiler", "-Xlinker", "-Xpreprocessor", "--compiler-options")
# These would change or move the list of headers that the builder asks for. The last take a value.
_DEPFILE_FLAG = re.compile(
    r"(-Wp,)?-MM?D(,[^,]*)?|-MP|--write-(user-)?dependencies|-M[FTQ](?P<value>.*)"
)
_JOINED_INPUT = re.compile(
    r"(-include|-imacros|-B|-T|--(?:include|imacros|sysroot)=|-(?:specs|fplugin|fprofile-use)=)(.+)"
)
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
    includes = [word for path in _paths("include path", include_paths) for word in ("-I", path)]
    libraries = [word for path in _paths("library path", library_paths) for word in ("-L", path)]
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
    for path in _paths("source", paths):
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


def absolute(path: StrPath) -> str:
    """Unlike abspath, this keeps `..`, whose meaning depends on symbolic links."""
    path = os.fspath(path)
    whole = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
    return "/" + "/".join(part for part in whole.split("/") if part not in ("", "."))


def _suffix(path: str) -> str:
    """In lower case, but for .C, which means C++."""
    suffix = os.path.splitext(path)[1]
    return suffix if suffix in LANGUAGES else suffix.lower()


def _words(what: str, given: Paths) -> list[str]:
    items = [given] if isinstance(given, str | bytes | os.PathLike) else given or ()
    words = []
    for item in items:
        if not isinstance(item, str | os.PathLike):
            raise TypeError(f"a {what} must be str or Path, got {type(item).__name__}")
        words.append(os.fspath(item))
    return words


def _one_line(what: str, word: str) -> str:
    if any(character in word for character in "\n\r\0"):
        raise ValueError(f"a {what} cannot hold a line break or a null character, got {word!r}")
    return word


def _paths(what: str, given: Paths) -> list[str]:
    return [_one_line(what, absolute(word)) for word in _words(what, given)]


def _expanded(given: Paths, read: list[str], within: tuple[str, ...] = ()) -> Iterator[str]:
    """The words, with each `@file` replaced by its own. Those files are added to `read`."""
    if isinstance(given, dict):
        raise TypeError("flags must be a list of str, got dict")
    for word in _words("flag", shlex.split(given) if isinstance(given, str) else given):
        if word.startswith("@"):
            if (path := absolute(word[1:])) in within:
                raise ValueError(f"the response file {path} names itself")
            read.append(path)
            with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
                yield from _expanded(file.read(), read, (*within, path))
        elif word:
            yield _one_line("flag", word)


def plain_flags(given: Paths, read: list[str]) -> Iterator[str]:
    """Flags that hide no others, and mean the same in any folder."""
    words = _expanded(given, read)
    for word in words:
        flag = next((flag for flag in FOLDER_FLAGS if word.startswith(flag)), None)
        if word in PASSING_FLAGS:
            yield from (word, next(words, ""))
        elif flag:
            folder = word.removeprefix(flag).lstrip(" ").removeprefix("=") or next(words, None)
            if folder is None:
                raise ValueError(f"the flag {flag} needs a folder after it")
            yield from (flag, absolute(folder))
        elif depfile := _DEPFILE_FLAG.fullmatch(word):
            if depfile["value"] == "":
                next(words, None)
        elif word.startswith("-Wl,"):
            yield re.sub(r"(?<=[,=@])[^,=@-][^,=]*", lambda part: _if_path(part[0]), word)
        elif joined := _JOINED_INPUT.fullmatch(word):
            yield joined[1] + _if_path(joined[2])
        else:
            yield word if word.startswith("-") else _if_path(word)


def _if_path(word: str) -> str:
    """A word that looks like a path and names something here, made absolute."""
    return absolute(word) if ("." in word or "/" in word) and os.path.exists(word) else word
