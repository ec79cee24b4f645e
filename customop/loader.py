"""From sources to a module of ops."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from types import ModuleType
from typing import NamedTuple, TypeVar

from customop.builder import as_switched, entry_for
from customop.builder.cache import Cache, Record
from customop.builder.spec import (
    LANGUAGES,
    BuildSpec,
    Source,
    inline_source,
    make_spec,
    source_files,
)
from customop.builder.words import Paths, StrPath, absolute
from customop.errors import BuildError, LibraryError
from customop.ops.library import open_library
from customop.runtime.native import cpu_level

_Loaded = TypeVar("_Loaded")
_OLDER_RUNTIME = (
    "This process has loaded a libstdc++ older than the compiler's, and linking it statically "
    "failed. Update it (in conda: conda install libstdcxx-ng), or set CXX to an older compiler."
)


class _Origin(NamedTuple):
    """What a library was built from."""

    spec: BuildSpec
    build_directory: str | None
    record: Record
    #: Sets this load apart: before the next, a header that only variants read may change.
    nonce: bytes

    def build_variant(self, cxx_prelude: str, cuda_prelude: str, macros: list[str]) -> str:
        from customop.builder.variants import variant_for

        cache = Cache.at(self.build_directory)
        return variant_for(self.spec, cache, self.record, cxx_prelude, cuda_prelude, macros)


def load(
    name: str,
    sources: StrPath | Iterable[StrPath],
    extra_cxx_cflags: Paths = None,
    extra_cuda_cflags: Paths = None,
    extra_ldflags: Paths = None,
    extra_include_paths: Paths = None,
    extra_library_paths: Paths = None,
    build_directory: StrPath | None = None,
    verbose: bool = False,
) -> ModuleType:
    """Build C, C++ and CUDA files, unless the cache holds that build, and return their ops.

        ops = customop.load("my_ops", ["relu.cc", "relu.cu"])
        y = ops.relu(x)

    The module always runs the code that is on disk now; modules returned earlier keep theirs.
    Flags are lists of words that follow, and so override, the defaults. `build_directory`
    replaces the cache folder. `verbose` prints why it builds, the commands and their warnings.
    Raises BuildError if the sources do not compile or link.
    """
    return _load(
        name,
        source_files(sources),
        extra_cxx_cflags,
        extra_cuda_cflags,
        extra_ldflags,
        extra_include_paths,
        extra_library_paths,
        build_directory,
        verbose,
    )


def load_inline(
    name: str,
    cpp_source: str | Iterable[str] | None,
    cuda_source: str | Iterable[str] | None = None,
    extra_cxx_cflags: Paths = None,
    extra_cuda_cflags: Paths = None,
    extra_ldflags: Paths = None,
    extra_include_paths: Paths = None,
    extra_library_paths: Paths = None,
    build_directory: StrPath | None = None,
    verbose: bool = False,
) -> ModuleType:
    """Like `load`, for source text. `customop/extension.h` is already included in it."""
    return _load(
        name,
        [*inline_source(f"{name}.cc", cpp_source), *inline_source(f"{name}.cu", cuda_source)],
        extra_cxx_cflags,
        extra_cuda_cflags,
        extra_ldflags,
        extra_include_paths,
        extra_library_paths,
        build_directory,
        verbose,
    )


def load_library(path: StrPath) -> ModuleType:
    """The ops of a library that is already built, such as another module's `__file__`."""
    library = absolute(path)
    if os.path.splitext(library)[1] in LANGUAGES:
        raise LibraryError(
            f"cannot load {library}: it is a source, not a built library. Give a name for the "
            "library and then its sources to `load`, `customop build` or `customop check`",
            path=library,
        )
    name = re.sub(r"(-[0-9a-f]{32})?(\..*)?$", "", os.path.basename(library))
    return open_library(library, name)


def get_build_directory() -> str:
    """The cache folder that `load` uses unless it is given a `build_directory`."""
    return Cache.at().root


def _load(
    name: str,
    sources: list[Source],
    cxx_flags: Paths,
    cuda_flags: Paths,
    link_flags: Paths,
    include_paths: Paths,
    library_paths: Paths,
    build_directory: StrPath | None,
    verbose: bool,
) -> ModuleType:
    spec = make_spec(
        name,
        sources,
        cxx_flags=cxx_flags,
        cuda_flags=cuda_flags,
        link_flags=link_flags,
        include_paths=include_paths,
        library_paths=library_paths,
        cpu_level=cpu_level(),
    )
    return load_spec(spec, build_directory, verbose)


def load_spec(spec: BuildSpec, build_directory: StrPath | None, verbose: bool) -> ModuleType:
    spec = as_switched(spec)
    return with_own_runtime_if_needed(spec, lambda spec: _open(spec, build_directory, verbose))


def with_own_runtime_if_needed(spec: BuildSpec, load: Callable[[BuildSpec], _Loaded]) -> _Loaded:
    """Calls `load`, and again with libstdc++ linked in if the process holds too old a one."""
    try:
        return load(spec)
    except LibraryError as error:
        if not re.search(r"version `(GLIBCXX|CXXABI)_", str(error)):
            raise
        # No C++ type crosses between a library and the process, so it can bring its own runtime.
        static = replace(spec, link_flags=(*spec.link_flags, "-static-libstdc++"))
        try:
            return load(static)
        except (BuildError, LibraryError) as second:
            raise LibraryError(f"{error}. {_OLDER_RUNTIME}", path=error.path) from second


def _open(spec: BuildSpec, build_directory: StrPath | None, verbose: bool) -> ModuleType:
    cache = Cache.at(build_directory)
    while True:
        entry = entry_for(spec, cache, verbose)
        origin = _Origin(spec, cache.root if build_directory else None, entry.record, os.urandom(8))
        try:
            ops = open_library(entry.path, spec.name, origin.build_variant)
            break
        except LibraryError:
            # Unless it was pruned just now, the failure is real.
            if os.path.exists(entry.path):
                raise
    if spec.link_flags:
        from customop.builder.sharing import require_as_linked

        require_as_linked(spec, entry.record)
    return ops
