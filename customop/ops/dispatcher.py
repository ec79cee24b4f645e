"""Takes the calls that the gate declines: checks and converts the arguments, and routes them."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from customop.frameworks import NUMPY, NUMPY_OR_GPU, adapter_of
from customop.frameworks.adapter import Adapter
from customop.ops.attrs import AttrType, convert
from customop.ops.operator import Operator
from customop.ops.schema import Schema
from customop.ops.staging import check_writes_across, staged
from customop.runtime import native


def reject(schema: Schema, args: tuple[Any, ...], kwargs: dict[str, Any]) -> NoReturn:
    """Explains why the gate could not bind these arguments."""
    problem = "the arguments do not fit"
    try:
        schema.signature.bind(*args, **kwargs)
    except TypeError as error:
        problem = str(error)
    unknown = [name for name in kwargs if name not in schema.names]
    if unknown:
        problem = f"got an unexpected keyword argument '{unknown[0]}'"
    raise TypeError(f"{schema.name}(): {problem}; the signature is {schema.name}{schema.signature}")


def _without_arrays(attr_type: AttrType, value: Any) -> Any:
    if isinstance(value, list | tuple) and attr_type.is_list:
        element = attr_type._replace(is_list=False)
        return [_without_arrays(element, item) for item in value]
    adapter = adapter_of(value)
    if adapter is None or isinstance(value, np.generic):
        return value
    array = adapter.attr_values(value)
    if array.size == 1:
        return array.reshape(())[()]
    if attr_type.is_list and array.ndim == 1:
        return list(array)
    raise TypeError(f"must be {attr_type.spelling}, got an array of shape {array.shape}")


def convert_attrs(schema: Schema, adapter: Adapter, values: Sequence[Any]) -> tuple[Any, ...]:
    converted: list[Any] = []
    for index, (attr, value) in enumerate(zip(schema.attrs, values, strict=True)):
        try:
            fitted = native.canonical((attr.type.code,), (value,))
            if not fitted and (symbolic := adapter.symbolic_attr(attr.type, value)) is not None:
                fitted = (symbolic,)
            converted += fitted or [convert(attr.type, _without_arrays(attr.type, value))]
        except (TypeError, ValueError, OverflowError) as error:
            kind = next(k for k in (TypeError, OverflowError, ValueError) if isinstance(error, k))
            raise kind(f"{schema.argument(len(schema.inputs) + index)} {error}") from None
    return tuple(converted)


def _choose(
    schema: Schema, chosen: Adapter, array: Any, position: int, item: int | None
) -> Adapter:
    adapter = adapter_of(array)
    if adapter is None:
        raise TypeError(
            f"{schema.argument(position, item)} must be an array, got {type(array).__name__}"
        )
    if adapter is NUMPY or adapter is chosen:
        return chosen
    if chosen is not NUMPY:
        raise TypeError(
            f"{schema.argument(position, item)} is an array of {adapter.name}, but an earlier one"
            f" is of {chosen.name}; convert one with from_dlpack"
        )
    return adapter


def route(schema: Schema, inputs: list[Any]) -> Adapter:
    """The adapter of the caller's library. Makes each list input a list, or None if absent."""
    chosen: Adapter = NUMPY
    for position, port in enumerate(schema.inputs):
        value = inputs[position]
        if value is None and port.optional:
            continue
        if not port.is_list:
            chosen = _choose(schema, chosen, value, position, None)
            continue
        if (
            adapter_of(value)
            or isinstance(value, str | dict | set)
            or not hasattr(value, "__iter__")
        ):
            raise TypeError(
                f"{schema.argument(position)} must be a list of arrays, got {type(value).__name__}"
            )
        value = list(value)
        inputs[position] = value if value or not port.optional else None
        for item, array in enumerate(value):
            chosen = _choose(schema, chosen, array, position, item)
    return chosen


def present(outputs: list[Any]) -> Any:
    """One output is returned bare, several as a list."""
    return outputs[0] if len(outputs) == 1 else outputs or None


def dispatch(operator: Operator, arguments: tuple[Any, ...]) -> Any:
    shortcut = operator.shortcuts.get(type(arguments[0])) if arguments else None
    if shortcut and (result := shortcut(arguments)) is not NotImplemented:
        return result
    schema = operator.schema
    count = len(schema.inputs)
    inputs = list(arguments[:count])
    types = tuple(map(type, inputs))
    adapter = operator.direct_routes.get(types)
    direct = adapter is not None
    if adapter is None:
        adapter = operator.through(route(schema, inputs))
        if not any(port.is_list for port in schema.inputs) and not any(map(NUMPY.owns, inputs)):
            operator.direct_routes[types] = adapter
    attrs = native.canonical(schema.attr_codes, arguments[count:]) if schema.attrs else ()
    if attrs is None:
        attrs = convert_attrs(schema, adapter, arguments[count:])
    if direct:
        return present(adapter.call(inputs, operator, attrs))
    if schema.writes and adapter.arrays:
        check_writes_across(schema, inputs, NUMPY, adapter.arrays)
    guests = NUMPY_OR_GPU if adapter.takes_gpu_guests else NUMPY
    return present(staged(schema, guests, inputs, adapter.call, operator, attrs))
