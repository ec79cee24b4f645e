"""The `customop` command. Each subcommand is a row of COMMANDS."""

import argparse
import inspect
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from customop.builder import gpus, library_for, pruning
from customop.builder.cache import Cache
from customop.builder.commands import Commands
from customop.builder.cuda import find_cuda
from customop.builder.database import update_database
from customop.builder.jobs import job_count
from customop.builder.python import find_python
from customop.builder.spec import BuildSpec, make_spec, source_files
from customop.builder.toolchain import find_cxx, find_nvcc, find_toolchain
from customop.builder.workspace import find_ninja
from customop.errors import BuildError, DeclarationError, LibraryError
from customop.loader import load_inline, load_library, load_spec
from customop.ops.op import BrokenOp, Op
from customop.runtime.native import cpu_level
from customop.starting import installed_from, write_project
from customop.testing.command import add_check_arguments, check, debug

TRIAL = """
std::vector<customop::Tensor> Ones() { return {customop::ones({3})}; }
PD_BUILD_OP(ones).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Ones));
"""
CUDA_TRIAL = f"__global__ void fill(float* out) {{ out[threadIdx.x] = 1; }}\n{TRIAL}"


@dataclass(frozen=True)
class Command:
    """`run` returns the exit status."""

    name: str
    summary: str
    run: Callable[[argparse.Namespace], int]
    add_arguments: Callable[[argparse.ArgumentParser], object] = lambda parser: None


def add_source_arguments(parser: argparse.ArgumentParser, sources: str = "+") -> None:
    """The arguments of `load`, which `spec_from` reads."""
    parser.add_argument(
        "name", help="the library's name" + " or, alone, its path" * (sources == "*")
    )
    parser.add_argument("sources", nargs=sources, metavar="source", help="a C, C++ or CUDA file")
    for option, user in [("cxx-cflags", "C++"), ("cuda-cflags", "nvcc"), ("ldflags", "link")]:
        parser.add_argument(
            f"--extra-{option}",
            action="extend",
            type=shlex.split,
            metavar="FLAGS",
            help=f"more {user} flags, written as --extra-{option}='-a -b'",
        )
    for short, kind in [("-I", "include"), ("-L", "library")]:
        parser.add_argument(short, f"--extra-{kind}-paths", action="append", metavar="FOLDER")
    _add_cache_argument(parser)
    parser.add_argument("-v", "--verbose", action="store_true", help="say why and how it builds")


def spec_from(arguments: argparse.Namespace, level: int) -> BuildSpec:
    return make_spec(
        arguments.name,
        source_files(arguments.sources),
        cxx_flags=arguments.extra_cxx_cflags,
        cuda_flags=arguments.extra_cuda_cflags,
        link_flags=arguments.extra_ldflags,
        include_paths=arguments.extra_include_paths,
        library_paths=arguments.extra_library_paths,
        cpu_level=level,
    )


def _add_cache_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--build-directory", metavar="FOLDER", help="the cache folder to use")


def _add_build_arguments(parser: argparse.ArgumentParser) -> None:
    add_source_arguments(parser)
    parser.add_argument(
        "--cpu-level",
        type=int,
        choices=(1, 2, 3) if cpu_level() else (),
        help="the x86-64 level of the oldest machine that will run it (default: this machine's)",
    )
    parser.add_argument(
        "--compile-commands",
        action="store_true",
        help="also add the sources to ./compile_commands.json, for clangd",
    )


def _add_new_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", help="the folder to make, whose name is also the package's")
    parser.add_argument("--cuda", action="store_true", help="give the op CUDA kernels too")
    parser.add_argument(
        "--customop-url",
        metavar="URL",
        help="where its builds get customop, such as git+https://... (default: as this one came)",
    )


def _new(arguments: argparse.Namespace) -> int:
    print(write_project(arguments.name, arguments.cuda, arguments.customop_url or installed_from()))
    return 0


def _build(arguments: argparse.Namespace) -> int:
    spec = spec_from(arguments, arguments.cpu_level or cpu_level())
    if arguments.compile_commands:
        toolchain = find_toolchain(spec.uses_cuda)
        commands = Commands(spec, toolchain, find_cuda(spec, toolchain), find_python(spec))
        update_database(".", commands)
    print(library_for(spec, Cache.at(arguments.build_directory), arguments.verbose, exact=True))
    return 0


def _inspect(arguments: argparse.Namespace) -> int:
    ops = load_library(arguments.library)
    for name in ops.__all__:
        op = getattr(ops, name)
        if isinstance(op, Op):
            print(f"{name}{inspect.signature(op)}")
        else:
            print(f"broken: {op.__doc__}" if isinstance(op, BrokenOp) else f"pybind11: {name}")
        try:
            while isinstance(op, Op):
                op = op.grad
        except DeclarationError as error:
            print(f"broken: {error}")
    return 0


def _add_cache_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action", nargs="?", default="list", choices=("list", "size", "prune", "clear")
    )
    parser.add_argument("--to", metavar="SIZE", help="prune to this size, such as 500M")
    _add_cache_argument(parser)


def _cache(arguments: argparse.Namespace) -> int:
    cache = Cache.at(arguments.build_directory)
    if arguments.to and arguments.action != "prune":
        raise ValueError("--to goes with `customop cache prune`")
    if arguments.action in ("prune", "clear"):
        limit = pruning.parse_size(arguments.to) if arguments.to else pruning.size_limit()
        removed = pruning.prune(cache, limit if arguments.action == "prune" else 0)
        print(f"removed {_size(removed)}")
    slots = sorted(pruning.slots(cache), key=lambda slot: (not slot.name, -slot.used))
    if arguments.action == "list" and slots:
        groups: dict[str, list[pruning.Slot]] = {}
        for slot in slots:
            groups.setdefault(slot.name or f"({slot.kind})", []).append(slot)
        width = max(len("name"), *map(len, groups))
        print(f"{'name':{width}}  versions       size  last used")
        for name, group in groups.items():
            used = time.strftime("%Y-%m-%d %H:%M", time.localtime(group[0].used))
            print(f"{name:{width}}  {len(group):8}  {_size(group):>9}  {used}")
    print(f"{_size(slots)} in {cache.root}")
    return 0


def _size(slots: list[pruning.Slot]) -> str:
    return f"{sum(slot.size for slot in slots) / 1e6:.2f} MB"


def _doctor(arguments: argparse.Namespace) -> int:
    """A machine without nvcc is healthy; one whose nvcc cannot build is not."""
    healthy = all(
        [
            _examine("CPU", lambda: f"x86-64-v{cpu_level()}" if cpu_level() else "not x86-64"),
            _examine("jobs", lambda: str(job_count())),
            _examine("cache", _try_cache),
            _examine("ninja", lambda: _version(find_ninja())),
            _examine("C++ compiler", lambda: _version(*find_cxx()))
            and _examine("C++ build", lambda: _try_build(TRIAL, None)),
        ]
    )
    if _examine("nvcc", lambda: _version(find_nvcc()), failure="none"):
        _examine("GPUs", lambda: ", ".join(f"sm_{gpu}" for gpu in gpus.visible_gpus()) or "none")
        healthy &= _examine("CUDA build", lambda: _try_build(None, CUDA_TRIAL))
    return 0 if healthy else 1


def _examine(label: str, check: Callable[[], str], failure: str = "FAILED") -> bool:
    try:
        print(f"{label + ':':14}{check()}", flush=True)
    except (BuildError, LibraryError, OSError) as error:
        print(f"{label + ':':14}{failure}: {error}", flush=True)
        return False
    return True


def _version(*command: str) -> str:
    said = subprocess.run([*command, "--version"], capture_output=True, text=True, errors="replace")
    lines = said.stdout.splitlines() or ["it gives no version"]
    return f"{shlex.join(command)} ({next((line for line in lines if ', V' in line), lines[0])})"


def _try_cache() -> str:
    cache = Cache.at()
    with _scratch_in(cache):
        return f"{cache.root} ({_size(list(pruning.slots(cache)))})"


def _scratch_in(cache: Cache) -> "tempfile.TemporaryDirectory[str]":
    cache.create()
    return tempfile.TemporaryDirectory(dir=cache.path("work"), ignore_cleanup_errors=True)


def _try_build(cpp_source: str | None, cuda_source: str | None) -> str:
    start = time.perf_counter()
    # An empty cache on the real one's disk, which might be full or forbid running code.
    with _scratch_in(Cache.at()) as scratch:
        ops = load_inline("trial", cpp_source, cuda_source, build_directory=scratch)
    if (result := ops.ones().tolist()) != [1, 1, 1]:
        raise BuildError(f"an op that should return three ones returned {result}")
    return f"built, loaded and called on the CPU in {time.perf_counter() - start:.1f} s"


def _add_check_arguments(parser: argparse.ArgumentParser) -> None:
    add_source_arguments(parser, sources="*")
    add_check_arguments(parser)


def _check(arguments: argparse.Namespace) -> int:
    if not arguments.sources:
        return check(load_library(arguments.name), arguments)
    spec = spec_from(arguments, cpu_level())
    return check(load_spec(spec, arguments.build_directory, arguments.verbose), arguments)


COMMANDS = [
    Command("new", "start a project: an op, its tests, packaging and CI", _new, _add_new_arguments),
    Command(
        "build", "build a library into the cache, and print its path", _build, _add_build_arguments
    ),
    Command(
        "inspect",
        "list a built library's ops and their signatures",
        _inspect,
        lambda parser: parser.add_argument("library", help="the path of a built library"),
    ),
    Command(
        "check", "look for bugs in a library's ops, as check_op does", _check, _add_check_arguments
    ),
    Command(
        "debug",
        "run a command with debug builds of its ops, and sanitizers",
        debug,
        lambda parser: parser.add_argument("command", nargs=argparse.REMAINDER),
    ),
    Command("cache", "list, size, prune or clear the cache", _cache, _add_cache_arguments),
    Command("doctor", "report the toolchains, and prove each with a tiny build", _doctor),
]


def main(words: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="customop", description="Build and look after op libraries."
    )
    subparsers = parser.add_subparsers(required=True, metavar="command")
    for command in COMMANDS:
        subparser = subparsers.add_parser(
            command.name, help=command.summary, description=command.summary
        )
        subparser.set_defaults(run=command.run)
        command.add_arguments(subparser)
    arguments = parser.parse_args(words)
    try:
        return int(arguments.run(arguments))
    except BuildError as error:
        # Without a prefix, so that editors and CI can follow the file and line.
        print(error, file=sys.stderr)
    except (LibraryError, OSError, ValueError) as error:
        print(f"customop: {error}", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    return 1
