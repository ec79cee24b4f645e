"""The `customop` command.

Each subcommand is a module here, with `run`, which returns the exit status, and `add_arguments` if
it has any. Only the chosen one is imported.
"""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

from customop import __version__
from customop.errors import BuildError, LibraryError

COMMANDS = {
    "new": "start a project: an op, its tests, packaging and CI",
    "build": "build a library into the cache, and print its path",
    "inspect": "list a built library's ops and their signatures",
    "check": "look for bugs in a library's ops, as check_op does",
    "debug": "run a command with debug builds of its ops, and sanitizers",
    "cache": "list, size, prune or clear the cache",
    "doctor": "report the toolchains, and prove each with a tiny build",
}


def _parse(words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="customop", description="Build and look after op libraries."
    )
    parser.add_argument("--version", action="version", version=f"customop {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="command")
    chosen = next((word for word in words if not word.startswith("-")), None)
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if name == chosen:
            command = import_module(f"{__name__}.{name}")
            subparser.set_defaults(run=command.run)
            if hasattr(command, "add_arguments"):
                command.add_arguments(subparser)
    return parser.parse_args(words)


def main(words: Sequence[str] | None = None) -> int:
    try:
        arguments = _parse(sys.argv[1:] if words is None else words)
        return int(arguments.run(arguments))
    except BuildError as error:
        # Without a prefix, so that editors and CI can follow the file and line.
        print(error, file=sys.stderr)
    except (LibraryError, OSError, ValueError) as error:
        print(f"customop: {error}", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    return 1
