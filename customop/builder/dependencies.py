"""Turn what a compiler read into the facts that its output rests on.

A depfile lists the headers that were found. It omits the places where the compiler looked first
and found nothing, though a new file in one of those changes the build just as an edit does.
"""

import functools
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from customop.builder.facts import ABSENT, CONTENT, FILE, FOLDER, Disk, Fact, Facts, presence
from customop.builder.spec import BuildSpec, is_within, rebase
from customop.builder.toolchain import programs_behind
from customop.builder.watch import FileChanged

_MENTION = re.compile(
    rb"""(?:\#[ \t]*(?:include(?:_next)?|import|embed)\b | __has_include(?:_next)?[ \t]*\()
         [ \t]* (?: "([^"\r\n\0]+)" | <([^>\r\n\0]+)> | (?=[\w/\\]) )""",
    re.VERBOSE,
)
_COMPUTED_TEST = re.compile(rb"__has_include(?:_next)?[ \t]*\([ \t]*\w")
_NAMING_LINE = re.compile(rb"(?m)^[ \t]*\#[ \t]*(?:define|if|elif)\b.*|(?i:incbin).*(?:\n.*)?")
_FILE_NAME = re.compile(rb"""(?<=["<])[^"<>\n\\\0]{1,1024}(?=\\?[">])""")


@dataclass(frozen=True)
class SearchPath:
    """Where a compiler looks for headers, in order. The user named none of `system`."""

    folders: tuple[str, ...]
    system: tuple[str, ...]
    programs: tuple[str, ...]


@dataclass(frozen=True)
class Mentions:
    """The headers that a file's text names. `computed` is true if a macro names one.

    No depfile lists what the assembler `embeds`, or what `__has_include(MACRO)` `tests` for.
    """

    quoted: frozenset[str]
    angled: frozenset[str]
    computed: bool
    embeds: bool
    tests: bool


def parse_depfile(text: str) -> list[str]:
    """The prerequisites of the first rule, with Make's quoting undone."""

    def unquote(match: re.Match[str]) -> str:
        slashes, blank = match.groups()
        return slashes[: len(slashes) // 2] + blank if blank else match[0][1]

    rule = text.replace("\\\n", " ").partition("\n")[0].partition(":")[2]
    words = re.findall(r"(?:(?:\\\\)*\\[ \t]|[^ \t])+", rule)
    return [re.sub(r"(\\+)([ \t])|\\#|\$\$", unquote, word) for word in words]


def parse_probe(text: str, own: Sequence[str]) -> SearchPath | None:
    """Read the output of `-E -v`. `own` are the folders that the user named."""
    listing = re.search(r'(?ms)^#include "\.\.\." search starts here:$(.*?)^End of search', text)
    if not listing:
        return None
    ignored = re.findall(r'(?m)^ignoring (?:nonexistent|duplicate) directory "(.*)"$', text)
    found = re.findall(r"(?m)^ (.*?)(?: \(framework directory\))?$", listing[1])
    # A folder that is ignored today may count tomorrow. Its place is not given, so it goes first.
    order = [*(path for path in ignored if path not in found), *found]
    folders = tuple(filter(os.path.isabs, dict.fromkeys(order)))
    named = re.findall(r'(?m)^COLLECT_GCC=(.*)$|^ "?(/.*?)"? (?:-E|-cc1) ', text)
    programs = (path for match in named for path in programs_behind("".join(match)))
    system = _also_resolved(path for path in folders if path not in own)
    return SearchPath(folders, system, tuple(programs))


def _also_resolved(folders: Iterable[str]) -> tuple[str, ...]:
    """GCC lists a system header by its real path, where that is shorter."""
    return tuple(dict.fromkeys(form for path in folders for form in (path, os.path.realpath(path))))


def parse_mentions(text: bytes) -> Mentions:
    found = _MENTION.findall(text)
    return Mentions(
        frozenset(os.fsdecode(quoted) for quoted, _ in found if quoted),
        frozenset(os.fsdecode(angled) for _, angled in found if angled),
        (b"", b"") in found,
        b".incbin" in text,
        bool(_COMPUTED_TEST.search(text)),
    )


def possible_names(text: bytes) -> set[str]:
    """What a macro, a condition or `.incbin` in this text might mean as a file's name."""
    lines = _NAMING_LINE.findall(text)
    return {os.fsdecode(name) for line in lines for name in _FILE_NAME.findall(line)}


def files_named_in(flags: Iterable[str]) -> list[str]:
    """Archives, linker scripts, profiles and the like."""
    inputs = [flag for flag in flags if not flag.startswith(("-D", "-Wl,-Map"))]
    parts = [part for flag in inputs for part in (flag, *re.split("^@|^-T|[,=]@?", flag))]
    return [part for part in dict.fromkeys(parts) if os.path.isabs(part) and os.path.isfile(part)]


class Surveyed(NamedTuple):
    facts: Facts
    #: Whether a header is named by an absolute path, which does not move.
    pinned: bool
    #: Whether the assembler may have read a file.
    embeds: bool


class Survey:
    """Gathers the facts for the files that one run of ninja built, looking at each path once."""

    def __init__(self, spec: BuildSpec, disk: Disk) -> None:
        self._spec = spec
        self._observe = functools.cache(disk.observe)
        self._presence = functools.cache(presence)
        self._mentions = functools.cache(lambda path: parse_mentions(Path(path).read_bytes()))
        self._guesses = functools.cache(lambda path: possible_names(Path(path).read_bytes()))
        self._look = functools.cache(self._look_in)
        self._is_system = functools.cache(self._belongs_to_system)
        self._portable = functools.cache(self._portable_names)

    def headers(self, read: Sequence[str], text: str, search: SearchPath) -> Surveyed:
        """For a compile that read these files, and this text that is in no file."""
        facts = {path: self._observe(path) for path in read}
        if gone := [path for path, fact in facts.items() if fact.kind == ABSENT]:
            raise FileChanged(gone[0])
        digests = {fact.digest for fact in facts.values() if fact.digest}
        names = {
            path[len(folder.rstrip("/")) + 1 :]
            for folder in _also_resolved(search.folders)
            for path in read
            if is_within(path, folder)
        }
        own = [
            path
            for path, fact in facts.items()
            if fact.kind == CONTENT and not self._is_system(path, search.system)
        ]
        scanned = [(os.path.dirname(path), self._mentions(path)) for path in own]
        inline = parse_mentions(os.fsencode(text))
        every = [inline, *(mentions for _, mentions in scanned)]
        embeds, guesses = any(each.embeds for each in every), set()
        if embeds or any(each.tests for each in every):
            guesses = possible_names(os.fsencode(text)).union(*map(self._guesses, own))
        names |= guesses
        searches: set[tuple[str, tuple[str, ...]]] = set()
        searches.update((name, ()) for name in names | inline.quoted | inline.angled)
        for folder, mentions in scanned:
            beside = mentions.quoted | names if mentions.computed else mentions.quoted
            searches.update((name, (folder,)) for name in beside)
            searches.update((name, ()) for name in mentions.angled)
        for name, first in searches:
            looks = [self._look(folder, name) for folder in (*first, *search.folders)]
            # By content, as GCC may report another path for a file, or skip a copy of one.
            used = [index for index, (_, fact) in enumerate(looks) if fact.digest in digests]
            for path, fact in looks[: used[-1] + 1 if used else None]:
                unread = fact.digest and fact.digest not in digests
                embedded = embeds and name in guesses
                facts.setdefault(path, Fact(FILE) if unread and not embedded else fact)
                # GCC reads a precompiled header in place of the one beside it, and lists neither.
                if unread and self._presence(f"{path}.gch").kind == FILE:
                    facts[f"{path}.gch"] = self._observe(f"{path}.gch")
        return Surveyed(facts, any(os.path.isabs(name) for name, _ in searches), embeds)

    def divide(self, facts: Facts, search: SearchPath, pinned: bool) -> tuple[Facts, Facts]:
        """The project's facts and the system's, under the names by which a record keeps them."""
        project: Facts = {}
        system: Facts = {}
        fixed = tuple(path for path in search.folders if path not in self._spec.folders)
        for path, fact in facts.items():
            part = system if self._is_system(path, search.system) else project
            for name in self._portable(path, fixed, pinned):
                part[name] = fact
        return project, system

    def _look_in(self, folder: str, name: str) -> tuple[str, Fact]:
        """What is at `folder/name`. One missing folder stands for all that could be in it."""
        if os.path.isabs(name):
            return name, self._observe(name)
        path = folder
        for part in name.split("/"):
            if self._presence(path).kind == ABSENT:
                break
            path = os.path.join(path, part)
        fact = self._presence(path)
        return path, fact if fact.kind in (ABSENT, FOLDER) else self._observe(path)

    def _belongs_to_system(self, path: str, system: tuple[str, ...]) -> bool:
        holders = [folder for folder in (*self._spec.folders, *system) if is_within(path, folder)]
        return bool(holders) and max(holders, key=len) not in self._spec.folders

    def _portable_names(self, path: str, fixed: tuple[str, ...], pinned: bool) -> list[str]:
        """The compiler may have come to a file from any folder above it, so each counts."""
        folders = self._spec.folders
        if is_within(path, folders[0]):
            return [rebase(path, folders[0], "{0}")]
        names = [
            rebase(path, folder, f"{{{index}}}")
            for index, folder in enumerate(folders)
            if is_within(path, folder)
        ]
        stays = pinned or not names or any(is_within(path, folder) for folder in fixed)
        return [*names, path] if stays else names
