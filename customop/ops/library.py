"""Opens a built library as a module of ops."""

import hashlib
import os
import struct
import threading
from collections.abc import Callable, Mapping
from functools import cache
from types import ModuleType
from typing import Any

from customop.errors import DeclarationError, LibraryError
from customop.interpreter import PYTHON
from customop.ops.op import BrokenOp, Op
from customop.ops.operator import Binary
from customop.ops.schema import Declaration
from customop.runtime import native

#: Builds a library again, with a prelude for C++ and one for CUDA, and gives the new one's path.
#: The last argument names the macros that they define for its sources.
Origin = Callable[[str, str, list[str]], str]

#: Of each library that was loaded from sources, as of the latest load.
origins: dict[Binary, Origin] = {}
_lock = threading.RLock()
# Every build that has been loaded from each path, by digest.
_binaries: dict[str, dict[str, Binary]] = {}
_modules: dict[tuple[Binary, str], ModuleType] = {}
_by_digest: dict[str, Binary] = {}
# A forked worker unpickles ops, and must not inherit the lock from a thread that it does not have.
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


class Library(ModuleType):
    """A module of ops. Unlike other modules it can be pickled and copied, as models hold it."""

    __slots__ = ("__origin",)
    # The interpreter has no fast path for a subclass of modules, but has one for plain objects.
    __getattribute__ = object.__getattribute__

    def __init__(self, name: str, binary: Any, ops: Mapping[str, Op | BrokenOp]) -> None:
        super().__init__(name, f"Custom operators: {', '.join(ops) or 'none'}.")
        vars(self).update(ops, __all__=list(ops))
        self.__origin = binary, name, tuple(ops)

    def __reduce__(self) -> tuple[Any, ...]:
        from customop.ops.pickling import reduce_module

        return reduce_module(*self.__origin)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Library":
        return self


def _read(path: str) -> bytes:
    # pathlib would add a sixth to the time of an import and a cached load.
    with open(path, "rb") as file:
        return file.read()


def _write(path: str, image: bytes) -> str:
    with open(path, "wb") as file:
        file.write(image)
    return path


def _require_whole(image: bytes) -> None:
    """The dynamic linker maps a truncated file without complaint, and then crashes reading it."""
    if not image.startswith(b"\x7fELF"):
        return
    sections, entry_size, count = struct.unpack_from("=Q10xHH", image.ljust(64, b"\xff"), 40)
    if sections + entry_size * count > len(image):
        raise OSError("the file is truncated")


def missing_cpu_features(image: bytes) -> list[str]:
    """The instruction sets that the library was compiled for and this CPU lacks."""
    needs = set()
    start = 0
    while (start := image.find(native.CPU_NEEDS_PREFIX, start) + 1) > 0:
        needs.update(image[start : image.find(b"\0", start)].decode("latin-1").split())
    return [name for name, has in native.cpu_features().items() if not has and f"{name}=1" in needs]


def python_of(image: bytes) -> str | None:
    """The tag of the interpreter that the library is tied to, if it uses Python."""
    if (start := image.find(native.PYTHON_PREFIX)) < 0:
        return None
    return image[start + len(native.PYTHON_PREFIX) : image.find(b"\0", start)].decode("latin-1")


def _open(path: str) -> tuple[str, list[dict[str, Any]]]:
    return path, native.open_library(os.fsencode(path))


def _open_copy(image: bytes, name: str) -> tuple[str, list[dict[str, Any]]]:
    import tempfile

    with tempfile.TemporaryDirectory(prefix=f"customop-{len(_modules)}-") as folder:
        return _open(_write(os.path.join(folder, name), image))


def _binary(path: str) -> Binary:
    image = _read(path)
    digest = hashlib.sha256(image).hexdigest()
    earlier = _binaries.get(path, {})
    if digest in earlier:
        return earlier[digest]
    _require_whole(image)
    if missing := missing_cpu_features(image):
        raise OSError(
            f"it was built for {', '.join(missing)}, which this CPU lacks; rebuild it here"
        )
    if (python := python_of(image)) not in (None, PYTHON):
        raise OSError(
            f"it has a pybind11 module for {python}, and this Python is {PYTHON}; rebuild it here,"
            " or keep the ops in a library of their own, which serves every Python"
        )

    # For a path that it has seen, the dynamic linker returns the old code and reads nothing.
    seen = path in _binaries
    _binaries[path] = earlier
    opened, found = _open_copy(image, os.path.basename(path)) if seen else _open(path)
    declarations: dict[tuple[str, int], list[Declaration]] = {}
    for fields in found:
        declaration = Declaration(**fields)
        declarations.setdefault((declaration.name, declaration.order), []).append(declaration)
    earlier[digest] = Binary(path, image, digest, declarations, opened if python else "")
    _by_digest.setdefault(digest, earlier[digest])
    return earlier[digest]


def open_image(image: bytes, digest: str, home: str | None) -> Binary:
    """The library with these bytes, loaded at most once. Raises OSError if it cannot run here."""
    with _lock:
        if digest in _by_digest:
            return _by_digest[digest]
        if hashlib.sha256(image).hexdigest() != digest:
            raise OSError("its library is damaged")
        if home and os.path.isfile(home) and _read(home) == image:
            return _binary(home)
        if not hasattr(os, "memfd_create"):
            import tempfile

            with tempfile.NamedTemporaryFile(prefix=f"customop-{digest}-", buffering=0) as file:
                return _binary(_write(file.name, image))
        # A worker may have no folder that it can both write to and run code from.
        # The file stays open, so that its path goes on naming this library.
        descriptor = os.memfd_create(f"customop-{digest[:16]}")
        try:
            return _binary(_write(f"/proc/self/fd/{descriptor}", image))
        except OSError:
            os.close(descriptor)
            raise


@cache
def op_of(binary: Binary, name: str, module: str) -> Op | BrokenOp:
    try:
        operator = binary.operator(name, 0)
        if operator is None:
            raise DeclarationError(f"{name}(): it has a grad op, but no PD_BUILD_OP({name})")
        return Op(operator, module)
    except DeclarationError as error:
        return BrokenOp(name, str(error), (binary, module, name))


def ops_of(binary: Binary, module: str) -> dict[str, Op | BrokenOp]:
    return {name: op_of(binary, name, module) for name, _ in binary.declarations}


def op_names(module: ModuleType) -> list[str]:
    """Without the functions and classes of a pybind11 module."""
    return [name for name in module.__all__ if isinstance(getattr(module, name), Op | BrokenOp)]


def module_of(binary: Binary, name: str) -> ModuleType:
    with _lock:
        if (binary, name) not in _modules:
            ops = ops_of(binary, name)
            module = Library(name, binary, ops)
            if binary.opened:
                from customop.ops.extensions import contents

                bound = {k: v for k, v in contents(binary, name).items() if k not in ops}
                public = [key for key in bound if not key.startswith("_")]
                vars(module).update(bound, __all__=[*ops, *public])
            module.__file__ = binary.path
            _modules[binary, name] = module
        return _modules[binary, name]


def open_binary(path: str) -> Binary:
    with _lock:
        try:
            return _binary(os.path.abspath(path))
        except OSError as error:
            raise LibraryError(f"cannot load {path}: {error}", path=path) from None


def open_library(path: str, name: str, origin: Origin | None = None) -> ModuleType:
    """The ops of the library that is at `path` now. Modules opened earlier keep their own code."""
    binary = open_binary(path)
    if origin:
        origins[binary] = origin
    return module_of(binary, name)
