"""Sources in, shared library out."""

import hashlib
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

from customop.builder.spec import INCLUDE, BuildSpec
from customop.errors import BuildError


def default_root() -> str:
    return os.environ.get("CUSTOMOP_CACHE_DIR") or os.path.expanduser("~/.cache/customop")


def build(spec: BuildSpec, root: str, verbose: bool) -> Path:
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    flags = ["-O3", "-DNDEBUG", "-fwrapv", "-fPIC", "-fvisibility=hidden", "-ffp-contract=off"]
    flags += [f"-DPADDLE_EXTENSION_NAME={spec.name}", "-I", INCLUDE]
    flags += ["-march=x86-64-v3", "-mno-fma"] if spec.cpu_level >= 3 else []
    os.makedirs(root, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=root) as work:

        def run(*words: str) -> bytes:
            done = subprocess.run([*compiler, *words], cwd=work, capture_output=True)
            if done.returncode:
                raise BuildError(done.stderr.decode(errors="replace"))
            return done.stdout

        commands = []
        for source in spec.sources:
            words = ["-x", source.language, *["-std=c++17"] * (source.language == "c++"), *flags]
            if source.text is not None:
                Path(work, source.path).write_text(source.text)
                words += ["-include", "customop/extension.h"]
            commands.append([*words, *spec.cxx_flags, source.path])
        text = repr((spec, compiler)).encode() + b"".join(run(*c, "-E") for c in commands)
        library = Path(root, f"{spec.name}-{hashlib.sha256(text).hexdigest()[:32]}.so")
        if not library.exists():
            objects = [f"{index}.o" for index in range(len(commands))]
            for command, output in zip(commands, objects, strict=True):
                run(*command, "-c", "-o", output)
            run("-shared", *objects, *spec.link_flags, "-o", "library.so")
            os.replace(Path(work, "library.so"), library)
    return library
