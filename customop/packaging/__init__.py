"""Build ops ahead of time, with setuptools, into a wheel that serves every Python.

An extension `a.b` becomes the package `a/b/`: a library for each CPU level, an `__init__.py` that
hands them to `customop.shipped`, and type stubs.
"""

from customop.packaging.command import BuildExtension
from customop.packaging.distribution import setup
from customop.packaging.extension import CppExtension, CUDAExtension

__all__ = ["BuildExtension", "CUDAExtension", "CppExtension", "setup"]
