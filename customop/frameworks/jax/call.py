"""All that a traced call fixes besides its arrays. It is the parameter of our primitives."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import jax
import numpy as np

from customop.ops.nesting import Nesting, flatten
from customop.ops.operator import Operator
from customop.ops.schema import Schema
from customop.ops.shapes import DTYPE_NAMES, Spec
from customop.runtime import native

# NumPy works a dtype's name out anew each time, which takes as long as a whole call.
_name_of = cache(str)


@dataclass(frozen=True)
class Call:
    operator: Operator = field(compare=False)
    # Python takes 0.0 for -0.0 and no NaN for itself, so JAX's caches compare the packed form.
    attrs: tuple[Any, ...] = field(compare=False)
    key: str
    packed_attrs: bytes
    inputs: Nesting
    outputs: Nesting
    #: Flat, without batch axes. None for an item of a list that has no result.
    specs: tuple[Spec | None, ...]
    #: For each vmap around the call, from the outermost, whether each input has its axis.
    batched: tuple[tuple[bool, ...], ...] = ()

    @classmethod
    def of(
        cls, operator: Operator, attrs: tuple[Any, ...], inputs: Nesting, specs: Sequence[Any]
    ) -> "Call":
        flat, outputs = flatten(specs)
        packed = pack_attrs(operator.schema, attrs)
        return cls(operator, attrs, operator.key, packed, inputs, outputs, tuple(flat))

    def spread(self, results: Iterable[Any]) -> list[Any]:
        """A primitive's results, with None in the places that have none."""
        items = iter(results)
        return [None if spec is None else next(items) for spec in self.specs]

    def __repr__(self) -> str:
        return f"{self.operator.schema.name}({', '.join(map(repr, self.attrs))})"


def spec_of(array: Any) -> Spec:
    aval = jax.typeof(array)
    return Spec(aval.shape, _name_of(aval.dtype))


def _word(number: int) -> bytes:
    return np.int64(number).tobytes()


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 8)


def pack_attrs(schema: Schema, attrs: Sequence[Any]) -> bytes:
    """In 8-byte words: the number of attrs, and then each as it lies in the kernel's memory.

    A list starts with its length, and a string with its size, which counts a final NUL.
    """
    parts = [_word(len(attrs))]
    for attr, value in zip(schema.attrs, attrs, strict=True):
        values = value if attr.type.is_list else (value,)
        if attr.type.is_list:
            parts.append(_word(len(values)))
        if attr.type.element is str:
            texts = (text.encode() + b"\0" for text in values)
            parts += (_word(len(text)) + _padded(text) for text in texts)
        else:
            dtype = DTYPE_NAMES[attr.type.code & ~native.LIST]
            parts.append(_padded(np.array(values, dtype).tobytes()))
    return b"".join(parts)
