"""The arguments of a checked call, as plain values that can go to another process."""

from typing import Any, NamedTuple

import numpy as np

from customop.frameworks import NUMPY
from customop.frameworks.numpy import DLPACK_CPU, DLPACK_VERSION, gpu_of
from customop.ops.shapes import TEXT_KINDS, Spec
from customop.runtime import native


class Call(NamedTuple):
    """`inputs` holds NumPy arrays. `gpus` has each one's GPU or None, in flat order."""

    inputs: list[Any]
    attrs: tuple[Any, ...]
    gpus: tuple[int | None, ...]

    @property
    def gpu(self) -> int | None:
        return next((gpu for gpu in self.gpus if gpu is not None), None)


def is_text(array: Any) -> bool:
    return array.dtype.kind in TEXT_KINDS


def to_numpy(array: Any) -> Any:
    """A dense copy of any library's array, or of a number."""
    if hasattr(array, "detach") and hasattr(array, "clone"):
        # The clone also resolves a lazy negation.
        array = array.detach().clone()
    if gpu_of(array) is not None:
        capsule = array.__dlpack__(max_version=DLPACK_VERSION, dl_device=(DLPACK_CPU, 0), copy=True)
        array = native.array_from_capsule(capsule)
    elif hasattr(array, "__dlpack__"):
        array = NUMPY.unwrap(array, False)
    array = np.array(array, order="C")
    if is_text(array):
        # One dtype for all text, so that bytes compare with what a kernel makes of them.
        return native.tensor_from_strings(array)._strings()
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())


def spec_of(array: Any) -> Spec:
    return Spec(array.shape, "pstring" if is_text(array) else array.dtype.name)
