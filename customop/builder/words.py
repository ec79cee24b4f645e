"""The caller's paths and flags, as words that mean the same in any working directory."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator

StrPath = str | os.PathLike[str]
Paths = StrPath | Iterable[StrPath] | None

FOLDER_FLAGS = ("-I", "-L", "-isystem", "-iquote", "-idirafter")
# The word after one of these is for another program, and is left as it is.
PASSING_FLAGS = ("-Xclang", "-Xcompiler", "-Xlinker", "-Xpreprocessor", "--compiler-options")
# These would change or move the list of headers that the builder asks for. The last take a value.
_DEPFILE_FLAG = re.compile(
    r"(-Wp,)?-MM?D(,[^,]*)?|-MP|--write-(user-)?dependencies|-M[FTQ](?P<value>.*)"
)
# Flags that carry others, and a relative folder within one.
_CARRIERS = ("-Wp,", "-Wl,", "-Xcompiler=", "--compiler-options=", "--include-directory=")
_CARRIED_FOLDER = re.compile(
    rf"(?<![^,= ])((?:{'|'.join(FOLDER_FLAGS)}|--include-directory=),?)([^,/ =][^, ]*)"
)
_JOINED_INPUT = re.compile(
    r"(-include|-imacros|-B|-T|--(?:include|imacros|sysroot)=|-(?:specs|fplugin|fprofile-use)=)(.+)"
)


def absolute(path: StrPath) -> str:
    """Unlike abspath, this keeps `..`, whose meaning depends on symbolic links."""
    path = os.fspath(path)
    whole = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
    return "/" + "/".join(part for part in whole.split("/") if part not in ("", "."))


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


def absolute_paths(what: str, given: Paths) -> list[str]:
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
        if word.startswith(_CARRIERS):
            word = _with_absolute_folders(word)
        if word in PASSING_FLAGS:
            yield from (word, _with_absolute_folders(next(words, "")))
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


def _with_absolute_folders(flags: str) -> str:
    return _CARRIED_FOLDER.sub(lambda match: match[1] + absolute(match[2]), flags)


def _if_path(word: str) -> str:
    """A word that looks like a path and names something here, made absolute."""
    return absolute(word) if ("." in word or "/" in word) and os.path.exists(word) else word
