"""Builds op sources with Paddle's own cpp_extension, for comparison."""

import contextlib
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace

from paddle.utils import cpp_extension

DECLARED = re.compile(r"(PD_BUILD_\w*OP\()(\w+)")


def build(name: str, sources: Iterable[Path], folder: Path) -> SimpleNamespace:
    """The ops that Paddle makes, with its default flags, of sources that were written for us."""
    # One file, as each would spend most of its time in Paddle's headers.
    text = "\n".join(source.read_text() for source in sources)
    text = text.replace("customop/", "paddle/").replace("customop::", "paddle::")
    folder.mkdir(parents=True, exist_ok=True)
    swapped = folder / f"{name}.cc"
    # Paddle has one registry, where an op named `scale` would collide with its own.
    swapped.write_text(DECLARED.sub(rf"\g<1>{name}_\2", text))
    with contextlib.redirect_stdout(sys.stderr):
        built = cpp_extension.load(name, [str(swapped)], build_directory=str(folder))
    ops = {op: getattr(built, f"{name}_{op}") for _, op in DECLARED.findall(text)}
    return SimpleNamespace(**ops)
