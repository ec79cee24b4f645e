"""Sources in, shared library out.

A build is described by a `BuildSpec`. Each thing built (a precompiled header, an object, a
library) is published in the cache beside a record of the facts about the disk that it rests on,
and is reused only while they all hold.

`words`, `spec`, `facts`, `cache`, `toolchain`, `gpus`, `lookup` and `sharing` are all that a hit
imports. The rest, under `building`, runs on a miss.
"""

import os

from customop.builder.cache import Cache, Entry
from customop.builder.lookup import Lookup, find_for_older_cpu
from customop.builder.spec import BuildSpec
from customop.errors import BuildError


def switched_on(variable: str) -> bool:
    return os.environ.get(variable, "").lower() not in ("", "0", "false", "no", "off")


def may_build() -> bool:
    return not switched_on("CUSTOMOP_NO_BUILD")


def as_switched(spec: BuildSpec) -> BuildSpec:
    """The build for this process, which is a debug build under CUSTOMOP_DEBUG."""
    if not switched_on("CUSTOMOP_DEBUG"):
        return spec
    return spec.for_debugging(address_sanitizer="asan" in os.environ.get("LD_PRELOAD", ""))


def library_for(spec: BuildSpec, cache: Cache, verbose: bool = False, exact: bool = False) -> str:
    """The path of a library that is true to the files on disk, built if the cache has none.

    Unless `exact`, one that was built for a lower CPU level will do.
    """
    return entry_for(spec, cache, verbose, exact).path


def entry_for(spec: BuildSpec, cache: Cache, verbose: bool = False, exact: bool = False) -> Entry:
    """The same library, with the record of what it was built from."""
    lookup = Lookup.begin(spec, cache, with_toolchain=may_build())
    if entry := lookup.find_library() or (None if exact else find_for_older_cpu(lookup)):
        return entry
    if not may_build():
        raise BuildError(
            f"{spec.name} is not in the cache at {cache.root}: {lookup.explain_miss()}. "
            "CUSTOMOP_NO_BUILD is set; unset it, or fill the cache with `customop build`."
        )
    from customop.builder.building import build

    return build(spec, cache, verbose)
