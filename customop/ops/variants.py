"""The builds of one specialisation. Every op that is specialised in that way shares them."""

import os
import pickle
import sys
import threading
import warnings
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from customop import __version__
from customop.errors import BuildError, LibraryError
from customop.guards import RootGuardManager
from customop.ops import library
from customop.ops.operator import Binary
from customop.ops.paths import Path
from customop.ops.prelude import FOLDED_MARK, literal, prelude

LIMIT_VARIABLE = "CUSTOMOP_MAX_VARIANTS"
DEFAULT_LIMIT = 64
#: Of one value, as source text.
LONGEST_LITERAL = 1 << 16
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_RELEASE = f"{__version__}\n".encode()


class Specialization(NamedTuple):
    """Attrs' names, and macros' names and paths. `origin` is packed, and None if it is unknown."""

    attrs: tuple[str, ...]
    macros: tuple[tuple[str, str], ...]
    origin: bytes | None


@dataclass(frozen=True, eq=False)
class Variant:
    """One build. `values` is by attr or path, and `cause` is the guard that a call failed."""

    values: Mapping[str, Any]
    cause: str
    binary: Binary = field(repr=False)

    @property
    def path(self) -> str:
        """Its library's file."""
        return self.binary.path

    @property
    def guards(self) -> RootGuardManager:
        """What it requires of a dict like `values`."""
        root = RootGuardManager()
        for path, value in self.values.items():
            root.getitem_manager(path).add_equals_match_guard(value, [f"{path} == {value!r}"])
        return root


def pack_origin(origin: library.Origin) -> bytes:
    """As bytes, it can be compared, and can travel in a pickle that later releases must open."""
    return _RELEASE + zlib.compress(pickle.dumps(origin), 1)


def _unpack_origin(packed: bytes | None) -> library.Origin:
    if packed is None:
        raise BuildError("its library came already built, and its sources are not known")
    if not packed.startswith(_RELEASE):
        raise BuildError("another release of customop built its library")
    origin: library.Origin = pickle.loads(zlib.decompress(packed.removeprefix(_RELEASE)))
    return origin


def limit() -> int:
    text = os.environ.get(LIMIT_VARIABLE) or str(DEFAULT_LIMIT)
    if not text.strip().isdecimal():
        raise ValueError(f"{LIMIT_VARIABLE} must be a whole number, got {text!r}")
    return int(text)


def _warn_the_caller(message: str) -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RuntimeWarning, stacklevel=level)


class Variants:
    def __init__(self, generic: Binary, name: str, specialization: Specialization) -> None:
        self._generic = generic
        self._name = name
        self._specialization = specialization
        # By the values' literals. None where the generic op stands in.
        self._known: dict[tuple[str, ...], Variant | None] = {}
        self._warned = False
        self._lock = threading.RLock()
        # A child must not inherit the lock from a thread that it does not have.
        os.register_at_fork(after_in_child=lambda: setattr(self, "_lock", threading.RLock()))

    @property
    def built(self) -> tuple[Variant, ...]:
        return tuple(filter(None, [*self._known.values()]))

    @property
    def full(self) -> bool:
        return len(self._known) >= limit()

    def adopt(self, paths: Sequence[Path], variant: Variant) -> None:
        """Takes in one that another process built."""
        key = tuple(literal(path.type, variant.values[path.text]) for path in paths)
        self._known[key] = self._known.get(key) or variant

    def find_or_build(self, paths: Sequence[Path], values: Sequence[Any]) -> Variant | None:
        """None if the generic op must stand in. With macros it cannot, and this raises.

        `paths` has one for each attr, and then one for each macro.
        """
        key = tuple(literal(path.type, value) for path, value in zip(paths, values, strict=True))
        if key in self._known:
            return self._known[key]
        named = {path.text: value for path, value in zip(paths, values, strict=True)}
        with self._lock:
            if key not in self._known:
                try:
                    cause = self._cause(named)
                    self._known[key] = Variant(named, cause, self._build(paths, values, key))
                except (BuildError, LibraryError) as error:
                    self._do_without(key, named, error)
            return self._known.get(key)

    def _cause(self, values: Mapping[str, Any]) -> str:
        """The guard that fails in the variant that comes nearest, or the latest such."""
        checks = [variant.guards.check_verbose(values) for variant in reversed(self.built)]
        if not checks:
            return "the first call"
        nearest = max(checks, key=lambda check: check.num_guards_executed)
        return nearest.reason.partition(": ")[2]

    def _build(self, paths: Sequence[Path], values: Sequence[Any], key: Sequence[str]) -> Binary:
        attrs, macros, origin = self._specialization
        if self.full:
            raise BuildError(
                f"it has met its limit of {limit()} variants; specialise on fewer values, or raise"
                f" {LIMIT_VARIABLE}"
            )
        if max(map(len, key)) > LONGEST_LITERAL:
            raise BuildError(f"a value takes more than {LONGEST_LITERAL} characters to write")
        constants = {
            name: (path.type, value)
            for name, path, value in zip(attrs, paths, values, strict=False)
            if path.type
        }
        defined = {name: text for (name, _), text in zip(macros, key[len(attrs) :], strict=True)}
        text = prelude(self._generic, self._name, constants, defined)
        # A constant attr cannot reach device code, so alone it is not worth a run of nvcc.
        binary = library.open_binary(
            _unpack_origin(origin)(text, text if macros else "", [*defined])
        )
        if not macros and FOLDED_MARK not in binary.image:
            raise BuildError(
                "an attr can be constant only in a kernel that a C++ file registers with"
                " PD_BUILD_OP and PD_KERNEL; use a macro"
            )
        return binary

    def _do_without(self, key: tuple[str, ...], values: Mapping[str, Any], why: Exception) -> None:
        shown = ", ".join(f"{path} = {value!r:.80}" for path, value in values.items())
        if self._specialization.macros:
            raise BuildError(f"{self._name}(): cannot build a variant for {shown}: {why}") from None
        if not self.full:
            self._known[key] = None
        if not self._warned:
            self._warned = True
            _warn_the_caller(
                f"{self._name}(): running the generic op, which gives the same results, as no"
                f" variant can be built for {shown}: {why}"
            )


_tables: dict[tuple[str, str, Specialization], Variants] = {}


def variants_of(generic: Binary, name: str, specialization: Specialization) -> Variants:
    key = generic.digest, name, specialization
    return _tables.get(key) or _tables.setdefault(key, Variants(generic, name, specialization))
