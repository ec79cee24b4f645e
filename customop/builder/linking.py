"""Link the objects into a library that shares nothing with the process but its entry point."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from customop.builder.attempt import Attempt
from customop.builder.commands import Commands
from customop.builder.dependencies import SearchPath, Survey, files_named_in
from customop.builder.facts import Facts, presence
from customop.builder.refusals import PRIVATE_GRADIENT
from customop.builder.spec import is_within, with_folders
from customop.builder.toolchain import which
from customop.builder.watch import FileChanged
from customop.builder.workspace import Outcome, Step

OUTPUT = "library.so"
# Hidden visibility is not enough: the standard library's templates, and users' archives, export
# their statics, and the dynamic linker would unify those across libraries.
EXPORTS = "{ global: customop_*; PyInit_*; local: *; };\n"
# These cancel fast-math flags, which would link in code that sets flush-to-zero for the process.
EXACT_MATH = ("-O3", "-fno-fast-math", "-fno-unsafe-math-optimizations")
_ALSO_FOR_LINKING = re.compile(
    r"-f(no-)?(openmp|sanitize|lto|profile-(arcs|generate))|-stdlib=|--coverage|--sysroot="
    r"|--gcc-toolchain=|--target="
)
_UNDEFINED = re.compile(r"undefined (?:reference to [`']|symbol: )([^'\s]+)")
# Python and the sanitizers supply these when the library is loaded.
_FROM_PROCESS = re.compile(r"_?Py[A-Z_]|__(asan|lsan|msan|tsan|ubsan|sanitizer)_")

STUB_HEAD = """#include <exception>
namespace {
struct Undefined : std::exception {
  explicit Undefined(const char* text) : text(text) {}
  const char* what() const noexcept override { return text; }
  const char* text;
};
}
"""
STUB = 'void stub{0}() __asm__("{1}");\nvoid stub{0}() {{ throw Undefined("{2}"); }}\n'
STUB_MESSAGE = "{} was called, but no source or library of {} defines it"


def link(attempt: Attempt) -> tuple[Facts, Facts]:
    """Make OUTPUT, and return the project's and the system's facts that the linker adds."""
    commands, workspace = attempt.commands, attempt.workspace
    (workspace.folder / "exports.map").write_text(EXPORTS)
    attempt.watch.wait_for_tick()
    # gold takes a third of the default linker's time. The default has the last word on failure.
    chosen = any(
        "-fuse-ld" in word for word in (*commands.toolchain.cxx, *commands.spec.link_flags)
    )
    for linker in (["-fuse-ld=gold"], []) if which("ld.gold") and not chosen else ([],):
        outcome = workspace.run_one("linking", Step("link", link_command(commands, linker)))
        if outcome.succeeded:
            break
    undefined = dict.fromkeys(_UNDEFINED.findall(outcome.output))
    missing = [symbol for symbol in undefined if not _FROM_PROCESS.match(symbol)]
    if outcome.succeeded and missing:
        (workspace.folder / "stubs.cc").write_text(_stubs(attempt, missing, outcome))
        command = link_command(commands, [*linker, "-fPIC", "stubs.cc"])
        outcome = workspace.run_one("linking", Step("link", command))
    traced = list(_traced_files(outcome.output))
    if not outcome.succeeded:
        said = [line for line in outcome.output.splitlines() if not _is_trace(line)]
        (workspace.folder / "said.txt").write_bytes(os.fsencode("\n".join(said)))
        text = _tool(attempt, "c++filt", input="said.txt").output
        for index, source in enumerate(commands.spec.sources):
            text = source.path.join(re.split(rf"(?<![\w./]){index}\.o\b", text))
        raise attempt.failure(f"linking {commands.spec.name}", replace(outcome, output=text))
    attempt.report(outcome, with_output=False)
    return _library_facts(attempt, traced) if commands.spec.link_flags else ({}, {})


def link_command(commands: Commands, first: Sequence[str]) -> list[str]:
    spec, cuda = commands.spec, commands.cuda
    host_flags = [part for flag in spec.cuda_flags if cuda for part in re.split("[, ]", flag)]
    compiling = [*spec.cxx_flags, *(part.removeprefix("-Xcompiler=") for part in host_flags)]
    toolkit = cuda.library_folders if cuda else []
    run_path = _shared_library_folders(spec.link_flags)
    if any(flag.startswith("-l") for flag in spec.link_flags):
        run_path += [folder for folder in toolkit if not folder.endswith("stubs")]
    if sys.platform == "darwin":
        isolation = ["-Wl,-undefined,dynamic_lookup"]
    else:
        own_exports = any("--version-script" in flag for flag in spec.link_flags)
        isolation = [
            "-Wl,-Bsymbolic,-z,defs,--warn-unresolved-symbols,--no-demangle",
            *([] if own_exports else ["-Wl,--version-script=exports.map"]),
        ]
    return [
        *commands.toolchain.compiler,
        *("-shared", "-pthread", *first, *isolation),
        *filter(_ALSO_FOR_LINKING.match, compiling),
        *(f"{index}.o" for index in range(len(spec.sources))),
        *spec.link_flags,
        *(["-Wl,-t,-t"] if spec.link_flags else []),
        *(word for folder in run_path for word in ("-Xlinker", "-rpath", "-Xlinker", folder)),
        *(f"-L{folder}" for folder in toolkit),
        *(["-lcudart_static", "-lrt"] if cuda else []),
        *("-ldl", *EXACT_MATH, "-o", OUTPUT),
    ]


def _shared_library_folders(flags: Sequence[str]) -> list[str]:
    """The user's folders that the library may have to search when it is loaded."""
    folders = dict.fromkeys(folder for _, folder in with_folders(flags) if folder)
    return [folder for folder in folders if any(Path(folder).glob("*.so*"))]


def _stubs(attempt: Attempt, symbols: list[str], linked: Outcome) -> str:
    """Definitions that throw, for functions that nothing defines. Anything else is an error."""
    (attempt.workspace.folder / "symbols.txt").write_bytes(os.fsencode("\n".join(symbols)))
    names = _tool(attempt, "c++filt", input="symbols.txt").output.splitlines()
    relocations = _tool(attempt, "readelf", "--relocs", "--wide", OUTPUT).output
    called = set(re.findall(r"_JU?MP_SLOT +\w+ +(\S+)", relocations))
    text, problems = STUB_HEAD, []
    for index, (symbol, name) in enumerate(zip(symbols, names, strict=True)):
        is_function = symbol in called or re.search(r"\)( const| volatile| &&?)*$", name)
        # Reserved names belong to a runtime that is missing, and are called as the library loads.
        if symbol.startswith("__") or not is_function or re.match(PRIVATE_GRADIENT, name):
            problems.append(f"{name} is used, but no source or library defines it")
        message = STUB_MESSAGE.format(name, attempt.lookup.spec.name)
        text += STUB.format(index, _literal(symbol), _literal(message))
    if problems:
        problems.append("Add its source to sources, or its library to extra_ldflags.")
        what = f"linking {attempt.lookup.spec.name}"
        raise attempt.failure(what, replace(linked, output="\n".join(problems)))
    return text


def _literal(text: str) -> str:
    return "".join(f"\\{byte:03o}" for byte in os.fsencode(text))


def _tool(attempt: Attempt, name: str, *arguments: str, input: str = os.devnull) -> Outcome:
    """Run one of the binary utilities that come with the compiler."""
    ask = Step("tool", [*attempt.commands.toolchain.compiler, f"-print-prog-name={name}"])
    program = which(name) or attempt.workspace.run_one("linking", ask).output.strip()
    outcome = attempt.workspace.run_one("linking", Step("tool", [program, *arguments], input))
    if not outcome.succeeded:
        raise attempt.failure(name, outcome)
    return outcome


def _is_trace(line: str) -> bool:
    return bool(re.fullmatch(r"[\w-]+\.o", line) or any(_traced_files(line)))


def _traced_files(output: str) -> Iterator[str]:
    """Linkers write `file`, `(archive)member`, `archive(member)` or `-lname (file)`."""
    for line in output.splitlines():
        parts = (line, line.rpartition("(")[0], line[1:].rpartition(")")[0])
        for part in (*parts, line.rpartition("(")[2].removesuffix(")")):
            if os.path.isabs(part) and os.path.isfile(part):
                yield part


def _library_facts(attempt: Attempt, traced: list[str]) -> tuple[Facts, Facts]:
    """What the linker read, and the places where a library of the same name would come first."""
    spec, disk = attempt.lookup.spec, attempt.lookup.disk
    flags = spec.link_flags
    given = [word for word, folder in with_folders(flags) if folder and folder != word]
    given += files_named_in(flags)
    facts = {path: disk.observe(path) for path in (*traced, *given)}
    own = [*(folder for _, folder in with_folders(flags) if folder), *map(os.path.dirname, given)]
    own += attempt.commands.toolchain.folders_in("LIBRARY_PATH")
    others = [*map(os.path.dirname, facts), "/usr/local/lib"]
    names = re.findall(r"(?:^|[\n,])-l\n?([^\n,]+)", "\n".join(flags))
    for name in names:
        for file in [name[1:]] if name.startswith(":") else [f"lib{name}.so", f"lib{name}.a"]:
            for folder in dict.fromkeys(own + others):
                facts.setdefault(path := os.path.join(folder, file), presence(path))
    if any(attempt.watch.disturbed(facts)):
        raise FileChanged(attempt.watch.suspects[0])
    project = [folder for folder in (*own, *spec.folders) if folder != "/"]
    system = tuple(
        folder for folder in set(others) if not any(is_within(folder, each) for each in project)
    )
    search = SearchPath((*own, *system), system, ())
    # A shared library is loaded from where it was linked, even if the project has been copied.
    pinned = bool(_shared_library_folders(flags)) or spec.hides_folder(flags)
    return Survey(spec, disk).divide(facts, search, pinned)
