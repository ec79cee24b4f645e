"""Where a tensor's memory is, and where new tensors go."""

import re
from contextlib import suppress
from typing import NamedTuple

from customop.errors import KernelError
from customop.runtime import native

# DLPack's codes, which are also the runtime's.
CPU, GPU, PINNED = 1, 2, 3
_KINDS = {"cpu": CPU, "gpu": GPU, "cuda": GPU, "gpu_pinned": PINNED}

Device = tuple[int, int]


class Place(NamedTuple):
    kind: int
    id: int

    def is_cpu_place(self) -> bool:
        return self.kind == CPU

    def is_gpu_place(self) -> bool:
        return self.kind == GPU

    def gpu_device_id(self) -> int:
        return self.id

    def __repr__(self) -> str:
        return f"Place({spell(self)})"


HOST = Place(CPU, 0)
_default = HOST


def spell(device: Device) -> str:
    return {CPU: "cpu", GPU: f"gpu:{device[1]}", PINNED: "gpu_pinned"}[device[0]]


def find_place(value: object) -> Place | None:
    if isinstance(value, Place):
        return value
    if not isinstance(value, str):
        return None
    match = re.fullmatch(r"(cpu|gpu_pinned)|(gpu|cuda)(?::(\d{1,4}))?", value.lower())
    return Place(_KINDS[match[1] or match[2]], int(match[3] or 0)) if match else None


def place_of(value: object) -> Place:
    """The default place if `value` is None."""
    place = _default if value is None else find_place(value)
    if place is None:
        raise ValueError(f"a place must be 'cpu', 'gpu', 'gpu:N' or 'gpu_pinned', got {value!r}")
    return place


def _require(place: Place) -> None:
    native.empty_tensor((), native.DTYPES["bool"], place)


def is_usable(place: Place) -> bool:
    with suppress(KernelError):
        _require(place)
        return True
    return False


def set_device(device: str | Place) -> Place:
    """Chooses where `to_tensor`, `ones` and `zeros` put tensors. Raises if there is no such GPU."""
    global _default
    _require(place := place_of(device))
    _default = place
    return place


def is_compiled_with_cuda() -> bool:
    """Whether tensors can go to a GPU here. Asking starts CUDA, if there is a driver."""
    return is_usable(Place(GPU, 0))
