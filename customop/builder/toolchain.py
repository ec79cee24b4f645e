"""Find the compilers, and tell them from any others, without running them."""

import os
import re
import shlex
import sys
from typing import NamedTuple

from customop.builder.facts import PROGRAM, PROGRAM_BYTES, Disk, digest_of
from customop.builder.words import absolute, plain_flags
from customop.errors import BuildError

SYSTEM_NVCC = "/usr/local/cuda/bin/nvcc"
LAUNCHERS = ("ccache", "sccache", "distcc", "icecc")
INCLUDE_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
PATH_VARIABLES = (*INCLUDE_VARIABLES, "LIBRARY_PATH", "COMPILER_PATH", "LD_RUN_PATH")
HOST_VARIABLES = ("GCC_EXEC_PREFIX", "CCC_OVERRIDE_OPTIONS", "SDKROOT")
CUDA_VARIABLES = ("NVCC_CCBIN", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")


def inherited_variables() -> dict[str, str]:
    """This process's environment, without the sanitizer of `customop debug`, which crashes nvcc."""
    preloads = re.split("[ :]", os.environ.get("LD_PRELOAD", ""))
    others = (path for path in preloads if "asan" not in os.path.basename(path))
    return {**os.environ, "LD_PRELOAD": " ".join(others)}


class Toolchain(NamedTuple):
    """`variables` are those in the environment that change what the compilers do."""

    cxx: tuple[str, ...]
    nvcc: str | None
    variables: dict[str, str]

    @property
    def compiler(self) -> tuple[str, ...]:
        """`cxx` without its launcher."""
        has_launcher = len(self.cxx) > 1 and os.path.basename(self.cxx[0]) in LAUNCHERS
        return self.cxx[has_launcher:]

    @property
    def is_clang(self) -> bool:
        behind = programs_behind(self.compiler[0])
        return any("clang" in os.path.basename(os.path.realpath(path)) for path in behind)

    @property
    def uses_sccache(self) -> bool:
        behind = (path for word in self.cxx for path in programs_behind(word))
        texts = (os.path.basename(os.path.realpath(path)) + _script(path) for path in behind)
        return any("sccache" in text for text in texts)

    @property
    def wrapper_flags(self) -> list[str]:
        """The flags that wrapper scripts might add, with their variables filled in."""
        scripts = (_script(path) for word in self.compiler for path in programs_behind(word))
        return re.findall(r"""(?<![\w.-])-[^\s"']+""", "\n".join(scripts))

    def folders_in(self, *variables: str) -> list[str]:
        values = (self.variables[name] for name in variables if name in self.variables)
        return [folder for value in values for folder in value.split(os.pathsep)]

    def identity(self, disk: Disk) -> dict[str, str]:
        """Equal for equal compilers, wherever they are installed."""

        def describe(word: str) -> str:
            digests = [disk.observe(path, PROGRAM).digest for path in programs_behind(word)]
            return " ".join(digests) or word + disk.observe(word).digest

        identity = {"the C++ compiler": " ".join(map(describe, self.compiler)), **self.variables}
        if flags := self.wrapper_flags:
            identity["a flag in the compiler's wrapper"] = digest_of(os.fsencode(" ".join(flags)))
        if any(flag.endswith("=native") for flag in flags):
            identity["the CPU model"] = digest_of(cpu_model().encode())
        if self.nvcc:
            identity["nvcc"] = describe(self.nvcc)
        return identity


def find_toolchain(cuda: bool) -> Toolchain:
    variables = {}
    for name in (*PATH_VARIABLES, *HOST_VARIABLES, *(CUDA_VARIABLES if cuda else ())):
        value = os.environ.get(name, "")
        if name in PATH_VARIABLES:
            value = os.pathsep.join(absolute(part) for part in value.split(os.pathsep) if part)
        if value:
            variables[name] = value
    return Toolchain(find_cxx(), find_nvcc() if cuda else None, variables)


def find_cxx() -> tuple[str, ...]:
    fix = "Install g++ or clang++ (on Debian: apt install g++), or set CXX to a compiler's path."
    setting = os.environ.get("CXX", "").strip()
    if not setting:
        if found := which("c++") or which("g++") or which("clang++"):
            return (found,)
        raise BuildError(f"there is no C++ compiler: c++, g++ and clang++ are not on PATH. {fix}")
    try:
        first, *rest = [setting] if which(setting) else shlex.split(setting)
    except ValueError as error:
        raise BuildError(f"CXX is {setting!r}, which is not a command: {error}") from None
    if not (found := which(first)):
        raise BuildError(f"CXX is {setting!r}, but {first} is not a program. {fix}")
    words = (absolute(word) if os.path.isfile(word) else word for word in rest)
    return (found, *plain_flags(words, []))


def find_nvcc() -> str:
    homes = [os.environ.get(name) for name in ("CUDA_HOME", "CUDA_PATH")]
    prefixes = [os.environ.get("CONDA_PREFIX"), sys.prefix]
    for folder in sys.path:
        packages = os.path.join(folder, "nvidia")
        if os.path.isdir(packages):
            versions = [name for name in os.listdir(packages) if re.fullmatch(r"cu\d+", name)]
            prefixes += [os.path.join(packages, name) for name in sorted(versions, reverse=True)]
    places = [
        *(os.path.join(home, "bin", "nvcc") for home in homes if home),
        "nvcc",
        *(os.path.join(prefix, "bin", "nvcc") for prefix in prefixes if prefix),
        SYSTEM_NVCC,
    ]
    if found := next(filter(None, map(which, places)), None):
        # nvcc looks for its parts beside the path that it was started by.
        target = os.path.realpath(found)
        return target if os.path.basename(target) == "nvcc" else found
    looked = ", ".join("PATH" if place == "nvcc" else place for place in dict.fromkeys(places))
    raise BuildError(
        f"a .cu source needs nvcc, which is not in {looked} or NVIDIA's pip packages. "
        "Run `pip install '.[cuda]'` in customop's clone, or set CUDA_HOME to a CUDA toolkit."
    )


def which(program: str) -> str | None:
    """As shutil.which, whose import would be a tenth of a cached load."""
    for folder in [""] if "/" in program else os.get_exec_path():
        path = os.path.join(folder, program)
        if os.access(path, os.X_OK) and os.path.isfile(path):
            return absolute(path)
    return None


def programs_behind(word: str) -> list[str]:
    """The program that a word names and, through wrappers, the compilers that they run."""
    found = [path] if (path := which(word)) else []
    for program in found:
        for mention in _mentions(program) or _imitated(program):
            if (path := which(mention)) and path not in found:
                found.append(path)
    return found


def _imitated(program: str) -> list[str]:
    """A launcher that is linked under a compiler's name runs the first real one on PATH."""

    def is_launcher(path: str) -> bool:
        return os.path.basename(os.path.realpath(path)) in LAUNCHERS

    if not is_launcher(program):
        return []
    paths = (os.path.join(folder, os.path.basename(program)) for folder in os.get_exec_path())
    return [path for path in paths if which(path) and not is_launcher(path)][:1]


def _script(program: str) -> str:
    """A script's text, less comments and with variables filled in. Empty for any other program."""
    if not os.access(program, os.R_OK):
        return ""
    with open(program, "rb") as file:
        if file.read(2) != b"#!":
            return ""
        script = os.fsdecode(file.read(PROGRAM_BYTES)).partition("\n")[2].replace("\0", "")
    script = re.sub(r"(?m)^\s*#.*", "", script)
    return re.sub(r"\$\{?(\w+)\}?", lambda name: os.environ.get(name[1], ""), script)


def _mentions(program: str) -> list[str]:
    script = _script(program)
    words = re.findall(r"""[^\s"'`;|&<>(){}=:,]+""", script)
    quoted = re.findall(r"""["'](/[^"'\n]+)["']""", script)
    compiler = re.compile(r".*/.*|.*(\+\+|cc|clang|cxx)(-[\d.]+)?")
    return [word for word in dict.fromkeys(words + quoted) if compiler.fullmatch(word)]


def cpu_model() -> str:
    """What `-march=native` depends on."""
    try:
        with open("/proc/cpuinfo") as file:
            first = file.read(1 << 14).partition("\n\n")[0]
    except OSError:
        return os.uname().nodename
    return " ".join(re.findall(r"(?m)^(?:model name|flags|Features|CPU part)\s*: (.*)", first))
