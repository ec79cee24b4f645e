"""Write an operator once, in C++ or CUDA, and call it from any array library, with gradients."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from customop.errors import BuildError, DeclarationError, KernelError, LibraryError

if TYPE_CHECKING:
    from customop.loader import get_build_directory, load, load_inline, load_library
    from customop.ops.op import Op
    from customop.ops.shapes import Spec
    from customop.packaging import BuildExtension, CppExtension, CUDAExtension, setup
    from customop.tensor import (
        StringTensor,
        Tensor,
        from_dlpack,
        is_compiled_with_cuda,
        ones,
        set_device,
        to_tensor,
        zeros,
    )
    from customop.tensor import abs as abs

# A name is imported when it is first used, so that no command or load pays for another's modules.
_MODULES = {
    "loader": "get_build_directory load load_inline load_library",
    "ops.op": "Op",
    "ops.shapes": "Spec",
    "packaging": "BuildExtension CppExtension CUDAExtension setup",
    "tensor": """StringTensor Tensor abs from_dlpack is_compiled_with_cuda ones set_device to_tensor
        zeros""",
}
_LAZY = {name: f"customop.{module}" for module in _MODULES for name in _MODULES[module].split()}

__version__ = "0.1.0"

# Without `abs`, which would hide the built-in one.
__all__ = [
    "BuildError",
    "BuildExtension",
    "CUDAExtension",
    "CppExtension",
    "DeclarationError",
    "KernelError",
    "LibraryError",
    "Op",
    "Spec",
    "StringTensor",
    "Tensor",
    "from_dlpack",
    "get_build_directory",
    "is_compiled_with_cuda",
    "load",
    "load_inline",
    "load_library",
    "ones",
    "set_device",
    "setup",
    "to_tensor",
    "zeros",
]


def __getattr__(name: str) -> Any:
    if name in ("guards", "testing"):
        return import_module(f"customop.{name}")
    if name not in _LAZY:
        raise AttributeError(f"module 'customop' has no attribute '{name}'")
    value = globals()[name] = getattr(import_module(_LAZY[name]), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})
