"""Paths into an op's arguments, such as `x.shape[1]`. They are parsed, and never evaluated.

Of an array, a path can read only what the kernel sees of it, and so means the same in every array
library: strides, say, are those of an array that the kernel may never get.
"""

import re
from operator import index
from typing import Any, NamedTuple

from customop.ops.attrs import ATTR_TYPES, AttrType
from customop.ops.schema import Schema
from customop.ops.shapes import TEXT_KINDS, dtype_name

_PATH = re.compile(
    r"""(?P<root>\w+) (?:\[(?P<item>-?[0-9]{1,9})\])?
        (?:\.(?P<field>shape|ndim|dtype) (?:\[(?P<axis>-?[0-9]{1,9})\])?)?""",
    re.VERBOSE,
)
_SIZE, _SHAPE = ATTR_TYPES["int64_t"], ATTR_TYPES["std::vector<int64_t>"]


class Path(NamedTuple):
    """`steps` are attributes' names and items' indices. `type` is None for a dtype."""

    text: str
    position: int
    steps: tuple[str | int, ...]
    type: AttrType | None

    def read(self, argument: Any) -> Any:
        """The value as the caller's library gives it. It may be symbolic."""
        value = argument
        for step in self.steps:
            value = getattr(value, step) if isinstance(step, str) else value[step]
        return value

    def settle(self, value: Any) -> Any:
        """What `read` gave, in plain form. This pins a symbolic integer to its present value."""
        if self.type is None:
            return "pstring" if getattr(value, "kind", None) in TEXT_KINDS else dtype_name(value)
        items = value if self.type.is_list else [value]
        items = tuple(map(index, items) if self.type.element is int else items)
        if "shape" in self.steps and any(size < 0 for size in items):
            raise TypeError("the size is not known while tracing")
        return items if self.type.is_list else items[0]

    def is_concrete(self, value: Any) -> bool:
        if self.type is None:
            return True
        items = value if self.type.is_list else [value]
        return all(type(item) is self.type.element for item in items)


def parse(schema: Schema, text: str) -> Path:
    """Raises ValueError, with a predicate as its text."""
    match = _PATH.fullmatch(text.strip())
    if match is None:
        raise ValueError(
            "must be an attr, an item of one, or an input's shape, size, ndim or dtype, such as"
            ' "taps[0]" or "x.shape[1]"'
        )
    root, item, field, axis = match.groups()
    if root not in schema.names:
        raise ValueError(f"starts at no parameter of {schema.name}: {list(schema.names)}")
    position = schema.names.index(root)
    steps = tuple(step if step == field else int(step) for step in (item, field, axis) if step)

    if position >= len(schema.inputs):
        attr_type = schema.attrs[position - len(schema.inputs)].type
        if field or (item and not attr_type.is_list):
            raise ValueError(f"reads a part that '{root}', a {attr_type.spelling}, does not have")
        if item:
            attr_type = ATTR_TYPES[attr_type.spelling.removeprefix("std::vector<")[:-1]]
        return Path(match[0], position, steps, attr_type)

    is_list = schema.inputs[position].is_list
    if bool(item) != is_list or not field or (axis and field != "shape"):
        array = f"{root}[0]" if is_list else root
        raise ValueError(f"must be like {array}.shape[0], {array}.shape, .ndim or .dtype")
    types = {"shape": _SIZE if axis else _SHAPE, "ndim": _SIZE, "dtype": None}
    return Path(match[0], position, steps, types[field])
