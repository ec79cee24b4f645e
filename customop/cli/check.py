"""`customop check`: runs `check_op` on a library, built or not."""

import argparse

from customop.cli.arguments import add_source_arguments, spec_from
from customop.loader import load_library, load_spec
from customop.runtime.native import cpu_level
from customop.testing.command import add_check_arguments, check


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source_arguments(parser, sources="*")
    add_check_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    if not arguments.sources:
        return check(load_library(arguments.name), arguments)
    spec = spec_from(arguments, cpu_level())
    return check(load_spec(spec, arguments.build_directory, arguments.verbose), arguments)
