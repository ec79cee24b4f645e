"""Which GPU architectures to build for, and which GPUs a build runs on.

A GPU is its compute capability without the dot (86). Code is named as nvcc names it: `sm_86` for
machine code, `compute_86` for PTX, which the driver compiles for any later GPU.
"""

import functools
import os
import re
from collections.abc import Sequence

from customop.errors import BuildError

VARIABLES = ("CUSTOMOP_CUDA_ARCH_LIST", "PADDLE_CUDA_ARCH_LIST")
DEFAULT = "8.0 9.0+PTX"
FAMILIES = {
    "pascal": "6.0 6.1+PTX",
    "volta": "7.0+PTX",
    "turing": "7.5+PTX",
    "ampere": "8.0 8.6+PTX",
    "ada": "8.9+PTX",
    "hopper": "9.0+PTX",
    "blackwell": "10.0 12.0+PTX",
}


def parse_architectures(text: str) -> list[str]:
    code = set()
    for word in re.findall(r"[^\s,;]+", text.lower()):
        if family := FAMILIES.get(word.removesuffix("+ptx")):
            code.update(parse_architectures(family))
        elif match := re.fullmatch(r"(?:sm_)?([3-9]|[1-9][0-9])\.?([0-9][af]?)(\+ptx)?", word):
            kinds = ("sm", "compute") if match[3] else ("sm",)
            code.update(f"{kind}_{match[1]}{match[2]}" for kind in kinds)
        else:
            raise ValueError(f"{word!r} is not a GPU architecture such as 8.0, 90+PTX or Ampere")
    return sorted(code)


def requested_code() -> list[str]:
    """What the environment asks for, if anything."""
    for name in VARIABLES:
        try:
            if code := parse_architectures(os.environ.get(name, "")):
                return code
        except ValueError as error:
            raise BuildError(f"{name}: {error}") from None
    return []


def chooses_architecture(flags: Sequence[str]) -> bool:
    own = ("-arch", "--gpu-architecture", "-gencode", "--generate-code")
    return any(flag.startswith(own) for flag in flags)


def code_for(gpus: Sequence[int], supported: Sequence[int]) -> list[str]:
    """Code for these GPUs from an nvcc that knows the `supported` ones."""
    if not gpus:
        return parse_architectures(DEFAULT)
    code = set()
    for gpu in gpus:
        if gpu in supported:
            code.add(f"sm_{gpu}")
        elif older := [known for known in supported if known < gpu]:
            code.add(f"compute_{max(older)}")
    if not code:
        raise BuildError(
            f"this nvcc builds for sm_{min(supported)} and later, but the GPU is sm_{max(gpus)}. "
            "Set CUDA_HOME to an older CUDA toolkit."
        )
    return sorted(code)


def code_flags(code: Sequence[str]) -> list[str]:
    return [f"-gencode=arch=compute_{name.partition('_')[2]},code={name}" for name in code]


def runs_on(code: Sequence[str], gpu: int) -> bool:
    def runs(name: str) -> bool:
        kind, _, version = name.partition("_")
        built = int(version.rstrip("af"))
        if version.endswith("a"):
            return built == gpu
        any_later = kind == "compute" and not version.endswith("f")
        return built <= gpu and (any_later or built // 10 == gpu // 10)

    return any(map(runs, code))


@functools.cache
def visible_gpus() -> list[int]:
    """Asks the driver's management library, since initialising CUDA would break a later fork."""
    import ctypes

    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return []
    if nvml.nvmlInit_v2():
        return []
    count, device = ctypes.c_uint(), ctypes.c_void_p()
    major, minor = ctypes.c_int(), ctypes.c_int()
    nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
    found = {
        major.value * 10 + minor.value
        for index in range(count.value)
        if not nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(device))
        and not nvml.nvmlDeviceGetCudaComputeCapability(device, *map(ctypes.byref, (major, minor)))
    }
    nvml.nvmlShutdown()
    return sorted(found)
