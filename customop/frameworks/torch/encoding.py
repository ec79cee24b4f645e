"""All of a call but its tensors, as the two arguments of a torch.library op that hold it.

The text is JSON: the attrs, how the inputs nest, and the outputs' Specs. As text, no compiler can
round a double or take -0.0 for 0.0. Symbolic integers are taken out of it, into a list of sizes.
Exported programs store both, so only add to the format.
"""

import json
from collections.abc import Sequence
from functools import lru_cache
from operator import index
from typing import Any

import torch

from customop.frameworks.torch.calls import Call
from customop.ops.attrs import convert
from customop.ops.nesting import Nesting
from customop.ops.operator import Operator
from customop.ops.shapes import Spec

_Fields = tuple[Nesting, tuple[Any, ...], list[Any] | None]


def encode(call: Call) -> tuple[str, list[Any]]:
    sizes: list[Any] = []

    def spell(value: Any) -> Any:
        if isinstance(value, Spec):
            return {"dtype": value.dtype, "shape": value.shape}
        if not isinstance(value, torch.SymInt):
            return index(value)
        sizes.append(value)
        return {"size": len(sizes) - 1}

    fields = {"attrs": call.attrs, "inputs": call.nesting, "outputs": call.expected}
    return json.dumps(fields, default=spell), sizes


def _parse(text: str, sizes: Sequence[Any]) -> _Fields:
    def read(fields: dict[str, Any]) -> Any:
        if "size" in fields:
            return sizes[fields["size"]]
        return Spec(tuple(fields["shape"]), fields["dtype"]) if "dtype" in fields else fields

    fields = json.loads(text, object_hook=read)
    return tuple(fields["inputs"]), tuple(fields["attrs"]), fields["outputs"]


@lru_cache(maxsize=4096)
def _parse_concrete(operator: Operator, text: str, sizes: tuple[int, ...]) -> _Fields:
    nesting, attrs, expected = _parse(text, sizes)
    schema, converted = operator.schema, []
    # An attr that was a symbol has not been checked yet.
    for position, (attr, value) in enumerate(zip(schema.attrs, attrs, strict=True), len(nesting)):
        try:
            converted.append(convert(attr.type, value))
        except OverflowError as error:
            raise OverflowError(f"{schema.argument(position)} {error}") from None
    return nesting, tuple(converted), expected


def decode(operator: Operator, text: str, sizes: Sequence[Any]) -> Call:
    if torch.SymInt in map(type, sizes):
        return Call(operator, *_parse(text, sizes))
    return Call(operator, *_parse_concrete(operator, text, tuple(sizes)))
