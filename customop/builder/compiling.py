"""Bring each source's object into the private folder: from the cache, or from the compiler."""

import contextlib
import json
import os
import re
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from customop.builder.attempt import Attempt
from customop.builder.cache import Entry, Record, publish
from customop.builder.commands import PLAIN_PATH
from customop.builder.dependencies import (
    SearchPath,
    Survey,
    files_named_in,
    parse_depfile,
    parse_probe,
)
from customop.builder.facts import CONTENT, PROGRAM, Fact, Facts, digest_of
from customop.builder.precompiled import opening_includes
from customop.builder.spec import INLINE_HEADER, Source
from customop.builder.toolchain import INCLUDE_VARIABLES, programs_behind
from customop.builder.watch import FileChanged
from customop.builder.workspace import Outcome, Step

_DEBUG_FLAG = re.compile(r"-g(?!0|encode)|-G$|-lineinfo|--generate-line-info|--coverage")
_NOT_FOR_C = re.compile(
    r"(?:option|argument|unused during compilation:) '(-[^']+)'(?=.* for C\b| \[)"
)
# sccache preprocesses first, for which Clang looks for the text that was precompiled.
_HEADER_TROUBLE = re.compile(r"precompiled|PCH|AST file|\.gch|<stdin>' file not found")


@dataclass(frozen=True)
class Prefix:
    """Opening includes that sources share. With `entry`, `stem`.h has been precompiled."""

    stem: str
    request: dict[str, str]
    slot: str
    entry: Entry | None


@dataclass(frozen=True)
class Unit:
    """A source, which becomes `stem`.o."""

    source: Source
    stem: str
    request: dict[str, str]
    slot: str


class Compiler:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._spec = attempt.lookup.spec
        self._commands = attempt.commands
        self._folder = attempt.workspace.folder
        self._searches: dict[str, SearchPath] = {}
        self._prefixes: dict[str, Prefix] = {}

    def objects(self, meanwhile: Callable[[], object]) -> list[Record]:
        """Make 0.o, 1.o and so on, and return what each rests on."""
        units = [self._unit(index, source) for index, source in enumerate(self._spec.sources)]
        records = {unit.stem: record for unit in units if (record := self._fetch(unit))}
        if missing := [unit for unit in units if unit.stem not in records]:
            records |= self._compile(missing, meanwhile)
        else:
            meanwhile()
        return [records[unit.stem] for unit in units]

    def _unit(self, index: int, source: Source) -> Unit:
        lookup, cuda = self._attempt.lookup, self._commands.cuda
        request = {
            **lookup.setting,
            **lookup.tools,
            **lookup.describe(source),
            "name": self._spec.name,
            "flags": json.dumps(self._spec.portable(self._spec.flags_for(source))),
            "prelude": digest_of(self._spec.prelude_for(source).encode()),
            "Python": self._commands.python_identity(source),
            "GPU code": json.dumps(cuda.code if cuda and source.language == "cuda" else []),
        }
        return Unit(source, str(index), request, lookup.cache.slot("objects", request=request))

    def _fetch(self, unit: Unit) -> Record | None:
        # A copy, since the entry may be pruned before the linker runs.
        with contextlib.suppress(FileNotFoundError):
            if entry := self._attempt.lookup.find_part(unit.slot):
                shutil.copyfile(entry.path, self._folder / f"{unit.stem}.o")
                return entry.record
        return None

    def _compile(self, units: list[Unit], meanwhile: Callable[[], object]) -> dict[str, Record]:
        attempt = self._attempt
        for link, folder in self._commands.links.items():
            (self._folder / link).symlink_to(folder)
        if any(unit.source.language == "c" for unit in units):
            self._spare_c_sources()
        openings = {unit.stem: self._opening(unit.source) for unit in units}
        probes = [
            Step(f"probe-{language}", self._commands.probe(language), optional=True)
            for language in dict.fromkeys(unit.source.language for unit in units)
        ]
        first, alongside = self._plan_prefixes(Counter(filter(None, openings.values())))
        attempt.watch.wait_for_tick()
        outcomes: dict[str, Outcome] = {}
        if first:
            outcomes = attempt.workspace.run("precompiling headers", [*probes, *first])
            self._keep_prefixes(outcomes)
            probes = []
        prefixes = {
            stem: self._prefixes[text]
            for stem, text in openings.items()
            if text and self._prefixes[text].entry
        }
        steps = [self._step(unit, prefixes.get(unit.stem)) for unit in units]
        outcomes |= attempt.workspace.run("compiling", [*probes, *steps, *alongside], meanwhile)
        if prefixes and any(_blames_header(outcomes.get(step.name)) for step in steps):
            prefixes = {}
            steps = [self._step(unit, None) for unit in units]
            outcomes |= attempt.workspace.run("compiling", steps)
        self._keep_prefixes(outcomes)
        return self._keep_objects(units, prefixes, outcomes)

    def _spare_c_sources(self) -> None:
        """-Werror would make a flag that is only for C++ an error in C."""
        if "-Werror" in self._spec.cxx_flags:
            step = Step("flags", [*self._commands.probe("c"), "-Wno-error"], optional=True)
            said = self._attempt.workspace.run_one("compiling", step).output
            self._commands = replace(self._commands, not_for_c=frozenset(_NOT_FOR_C.findall(said)))

    def _opening(self, source: Source) -> str | None:
        # A link has the same name in every project, wherever it leads.
        if not self._commands.links.keys().isdisjoint(self._commands.compiler("c++")):
            return None
        text = opening_includes(source, (*self._commands.toolchain.cxx[1:], *self._spec.cxx_flags))
        return text and self._commands.python_opening(source) + text

    def _plan_prefixes(self, users: Counter[str]) -> tuple[list[Step], list[Step]]:
        """The headers to precompile before the sources, and those to precompile for next time.

        It costs more than a compile, so it waits for many users or for a library's second build.
        """
        lookup = self._attempt.lookup
        first, alongside = [], []
        for text, count in users.items():
            request = {**lookup.tools, **lookup.setting, "text": text}
            request["command"] = json.dumps(self._commands.compiler("c++"))
            slot = lookup.cache.slot("headers", request=request)
            stem = f"prefix-{len(self._prefixes)}"
            (self._folder / f"{stem}.h").write_text(text)
            self._adopt(text, Prefix(stem, request, slot, entry := lookup.find_part(slot)))
            if entry:
                continue
            step = Step(stem, self._commands.precompile(stem), f"{stem}.h", optional=True)
            seen = Path(slot, f"{self._spec.name}.seen")
            if count > 2 * self._attempt.workspace.jobs:
                first.append(step)
            elif seen.exists():
                alongside.append(step)
            else:
                seen.parent.mkdir(0o775, parents=True, exist_ok=True)
                seen.touch()
        return first, alongside

    def _adopt(self, text: str, prefix: Prefix) -> None:
        self._prefixes[text] = prefix
        if prefix.entry:
            (self._folder / f"{prefix.stem}.h.gch").symlink_to(prefix.entry.path)

    def _step(self, unit: Unit, prefix: Prefix | None) -> Step:
        source, path = unit.source, self._commands.path_of(unit.source)
        forced = [f"{prefix.stem}.h"] if prefix else []
        if source.text is not None:
            (self._folder / path).write_bytes(source.text.encode(errors="surrogateescape"))
            forced = forced or [INLINE_HEADER]
        if not prefix and (python := self._commands.python_opening(source)):
            (self._folder / "prelude-python.h").write_text(python)
            forced = ["prelude-python.h", *forced]
        if prelude := self._spec.prelude_for(source):
            # With or without a precompiled header, its macros come after the opening includes.
            text = (self._opening(source) or "") + prelude
            (self._folder / f"prelude-{unit.stem}.h").write_text(text)
            forced = [*forced, f"prelude-{unit.stem}.h"]
        real = os.path.realpath(self._folder / source.path)
        if source.language == "cuda" and not PLAIN_PATH.fullmatch(source.path + real):
            # nvcc puts its input's real path in shell commands, unescaped.
            line = f'#include "{path}"\n'
            (self._folder / f"source-{unit.stem}.h").write_bytes(os.fsencode(line))
            forced, path = [*forced, f"source-{unit.stem}.h"], os.devnull
        return Step(unit.stem, self._commands.compile(source, path, unit.stem, forced))

    def _keep_prefixes(self, outcomes: dict[str, Outcome]) -> None:
        survey = Survey(self._spec, self._attempt.lookup.disk)
        for text, prefix in list(self._prefixes.items()):
            if outcome := outcomes.pop(prefix.stem, None):
                self._attempt.report(outcome)
            if outcome and outcome.succeeded and (search := self._search("c++", outcomes)):
                facts = survey.headers(list(self._read(prefix.stem)), "", search).facts
                facts |= self._programs(search)
                if not any(self._attempt.watch.disturbed(facts)):
                    built = str(self._folder / f"{prefix.stem}.gch")
                    record = Record(prefix.request, {}, facts)
                    entry = publish(built, prefix.slot, "prefix.gch", record)
                    self._adopt(text, replace(prefix, entry=entry))

    def _keep_objects(
        self, units: list[Unit], prefixes: dict[str, Prefix], outcomes: dict[str, Outcome]
    ) -> dict[str, Record]:
        """Publish each object that was made, even if another source failed."""
        attempt = self._attempt
        survey = Survey(self._spec, attempt.lookup.disk)
        surveyed = []
        for unit in units:
            if (outcome := outcomes.get(unit.stem)) and outcome.succeeded:
                attempt.report(outcome)
                if search := self._search(unit.source.language, outcomes):
                    surveyed.append(self._survey(survey, unit, prefixes.get(unit.stem), search))
        records = {}
        verdicts = attempt.watch.disturbed(*(facts for _, facts, _ in surveyed))
        for (unit, _, record), disturbed in zip(surveyed, verdicts, strict=True):
            if not disturbed:
                spare = shutil.copyfile(self._folder / f"{unit.stem}.o", self._folder / "spare.o")
                publish(str(spare), unit.slot, "object.o", record)
                records[unit.stem] = record
        for unit in units:
            if (outcome := outcomes.get(unit.stem)) and not outcome.succeeded:
                raise attempt.failure(f"compiling {unit.source.path}", outcome)
        for unit in units:
            if unit.source.language not in self._searches:
                probe = outcomes[f"probe-{unit.source.language}"]
                raise attempt.failure("asking the compiler where it looks for headers", probe)
        if len(records) < len(units):
            raise FileChanged(attempt.watch.suspects[0])
        return records

    def _survey(
        self, survey: Survey, unit: Unit, prefix: Prefix | None, search: SearchPath
    ) -> tuple[Unit, Facts, Record]:
        source, flags = unit.source, self._spec.flags_for(unit.source)
        # Clang lists a backslash as a slash.
        listed = self._commands.real_path(self._commands.path_of(source).replace("\\", "/"))
        read = [path for path in self._read(unit.stem) if path != listed]
        read += [source.path] if source.text is None else []
        if prefix and prefix.entry:
            kept = prefix.entry.record.system
            read += [path for path, fact in kept.items() if fact.kind == CONTENT]
        # Any flag may be a macro that names a file.
        text = "\n#define ".join([source.text or "", *flags])
        facts, pinned, embeds = survey.headers(list(dict.fromkeys(read)), text, search)
        if embeds and self._commands.toolchain.uses_sccache:
            self._compile_afresh(unit, prefix)
        facts |= {path: self._attempt.lookup.disk.observe(path) for path in files_named_in(flags)}
        # Debug information and flags that could not be made portable name the files where they are.
        pinned = pinned or any(map(_DEBUG_FLAG.match, flags)) or self._spec.hides_folder(flags)
        project, system = survey.divide(facts, search, pinned)
        programs = self._programs(search)
        compiler = programs_behind(self._commands.toolchain.compiler[0])
        watched = facts | programs | dict.fromkeys(compiler, Fact(PROGRAM))
        return unit, watched, Record(unit.request, project, system | programs)

    def _compile_afresh(self, unit: Unit, prefix: Prefix | None) -> None:
        """sccache does not look at files for `.incbin`, so its object may hold an old one."""
        step = self._step(unit, prefix)
        step = replace(step, command=["env", "SCCACHE_RECACHE=1", *step.command])
        if not (outcome := self._attempt.workspace.run_one("compiling", step)).succeeded:
            raise self._attempt.failure(f"compiling {unit.source.path}", outcome)

    def _read(self, stem: str) -> Iterator[str]:
        """The files in a depfile, apart from the private folder's own."""
        listed = parse_depfile(os.fsdecode((self._folder / f"{stem}.d").read_bytes()))
        return filter(os.path.isabs, map(self._commands.real_path, listed))

    def _search(self, language: str, outcomes: dict[str, Outcome]) -> SearchPath | None:
        if language not in self._searches and (probe := outcomes.get(f"probe-{language}")):
            own = [*self._spec.folders, *self._commands.toolchain.folders_in(*INCLUDE_VARIABLES)]
            if search := parse_probe(self._commands.real_text(probe.output), own):
                self._searches[language] = search
        return self._searches.get(language)

    def _programs(self, search: SearchPath) -> Facts:
        cuda = self._commands.cuda
        paths = [*search.programs, *(cuda.parts if cuda else ())]
        return {path: self._attempt.lookup.disk.observe(path, PROGRAM) for path in paths}


def _blames_header(outcome: Outcome | None) -> bool:
    return bool(outcome and not outcome.succeeded and _HEADER_TROUBLE.search(outcome.output))
