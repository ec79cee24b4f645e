"""The Python modules in a library, which PYBIND11_MODULE defines."""

import os
import re
import sys
from collections.abc import Iterable
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any

from customop.errors import LibraryError
from customop.ops.operator import Binary

_HOOKS = ("_pybind11_conduit", "__pybind11_module_local")

_contents: dict[Binary, dict[str, Any]] = {}
_names: set[str] = set()


def contents(binary: Binary, name: str) -> dict[str, Any]:
    """All that the library's modules define. They are run once, under the first name given."""
    if binary not in _contents:
        _names.add(own := _unused_name(binary, name))
        found: dict[str, Any] = {}
        for init in dict.fromkeys(re.findall(rb"\0PyInit_(\w+)(?=\0)", binary.image)):
            try:
                found |= _run(ExtensionFileLoader(init.decode(), binary.opened), own)
            except ImportError as error:
                raise LibraryError(f"cannot import {name}: {error}", path=binary.path) from error
        _seal((base for base in object.__subclasses__() if base.__name__ == "pybind11_object"), own)
        vars(sys.modules.setdefault(own, ModuleType(own))).update(found)
        _contents[binary] = found
    return _contents[binary]


def _unused_name(binary: Binary, name: str) -> str:
    """The name by which pickle finds classes, and pybind11 submodules, so no two builds share it.

    A package that was built ahead of time keeps its own. The others' is the same in any process.
    """
    package = getattr(sys.modules.get(name), "__path__", ())
    if os.path.dirname(binary.path) not in map(os.path.abspath, package):
        name = f"{name}_{binary.digest[:8]}"
    while name in _names:
        name += "_"
    return name


def _run(loader: ExtensionFileLoader, name: str) -> dict[str, Any]:
    module = module_from_spec(ModuleSpec(loader.name, loader, origin=loader.path))
    module.__name__ = name
    loader.exec_module(module)
    not_its_own = {*vars(ModuleType(name)), "__file__"} - ({"__doc__"} if module.__doc__ else set())
    return {key: value for key, value in vars(module).items() if key not in not_its_own}


def _seal(classes: Iterable[type], name: str) -> None:
    """Through pybind11's hooks, a later build would read this one's objects with its own layout."""
    for each in classes:
        if f"{each.__module__}.".startswith(f"{name}."):
            for hook in [key for key in vars(each) if key.startswith(_HOOKS)]:
                delattr(each, hook)
        _seal(type.__subclasses__(each), name)
