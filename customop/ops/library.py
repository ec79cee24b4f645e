"""Opens a built library as a module of ops."""

import hashlib
import os
import struct
import threading
from pathlib import Path
from types import ModuleType
from typing import Any

from customop.errors import DeclarationError, LibraryError
from customop.ops.op import BrokenOp, Op
from customop.ops.operator import Binary
from customop.ops.schema import Declaration
from customop.runtime import native

_lock = threading.RLock()
# Every build that has been loaded from each path, by digest.
_binaries: dict[str, dict[str, Binary]] = {}
_modules: dict[tuple[Binary, str], ModuleType] = {}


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


def _open_copy(image: bytes, name: str) -> list[dict[str, Any]]:
    import tempfile

    with tempfile.TemporaryDirectory(prefix=f"customop-{len(_modules)}-") as folder:
        copy = Path(folder, name)
        copy.write_bytes(image)
        return native.open_library(os.fsencode(copy))


def _binary(path: str) -> Binary:
    image = Path(path).read_bytes()
    digest = hashlib.sha256(image).hexdigest()
    earlier = _binaries.get(path, {})
    if digest in earlier:
        return earlier[digest]
    _require_whole(image)
    if missing := missing_cpu_features(image):
        raise OSError(
            f"it was built for {', '.join(missing)}, which this CPU lacks; rebuild it here"
        )

    # For a path that it has seen, the dynamic linker returns the old code and reads nothing.
    seen = path in _binaries
    _binaries[path] = earlier
    found = _open_copy(image, Path(path).name) if seen else native.open_library(os.fsencode(path))
    declarations: dict[tuple[str, int], list[Declaration]] = {}
    for fields in found:
        declaration = Declaration(**fields)
        declarations.setdefault((declaration.name, declaration.order), []).append(declaration)
    earlier[digest] = Binary(path, image, digest, declarations)
    return earlier[digest]


def _op(binary: Binary, name: str, module: str) -> Op | BrokenOp:
    try:
        operator = binary.operator(name, 0)
        if operator is None:
            raise DeclarationError(f"{name}(): it has a grad op, but no PD_BUILD_OP({name})")
        return Op(operator, module)
    except DeclarationError as error:
        return BrokenOp(name, str(error))


def _module(binary: Binary, name: str) -> ModuleType:
    ops = {op_name: _op(binary, op_name, name) for op_name, _ in binary.declarations}
    module = ModuleType(name, f"Custom operators: {', '.join(ops) or 'none'}.")
    vars(module).update(ops, __file__=binary.path, __all__=list(ops))
    return module


def open_library(path: Path, name: str) -> ModuleType:
    """The ops of the library that is at `path` now. Modules opened earlier keep their own code."""
    with _lock:
        try:
            binary = _binary(os.path.abspath(path))
        except OSError as error:
            raise LibraryError(f"cannot load {path}: {error}", path=str(path)) from None
        if (binary, name) not in _modules:
            _modules[binary, name] = _module(binary, name)
        return _modules[binary, name]
