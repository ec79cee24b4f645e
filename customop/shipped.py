"""What a built package calls when it is imported.

Users' wheels outlive releases, so this module's name, `open_package` and the meaning of its
arguments never change. A new layout takes a new FORMAT, beside the old ones.
"""

import os
from collections.abc import Mapping
from typing import Any

from customop.errors import LibraryError
from customop.ops.library import open_library
from customop.runtime import native

FORMAT = 1
_PACKAGES_OWN = ("__name__", "__package__", "__loader__", "__spec__", "__file__")


def open_package(version: int, *fields: Any) -> None:
    """Format 1 gives the package's globals, and its libraries' file names by x86-64 level."""
    if version > FORMAT:
        raise LibraryError(
            f"this package of ops was built in format {version}, and this customop reads formats "
            f"up to {FORMAT}; upgrade customop"
        )
    namespace, libraries = fields
    path = os.path.join(
        os.path.dirname(namespace["__file__"]), _best(libraries, native.cpu_level())
    )
    ops = vars(open_library(path, namespace["__name__"]))
    namespace.update({name: ops[name] for name in ops if name not in _PACKAGES_OWN})
    namespace["__library__"] = ops["__file__"]


def _best(libraries: Mapping[int, str], cpu_level: int) -> str:
    """If none fits, the lowest, whose refusal will name what the CPU lacks."""
    return libraries[max((n for n in libraries if n <= cpu_level), default=min(libraries))]
