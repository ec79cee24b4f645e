"""`customop debug`: runs a command with debug builds of its ops."""

import argparse
import os
import shutil
import subprocess
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from customop.builder.toolchain import find_cxx

# Python leaks by design, and Paddle frees arrays with the wrong operator as it exits.
_SANITIZER_OPTIONS = "detect_leaks=0:alloc_dealloc_mismatch=0:allocator_may_return_null=1:"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("command", nargs=argparse.REMAINDER)


def _runtime(*names: str) -> str | None:
    for name in names:
        found = subprocess.check_output(
            [*find_cxx(), f"-print-file-name={name}"], text=True
        ).strip()
        if Path(found).is_absolute():
            return found
    return None


def _framework_libraries() -> Iterator[str]:
    """The sanitizer wraps dlopen, which then ignores the search path of whoever called it."""
    for package, folder in ("paddle", "libs"), ("torch", "lib"):
        if (found := find_spec(package)) and found.origin:
            yield str(Path(found.origin).with_name(folder))


def run(arguments: argparse.Namespace) -> int:
    """Becomes the command, in an environment where `load` makes debug builds."""
    sanitizer = _runtime(f"libclang_rt.asan-{os.uname().machine}.so", "libasan.so")
    command = arguments.command[arguments.command[:1] == ["--"] :]
    if not command or not sanitizer:
        raise ValueError(
            "give a command to run" if sanitizer else "the C++ compiler has no AddressSanitizer"
        )
    if not shutil.which(command[0]):
        raise ValueError(f"there is no program {command[0]!r}")
    # The sanitizer must come first, and must find the C++ runtime when it starts.
    preloads = [sanitizer, _runtime("libstdc++.so"), os.environ.get("LD_PRELOAD")]
    changes = {"CUSTOMOP_DEBUG": "1", "LD_PRELOAD": " ".join(filter(None, preloads))}
    changes["ASAN_OPTIONS"] = _SANITIZER_OPTIONS + os.environ.get("ASAN_OPTIONS", "")
    if search := list(filter(None, [os.environ.get("LD_LIBRARY_PATH"), *_framework_libraries()])):
        changes["LD_LIBRARY_PATH"] = os.pathsep.join(search)
    os.execvpe(command[0], command, os.environ | changes)
