"""Gives a kernel dense inputs, and carries its writes back to the arrays that the caller passed."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from customop.ops.nesting import flatten, map_tensors
from customop.ops.schema import Schema
from customop.runtime import native


class Footprint(NamedTuple):
    """The memory that an array covers, on any device. Strides are in bytes."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int

    def overlaps_itself(self) -> bool:
        covered = self.itemsize
        for stride, size in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if size > 1 and stride < covered:
                return 0 not in self.shape
            covered += stride * (size - 1)
        return False

    def span(self) -> tuple[int, int]:
        """The first byte of an array that is not empty, and the one after its last."""
        reaches = [
            stride * (size - 1) for stride, size in zip(self.strides, self.shape, strict=True)
        ]
        below = sum(reach for reach in reaches if reach < 0)
        return self.address + below, self.address + sum(reaches) - below + self.itemsize

    def overlaps(self, other: "Footprint") -> bool:
        if 0 in self.shape + other.shape:
            return False
        return np.shares_memory(self._never_read(), other._never_read())

    def _never_read(self) -> Any:
        interface = {"data": (self.address, True), "typestr": f"|V{self.itemsize}", "version": 3}
        interface |= {"shape": self.shape, "strides": self.strides}
        return np.asarray(SimpleNamespace(__array_interface__=interface))


class Arrays(ABC):
    """What staging needs to know of one library's arrays.

    A TypeError or ValueError from these has a predicate as its text, to follow the argument's name.
    """

    family: native.Family

    @abstractmethod
    def owns(self, array: Any) -> bool: ...

    def unwrap(self, array: Any, written: bool) -> Any:
        """The same memory as an array of the basic type. Refuses what a kernel cannot take."""
        return array

    @abstractmethod
    def dense_copy(self, array: Any) -> Any: ...

    @abstractmethod
    def write_back(self, array: Any, copy: Any) -> None: ...

    @abstractmethod
    def footprint(self, array: Any) -> Footprint: ...


class _Write(NamedTuple):
    argument: str
    given: Any
    unwrapped: Any
    staged: Any


def check_writes(footprints: list[tuple[str, Footprint]]) -> None:
    """Refuses writes that overlap. Each comes with its argument's name."""
    for argument, footprint in footprints:
        if footprint.overlaps_itself():
            raise ValueError(
                f"{argument} is written in place, but its elements share memory, as in a broadcast"
                " array; pass a copy"
            )
    if len(footprints) < 2:
        return
    # An optimiser's op writes to thousands of arrays, so only those whose spans meet are compared.
    reaching: list[tuple[int, int]] = []
    for (start, end), index in sorted((f.span(), i) for i, (_, f) in enumerate(footprints)):
        reaching = [earlier for earlier in reaching if earlier[0] > start]
        for _, other in reaching:
            (name, first), (later, second) = (footprints[i] for i in sorted((index, other)))
            if first.overlaps(second):
                raise ValueError(
                    f"{name} and {later.partition(': ')[2]} share memory, and the op writes to"
                    " both; pass separate arrays"
                )
        reaching.append((end, index))


def check_writes_across(
    schema: Schema, inputs: Sequence[Any], numpy: Arrays, theirs: Arrays
) -> None:
    """A NumPy array may view another library's, and each library stages only its own."""
    written = [
        (schema.argument(position, item if port.is_list else None), array)
        for position, (port, value) in enumerate(zip(schema.inputs, inputs, strict=True))
        for item, array in enumerate(flatten([value])[0] if port.inplace else ())
    ]
    if views := [(name, numpy.footprint(x)) for name, x in written if type(x) is np.ndarray]:
        concrete = [(name, x) for name, x in written if theirs.owns(x) and theirs.family.admits(x)]
        check_writes(views + [(name, theirs.footprint(x)) for name, x in concrete])


def _stage(
    schema: Schema,
    arrays: Arrays,
    given: Any,
    position: int,
    item: int | None,
    writes: list[_Write],
) -> Any:
    if not arrays.owns(given):
        return given
    written = schema.inputs[position].inplace
    is_plain = arrays.family.is_plain
    try:
        array = unwrapped = arrays.unwrap(given, written)
        if not is_plain(array, written):
            array = arrays.dense_copy(array)
            if not is_plain(array, written):
                raise TypeError(f"has the unsupported dtype {array.dtype}")
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{schema.argument(position, item)} {error}") from error.__cause__
    if written:
        writes.append(_Write(schema.argument(position, item), given, unwrapped, array))
    return array


def staged(
    schema: Schema,
    arrays: Arrays,
    inputs: Sequence[Any],
    call: Callable[..., list[Any]],
    *rest: Any,
) -> list[Any]:
    """The outputs of `call(inputs, *rest)`, with the inputs that `arrays` owns in plain form."""
    writes: list[_Write] = []
    plain = list(inputs)
    for position, port in enumerate(schema.inputs):
        value = plain[position]
        if value is None:
            if not port.optional:
                raise TypeError(f"{schema.argument(position)} is required, got None")
        elif port.is_list:
            plain[position] = [
                _stage(schema, arrays, array, position, item, writes)
                for item, array in enumerate(value)
            ]
        else:
            plain[position] = _stage(schema, arrays, value, position, None, writes)
    if not writes:
        return call(plain, *rest)

    check_writes([(write.argument, arrays.footprint(write.unwrapped)) for write in writes])
    outputs = call(plain, *rest)
    for write in writes:
        if write.staged is not write.unwrapped:
            arrays.write_back(write.unwrapped, write.staged)
    given = {id(write.staged): write.given for write in writes}
    return map_tensors(lambda output: given.get(id(output), output), outputs)
