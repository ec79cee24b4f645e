"""Write an operator once, in C++ or CUDA, and call it from any array library, with gradients."""

from customop.errors import BuildError, DeclarationError, KernelError, LibraryError
from customop.loader import get_build_directory, load, load_inline, load_library
from customop.ops.op import Op
from customop.ops.shapes import Spec

__all__ = [
    "BuildError",
    "DeclarationError",
    "KernelError",
    "LibraryError",
    "Op",
    "Spec",
    "get_build_directory",
    "load",
    "load_inline",
    "load_library",
]
