"""Ask nvcc where its toolkit is, and settle the architectures."""

import os
import re
import shlex
import subprocess
from dataclasses import dataclass

from customop.builder import gpus
from customop.builder.spec import BuildSpec
from customop.builder.toolchain import Toolchain, inherited_variables
from customop.errors import BuildError


@dataclass(frozen=True)
class Cuda:
    """`code` is empty where the user's flags choose; `gpus` are those that it was chosen for."""

    nvcc: str
    host_compiler: str | None
    include_folders: list[str]
    library_folders: list[str]
    parts: list[str]
    code: list[str]
    gpus: list[int]


def find_cuda(spec: BuildSpec, toolchain: Toolchain) -> Cuda | None:
    nvcc = toolchain.nvcc
    if not nvcc:
        return None
    added = (toolchain.variables.get(f"NVCC_{side}_FLAGS", "") for side in ("PREPEND", "APPEND"))
    flags = [*spec.cuda_flags, *" ".join(added).split()]
    names_host = "NVCC_CCBIN" in toolchain.variables or any(
        flag.startswith(("-ccbin", "--compiler-bindir")) for flag in flags
    )
    # Only nvcc knows where it really is, when it is behind a wrapper script.
    plan = _ask(nvcc, "--dryrun", "-ccbin", toolchain.compiler[0], "-E", "-x", "cu", os.devnull)
    settings = dict(re.findall(r"(?m)^#\$ (\w+)=(.*)", plan))

    def folders(*names: str) -> list[str]:
        words = shlex.split(" ".join(settings.get(name, "") for name in names))
        return [os.path.normpath(word[word.index("/") :]) for word in words if "/" in word]

    # NVIDIA's pip packages have lib where nvcc expects lib64.
    libraries = [*folders("LIBRARIES"), os.path.normpath(settings.get("TOP", "/usr") + "/lib")]
    libraries = sorted(filter(os.path.isdir, libraries), key=lambda path: path.endswith("stubs"))
    here = settings.get("_HERE_", "")
    parts = [
        *(os.path.join(here, name) for name in ("nvcc", "ptxas", "cudafe++")),
        os.path.join(settings.get("CICC_PATH", here), "cicc"),
        *(os.path.join(folder, "libcudart_static.a") for folder in libraries),
    ]
    code: list[str] = []
    visible: list[int] = []
    if not gpus.chooses_architecture(flags) and not (code := gpus.requested_code()):
        visible = gpus.visible_gpus()
        known = re.findall(r"sm_(\d+)", _ask(nvcc, "--list-gpu-code")) if visible else []
        code = gpus.code_for(visible, list(map(int, known)))
    return Cuda(
        nvcc,
        None if names_host else toolchain.compiler[0],
        folders("INCLUDES", "SYSTEM_INCLUDES"),
        libraries,
        list(filter(os.path.isfile, parts)),
        code,
        visible,
    )


def _ask(*command: str) -> str:
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, env=inherited_variables()
    )
    output = os.fsdecode(done.stdout + done.stderr)
    if done.returncode:
        raise BuildError(f"{shlex.join(command)} failed:\n{output}")
    return output
