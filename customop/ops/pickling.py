"""Ops in pickles. A pickle holds its library's bytes, so it needs no sources, compiler or disk.

Users store pickles, so this module's name, its `restore_*` functions and the meaning of their
arguments never change. A new layout takes a new FORMAT, beside the old ones.

A library that cannot run here does not fail the unpickling, but the calls. An error while a task
is unpickled hangs a multiprocessing pool, and a scheduler must pass on what only its workers run.
"""

import io
import os
import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from customop.errors import LibraryError
from customop.ops import library
from customop.ops.op import BrokenOp, Op
from customop.ops.operator import Binary

if TYPE_CHECKING:
    from customop.ops.specializing import SpecializedOperator

FORMAT = 1
PLATFORM = f"{sys.platform} {os.uname().machine}"

Reduced = tuple[Callable[..., Any], tuple[Any, ...]]
Rule = Callable[..., Any]


@dataclass(frozen=True, eq=False)
class Stranded:
    """A library that this process cannot load, and so can only send on."""

    stored: tuple[Any, ...]
    why: str

    def __reduce__(self) -> Reduced:
        return restore_library, self.stored


class StrandedSpecialized(BrokenOp):
    """It must be sent on as it came, and not as its generic op."""

    def __init__(self, generic: BrokenOp, stored: tuple[Any, ...]) -> None:
        super().__init__(generic.__name__, generic._problem, stored, generic._error)

    def __reduce__(self) -> Reduced:
        return restore_specialized, self._origin


def reduce_library(binary: Binary) -> Reduced:
    return restore_library, (FORMAT, PLATFORM, binary.digest, binary.image, binary.home)


def reduce_op(
    binary: Binary | Stranded,
    module: str,
    name: str,
    order: int = 0,
    writes: tuple[str, ...] = (),
    rule: Rule | None = None,
) -> Reduced:
    if isinstance(rule, FunctionType) and "<" in rule.__qualname__:
        rule = CarriedRule.of(rule)
    return restore_op, (FORMAT, binary, module, name, order, writes, rule)


def reduce_specialized(generic: Op, operator: "SpecializedOperator") -> Reduced:
    built = [(dict(each.values), each.cause, each.binary) for each in operator.variants.built]
    return restore_specialized, (FORMAT, generic, *operator.specialization, built)


def reduce_module(binary: Binary | Stranded, name: str, ops: tuple[str, ...]) -> Reduced:
    return restore_module, (FORMAT, binary, name, ops)


def restore_library(version: int, *fields: Any) -> Binary | Stranded:
    platform, digest, image, home = _known(version, fields)
    try:
        if platform != PLATFORM:
            raise OSError(f"it was built for {platform}, and this is {PLATFORM}")
        return library.open_image(image, digest, home)
    except OSError as error:
        return Stranded((version, *fields), str(error))


def restore_op(version: int, *fields: Any) -> Op | BrokenOp:
    binary, module, name, order, writes, rule = _known(version, fields)
    if isinstance(binary, Stranded):
        problem = (
            f"{name}(): it came in a pickle, and {os.uname().nodename} cannot run it: {binary.why}"
        )
        return BrokenOp(name, problem, fields, LibraryError)
    op: Any = library.op_of(binary, name, module)
    for _ in range(order):
        op = op.grad
    op = op.mutating(*writes) if writes else op
    return op if rule is None else op.with_shapes(rule)  # type: ignore[no-any-return]


def restore_specialized(version: int, *fields: Any) -> Op | BrokenOp:
    from customop.ops.specializing import with_specialization
    from customop.ops.variants import Variant

    generic, attrs, macros, origin, built = _known(version, fields)
    if isinstance(generic, BrokenOp):
        return StrandedSpecialized(generic, (version, *fields))
    operator = with_specialization(generic._operator, attrs, macros, origin)
    for values, cause, binary in built:
        if not isinstance(binary, Stranded):
            operator.variants.adopt(operator.paths, Variant(values, cause, binary))
    return Op(operator, generic.__module__)


def restore_module(version: int, *fields: Any) -> ModuleType:
    binary, name, ops = _known(version, fields)
    if isinstance(binary, Stranded):
        stranded = {op: restore_op(FORMAT, binary, name, op, 0, (), None) for op in ops}
        return library.Library(name, binary, stranded)
    return library.module_of(binary, name)


def restore_rule(version: int, *fields: Any) -> "CarriedRule":
    return CarriedRule(*_known(version, fields))


def _known(version: int, fields: tuple[Any, ...]) -> tuple[Any, ...]:
    if version > FORMAT:
        raise LibraryError(
            f"this op was pickled in format {version}, and this customop reads formats up to "
            f"{FORMAT}; upgrade customop"
        )
    return fields


@dataclass(frozen=True, eq=False)
class CarriedRule:
    """A shape rule that is a lambda or local function, which pickle alone would refuse.

    The objects that it captures are left to the outer pickle, since one of them may be the model
    that holds the op. Bytecode runs on only one Python, so it is not read until a trace needs it.
    """

    python: str
    code: bytes
    captured: tuple[Any, ...]

    @classmethod
    def of(cls, rule: FunctionType) -> "CarriedRule":
        import cloudpickle

        captured: list[Any] = []

        class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
            def persistent_id(self, value: Any) -> int | None:
                if type(value).__module__ == "builtins" or isinstance(value, type):
                    return None
                captured.append(value)
                return len(captured) - 1

        Pickler(file := io.BytesIO()).dump(rule)
        return cls(sys.implementation.cache_tag, file.getvalue(), tuple(captured))

    @cached_property
    def function(self) -> Any:
        if self.python != sys.implementation.cache_tag:
            raise LibraryError(
                f"this op's shape rule is a lambda or local function that {self.python} pickled, "
                f"and this is {sys.implementation.cache_tag}; give it again with with_shapes()"
            )
        captured = self.captured

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, index: int) -> Any:
                return captured[index]

        return Unpickler(io.BytesIO(self.code)).load()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __reduce__(self) -> Reduced:
        return restore_rule, (FORMAT, self.python, self.code, self.captured)
