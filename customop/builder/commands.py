"""The command lines that compile sources. They run in a build's private folder."""

import os
import re
from dataclasses import dataclass
from functools import cached_property

from customop.builder.cuda import Cuda, find_cuda
from customop.builder.gpus import code_flags
from customop.builder.python import HEADER, Python, find_python
from customop.builder.spec import BuildSpec, Source, is_within, rebase
from customop.builder.toolchain import Toolchain
from customop.interpreter import PYTHON

DEFAULTS = ("-O3", "-DNDEBUG")
HOST_DEFAULTS = ("-fPIC", "-fvisibility=hidden", "-fwrapv", "-ffp-contract=off")
# Spelled out, since -march=x86-64-v3 needs GCC 11. Without FMA, every level gives the same bits.
_LEVEL_2 = ("-msse4.2", "-mpopcnt", "-mcx16")
CPU_FLAGS = {
    2: _LEVEL_2,
    3: (*_LEVEL_2, "-mavx2", "-mbmi", "-mbmi2", "-mf16c", "-mlzcnt", "-mmovbe", "-mno-fma"),
}
# A variant's constants reach a kernel's helpers by inlining. Clang's `flatten` goes one call deep.
CLANG_INLINING = ("-mllvm", "-inline-threshold=10000")
# nvcc hands paths to a shell, Clang rewrites backslashes in depfiles, and some flags split at = or
# a comma. So a folder with any other character is reached through a link with a plain name.
PLAIN_PATH = re.compile(r"[\w/.+@ -]*")


@dataclass(frozen=True)
class Commands:
    spec: BuildSpec
    toolchain: Toolchain
    cuda: Cuda | None
    python: Python | None = None
    #: Those of the user's flags that the compiler objects to in C.
    not_for_c: frozenset[str] = frozenset()

    @cached_property
    def spelled(self) -> list[str]:
        """How the commands write each of the spec's folders."""
        return [
            folder if PLAIN_PATH.fullmatch(folder) else f"customop-folder-{index}-link"
            for index, folder in enumerate(self.spec.folders)
        ]

    @cached_property
    def links(self) -> dict[str, str]:
        pairs = zip(self.spelled, self.spec.folders, strict=True)
        return {link: folder for link, folder in pairs if link != folder}

    def real_path(self, path: str) -> str:
        path = path.removeprefix("./")
        link = next((link for link in self.links if is_within(path, link)), None)
        return rebase(path, link, self.links[link]) if link else path

    def real_text(self, text: str) -> str:
        for link, folder in self.links.items():
            text = text.replace(f"./{link}", link).replace(link, folder)
        return text

    def path_of(self, source: Source) -> str:
        return self.spec.respell([source.path], self.spelled)[0]

    def compiler(self, language: str) -> list[str]:
        """The command up to its input, less what only this library would put in it."""
        if language != "cuda":
            return [*self.toolchain.cxx, *self._host_flags(language, self.spelled), "-x", language]
        assert self.cuda
        spec, cuda = self.spec, self.cuda
        own = spec.respell(spec.cuda_flags, self.spelled)
        host = [*HOST_DEFAULTS, *self._cpu_flags(own), *self._prefix_maps(self.spelled[:1])]
        return [
            cuda.nvcc,
            *(["-ccbin", cuda.host_compiler] if cuda.host_compiler else []),
            *([] if any(re.match(r"--?std\b", flag) for flag in own) else ["-std=c++17"]),
            *(flag for flag in DEFAULTS if flag != "-O3" or not _sets_level(own)),
            "--expt-relaxed-constexpr",
            "-DPADDLE_WITH_CUDA",
            *code_flags(cuda.code),
            *_for_host(host),
            "-I",
            self.spelled[0],
            *own,
            *(word for folder in self._python_folders for word in ("-isystem", folder)),
            "-x",
            "cu",
        ]

    def compile(self, source: Source, path: str, stem: str, forced: list[str]) -> list[str]:
        """Make `stem`.o and `stem`.d from `path`, after including the `forced` files."""
        maps = self._prefix_maps(self.spelled[1:])
        inlines = source.language == "c++" and self.spec.cxx_prelude and self.toolchain.is_clang
        return [
            *self.compiler(source.language),
            self._name_macro,
            *(CLANG_INLINING if inlines else ()),
            *(_for_host(maps) if source.language == "cuda" else maps),
            *(word for file in forced for word in ("-include", file)),
            *self._depfile_flags(source.language, stem),
            *("-c", path, "-o", f"{stem}.o"),
        ]

    def precompile(self, stem: str) -> list[str]:
        """Make `stem`.gch from `stem`.h, which must also be the standard input."""
        # Given a file, Clang would later insist on finding it, and on every header's mtime.
        clang = ["-Xclang", "-fno-pch-timestamp", "-fpch-instantiate-templates", "-"]
        return [
            *self.compiler("c++"),
            *self._depfile_flags("c++", stem),
            *("-o", f"{stem}.gch", "-x", "c++-header"),
            *(clang if self.toolchain.is_clang else [f"{stem}.h"]),
            "-c",
        ]

    def probe(self, language: str) -> list[str]:
        """Have the compiler print its programs and where it looks for headers."""
        verbose = ["-Xcompiler", "-v"] if language == "cuda" else ["-v"]
        return [*self.compiler(language), *verbose, "-E", os.devnull, "-o", f"probe-{language}.i"]

    def for_editor(self, source: Source) -> list[str]:
        """A command that clangd can follow. It knows none of nvcc's own flags."""
        flags = self._host_flags(source.language, list(self.spec.folders))
        words = [*self.toolchain.compiler, *flags, self._name_macro]
        if self.python_opening(source):
            words.append(f'-DCUSTOMOP_PYTHON="{PYTHON}"')
        return [*words, "-x", source.language, "-c", source.path]

    def python_opening(self, source: Source) -> str:
        """The text to compile before a source that uses Python."""
        if self.python and source in self.python.sources:
            return f'#define CUSTOMOP_PYTHON "{PYTHON}"\n#include <{HEADER}>\n'
        return ""

    def python_identity(self, source: Source) -> str:
        """Objects that were compiled against two copies of pybind11 must not be linked together."""
        return repr((PYTHON, *self._python_folders)) if self.python_opening(source) else ""

    @property
    def _python_folders(self) -> tuple[str, ...]:
        return self.python.include_folders if self.python else ()

    @property
    def _name_macro(self) -> str:
        return f"-DPADDLE_EXTENSION_NAME={self.spec.name}"

    def _depfile_flags(self, language: str, stem: str) -> list[str]:
        flags = ["-MD", "-MF", f"{stem}.d"]
        if language == "cuda" or "-MMD" not in self.toolchain.wrapper_flags:
            return flags
        # -MMD leaves out system headers. It beats -MD in the driver, but not behind it.
        clang = self.toolchain.is_clang
        return flags + (["-Xclang", "-sys-header-deps"] if clang else [f"-Wp,-MD,{stem}.d"])

    def _host_flags(self, language: str, folders: list[str]) -> list[str]:
        own = self.spec.respell(self.spec.cxx_flags, folders)
        other_standard = r"--?std=(c|gnu)\+\+" if language == "c" else r"--?std=(c|gnu|iso)\d"
        own = [flag for flag in own if language != "c" or flag not in self.not_for_c]
        toolkit = self.cuda.include_folders if self.cuda else []
        return [
            *([] if language == "c" else ["-std=c++17"]),
            *DEFAULTS,
            *HOST_DEFAULTS,
            "-pthread",
            *self._cpu_flags([*self.toolchain.cxx, *own]),
            *(["-DPADDLE_WITH_CUDA"] if self.cuda else []),
            *self._prefix_maps(self.spelled[:1]),
            "-I",
            folders[0],
            *(flag for flag in own if not re.match(other_standard, flag)),
            *(
                word
                for folder in (*toolkit, *self._python_folders)
                for word in ("-isystem", folder)
            ),
        ]

    def _cpu_flags(self, own: list[str]) -> tuple[str, ...]:
        chosen = any("-march=" in flag for flag in own)
        return () if chosen else CPU_FLAGS.get(self.spec.cpu_level, ())

    def _prefix_maps(self, folders: list[str]) -> list[str]:
        """Keep folders out of `__FILE__`, so that a build is still true after they move."""
        maps = [f"-fmacro-prefix-map={path}/=" for path in sorted(folders, key=len)]
        return [flag for flag in maps if not (self.cuda and " " in flag)]


def commands_for(spec: BuildSpec, toolchain: Toolchain) -> Commands:
    return Commands(spec, toolchain, find_cuda(spec, toolchain), find_python(spec))


def _sets_level(flags: list[str]) -> bool:
    return any(re.match(r"-O\d?$|--optimize", flag) for flag in flags)


def _for_host(flags: list[str]) -> list[str]:
    return [f"-Xcompiler={flag}" for flag in flags]
