"""Matches the parameters of a kernel, shape function or dtype function to the declaration."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from customop.errors import DeclarationError
from customop.ops.attrs import ATTR_TYPES
from customop.ops.schema import Port, Schema
from customop.runtime import native


class Source(IntEnum):
    INPUT = 0
    ATTR = 1
    OUTPUT = 2


class Param(NamedTuple):
    source: Source
    position: int


class Role(NamedTuple):
    """A kind of function, and the type in which it takes one input and a list of them."""

    title: str
    single: int
    several: int


# C++ has one type for a shape and for a list of int64_t.
_SHAPE = ATTR_TYPES["std::vector<int64_t>"].code

KERNEL = Role("kernel", native.TENSOR, native.TENSOR | native.LIST)
SHAPES = Role("shape function", _SHAPE, native.SHAPE | native.LIST)
DTYPES = Role("dtype function", native.DTYPE, native.DTYPE | native.LIST)

_SPELLINGS = {attr_type.code: spelling for spelling, attr_type in ATTR_TYPES.items()}


def _check_port(role: Role, port: Port, takes_list: bool) -> None:
    if port.is_list != takes_list:
        declared, taken = ("a Vec", "one") if port.is_list else ("one tensor", "a vector")
        raise ValueError(
            f"'{port.key}' is declared as {declared}, but the {role.title} takes {taken}"
        )


def _bind_outputs(schema: Schema, codes: Sequence[int]) -> list[int]:
    every = list(range(len(schema.outputs)))
    fresh = [index for index in every if not schema.outputs[index].inplace]
    bound = every if len(codes) == len(every) else fresh
    if len(codes) != len(bound):
        raise ValueError(f"{len(every)} outputs are declared, but the kernel takes {len(codes)}")
    for index, code in zip(bound, codes, strict=True):
        port = schema.outputs[index]
        _check_port(KERNEL, port, bool(code & native.LIST))
        if port.is_list and port.follows is None:
            raise ValueError(f"nothing gives the length of output '{port.key}'; return it instead")
    return bound


def _bind(schema: Schema, role: Role, codes: Sequence[int]) -> list[Param]:
    output_codes = [code for code in codes if code & ~native.LIST == native.OUTPUT]
    outputs = iter(_bind_outputs(schema, output_codes) if output_codes and role is KERNEL else ())
    params: list[Param] = []
    inputs = attrs = 0
    for number, code in enumerate(codes, start=1):
        required = code & ~native.OPTIONAL
        if role is KERNEL and code in output_codes:
            params.append(Param(Source.OUTPUT, next(outputs)))
        elif required in (role.single, role.several) and inputs < len(schema.inputs):
            _check_port(role, schema.inputs[inputs], required == role.several)
            params.append(Param(Source.INPUT, inputs))
            inputs += 1
        elif required in (role.single, role.several) and code not in _SPELLINGS:
            raise ValueError(f"the {role.title} takes more than the {inputs} inputs declared")
        elif attrs < len(schema.attrs):
            attr = schema.attrs[attrs]
            if code != attr.type.code:
                taken = _SPELLINGS.get(code, "not of an attr type")
                raise ValueError(
                    f"attr '{attr.name}' is declared as {attr.type.spelling}, but parameter"
                    f" {number} of the {role.title} is {taken}"
                )
            params.append(Param(Source.ATTR, attrs))
            attrs += 1
        else:
            taken = _SPELLINGS.get(code, "of an unsupported type")
            raise ValueError(
                f"no attr is declared for the {role.title}'s parameter {number}, {taken}"
            )

    if role is KERNEL and inputs < len(schema.inputs):
        raise ValueError(f"the kernel has no parameter for input '{schema.inputs[inputs].key}'")
    if role is KERNEL and attrs < len(schema.attrs):
        raise ValueError(f"the kernel has no parameter for attr '{schema.attrs[attrs].name}'")
    return params


def bind(schema: Schema, role: Role, function: native.Function) -> list[Param]:
    """Where each parameter's argument comes from. Only a kernel has to take them all."""
    codes = function.params
    if codes is None:
        inputs = [role.several if port.is_list else role.single for port in schema.inputs]
        codes = [*inputs, *schema.attr_codes]
    try:
        return _bind(schema, role, codes)
    except ValueError as error:
        raise DeclarationError(f"{schema.name}(): {error}") from None
