"""`customop build`: fills the cache ahead of time."""

import argparse

from customop.builder import as_switched, library_for
from customop.builder.cache import Cache
from customop.builder.toolchain import find_toolchain
from customop.cli.arguments import add_source_arguments, spec_from
from customop.runtime.native import cpu_level


def add_arguments(parser: argparse.ArgumentParser) -> None:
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


def run(arguments: argparse.Namespace) -> int:
    spec = as_switched(spec_from(arguments, arguments.cpu_level or cpu_level()))
    if arguments.compile_commands:
        from customop.builder.commands import commands_for
        from customop.builder.database import update_database

        update_database(".", commands_for(spec, find_toolchain(spec.uses_cuda)))
    print(library_for(spec, Cache.at(arguments.build_directory), arguments.verbose, exact=True))
    return 0
