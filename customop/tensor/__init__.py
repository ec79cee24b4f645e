"""Tensors for callers that have no framework, and for C++ extensions.

The runtime holds their memory, NumPy or CuPy does their arithmetic, and ops take their gradients
from the same plan as in any framework.
"""

from customop.runtime import native
from customop.tensor.creation import from_dlpack, ones, to_tensor, zeros
from customop.tensor.numeric import Tensor
from customop.tensor.places import Place, is_compiled_with_cuda, set_device
from customop.tensor.strings import StringTensor

__all__ = [
    "Place",
    "StringTensor",
    "Tensor",
    "abs",
    "from_dlpack",
    "is_compiled_with_cuda",
    "ones",
    "set_device",
    "to_tensor",
    "zeros",
]

native.set_tensor_types(Tensor, StringTensor)


def abs(x: Tensor) -> Tensor:
    """The magnitude of each element."""
    if not isinstance(x, Tensor):
        raise TypeError(f"abs(): expected a Tensor, got {type(x).__name__}; use to_tensor()")
    return x.abs()
