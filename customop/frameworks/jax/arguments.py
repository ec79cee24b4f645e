"""Refuses the calls whose meaning JAX would lose."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from customop.ops.schema import Schema
from customop.runtime import native

X64_FIX = "which JAX would narrow because x64 is off; set jax_enable_x64, or use a narrower dtype"


def would_narrow(dtype: Any) -> bool:
    return not jax.config.jax_enable_x64 and bool(jax.dtypes.canonicalize_dtype(dtype) != dtype)


def _items(schema: Schema, inputs: Sequence[Any]) -> Iterator[tuple[int, int | None, Any]]:
    for position, (port, value) in enumerate(zip(schema.inputs, inputs, strict=True)):
        if value is not None:
            for item, array in enumerate(value) if port.is_list else [(None, value)]:
                yield position, item, array


def check_effects(schema: Schema, inputs: Sequence[Any], traced: bool) -> None:
    """On JAX, all that an op does must come back in its outputs."""
    if schema.unreturned_writes:
        raise TypeError(
            f"{schema.name}(): it writes to '{schema.unreturned_writes[0].name}' and no output"
            " carries the result, so the write would be lost, as JAX arrays are immutable; declare"
            " such an output with SetInplaceMap"
        )
    # The shape service explains this to traced calls.
    if not schema.outputs and not traced:
        raise TypeError(
            f"{schema.name}(): it has no outputs, and JAX arrays are immutable; declare its write"
            " with SetInplaceMap or, if it only reads, pass np.asarray() of each array"
        )
    if not schema.written:
        return
    for position, item, array in _items(schema, inputs):
        if position in schema.written and type(array) is np.ndarray:
            raise TypeError(
                f"{schema.argument(position, item)} is written in place, but a call on JAX arrays"
                " writes to a copy, so the write would be lost; pass a JAX array and use the output"
            )


def check_arrays(schema: Schema, inputs: Sequence[Any]) -> None:
    """For a call whose arrays JAX itself will handle."""
    for position, item, array in _items(schema, inputs):
        if type(array) is np.ndarray:
            problem = f"is {array.dtype}, {X64_FIX}" if would_narrow(array.dtype) else None
        elif not isinstance(aval := jax.typeof(array), jax.core.ShapedArray):
            problem = f"must be an array, got {aval}"
        elif str(aval.dtype) not in native.DTYPES:
            problem = f"has the unsupported dtype {aval.dtype}"
        else:
            problem = None
        if problem:
            raise TypeError(f"{schema.argument(position, item)} {problem}")


def check_result(schema: Schema, output: int, dtype: Any) -> None:
    if would_narrow(dtype):
        raise TypeError(
            f"{schema.name}(): output '{schema.outputs[output].key}' is {dtype}, {X64_FIX}"
        )
