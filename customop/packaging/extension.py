"""An extension as setup.py describes it, and the builds that it asks for."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import setuptools

from customop.builder import gpus
from customop.builder.cuda import find_cuda
from customop.builder.spec import HIGHEST_CPU_LEVEL, BuildSpec, Source, make_spec
from customop.builder.toolchain import find_toolchain
from customop.builder.words import StrPath
from customop.runtime import native

Flags = Sequence[str] | Mapping[str, Sequence[str]]

# Flags for Paddle's other devices are dropped, as its CPU and CUDA builds drop them.
_COMPILERS = {"cxx": "cxx", "cc": "cxx", "nvcc": "nvcc", "hipcc": None, "xpu": None}


class CppExtension(setuptools.Extension):
    """Ops to build from C and C++ files. The arguments are setuptools', less the leading name.

    `name` is what users import, and defaults to the project's name. `extra_compile_args` may also
    be `{"cxx": [...], "nvcc": [...]}`. `cpu_levels` are the x86-64 levels to build for.
    """

    def __init__(
        self,
        sources: StrPath | Iterable[StrPath],
        *args: Any,
        name: str = "",
        cpu_levels: Iterable[int] = (1, HIGHEST_CPU_LEVEL),
        verbose: bool = False,
        **options: Any,
    ) -> None:
        if isinstance(sources, str) and not os.path.splitext(sources)[1][1:].startswith("c"):
            raise TypeError(f"an extension's sources come first; write name={sources!r} after them")
        self.cpu_levels = sorted(set(cpu_levels))
        if not self.cpu_levels or not set(self.cpu_levels) <= {*range(1, HIGHEST_CPU_LEVEL + 1)}:
            raise ValueError(
                f"cpu_levels must hold levels from 1 to {HIGHEST_CPU_LEVEL}, got {self.cpu_levels}"
            )
        self.verbose = verbose
        paths = [sources] if isinstance(sources, str | os.PathLike) else sources
        super().__init__(name, [os.fspath(path) for path in paths], *args, **options)


class CUDAExtension(CppExtension):
    """Like `CppExtension`, but always built with CUDA, even from C++ files alone."""


def flags_for(compiler: str, flags: Flags | None) -> list[str]:
    """A list is for both compilers."""
    if isinstance(flags, str):
        raise TypeError(f"extra_compile_args must be a list or a dict of lists, got {flags!r}")
    if not isinstance(flags, Mapping):
        return list(flags or ())
    if unknown := flags.keys() - _COMPILERS:
        raise ValueError(f"extra_compile_args takes the keys 'cxx' and 'nvcc', got {unknown}")
    chosen = (flags[key] for key in flags if _COMPILERS[key] == compiler)
    return [flag for part in chosen for flag in flags_for(compiler, part)]


def spec_of(name: str, sources: list[Source], parts: Sequence[setuptools.Extension]) -> BuildSpec:
    """`parts` are the extension, and then the options that all of the project's share."""

    def joined(option: str) -> list[Any]:
        return [item for part in parts for item in getattr(part, option)]

    def compiling(compiler: str) -> list[str]:
        return [
            *(f"-D{name}" if value is None else f"-D{name}={value}" for name, value in macros),
            *(f"-U{name}" for name in joined("undef_macros")),
            *(flag for part in parts for flag in flags_for(compiler, part.extra_compile_args)),
        ]

    macros = joined("define_macros")
    if isinstance(parts[0], CUDAExtension) and all(each.language != "cuda" for each in sources):
        sources = [*sources, Source("cuda.cu", "\n")]
    run_path = map(os.fspath, joined("runtime_library_dirs"))
    return make_spec(
        name.rpartition(".")[2],
        sources,
        cxx_flags=compiling("cxx"),
        cuda_flags=compiling("nvcc"),
        link_flags=[
            *joined("extra_objects"),
            *(f"-l{library}" for library in joined("libraries")),
            *(word for folder in run_path for word in ("-Xlinker", "-rpath", "-Xlinker", folder)),
            *joined("extra_link_args"),
        ],
        include_paths=joined("include_dirs"),
        library_paths=joined("library_dirs"),
    )


def libraries_of(extension: CppExtension, spec: BuildSpec) -> dict[int, str]:
    """The file for each CPU level. Level 0 leaves the CPU to the compiler and the user's flags."""
    chosen = any("-march=" in flag for flag in (os.environ.get("CXX", ""), *spec.cxx_flags))
    if chosen or not native.cpu_level():
        return {0: "lib-default.so"}
    return {level: f"lib-x86-64-v{level}.so" for level in extension.cpu_levels}


def for_other_gpus(spec: BuildSpec) -> BuildSpec:
    """Left alone, the builder would compile for nothing but this machine's GPUs."""
    cuda = find_cuda(spec, find_toolchain(spec.uses_cuda))
    if not cuda or not cuda.gpus:
        return spec
    code = sorted({*cuda.code, *gpus.code_for((), ())})
    return replace(spec, cuda_flags=(*gpus.code_flags(code), *spec.cuda_flags))
