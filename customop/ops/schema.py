"""An op's declaration, parsed and checked."""

import keyword
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from inspect import Parameter, Signature
from typing import Any, NamedTuple

from customop.errors import DeclarationError
from customop.ops.attrs import ATTR_TYPES, AttrType, parse_default
from customop.runtime import native

REQUIRED = Parameter.empty


class Declaration(NamedTuple):
    """A PD_BUILD_OP (order 0), PD_BUILD_GRAD_OP (1) or PD_BUILD_DOUBLE_GRAD_OP (2), as written."""

    name: str
    order: int
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attrs: tuple[str, ...]
    inplace: tuple[str, ...]
    kernel: native.Function | None
    infer_shape: native.Function | None
    infer_dtype: native.Function | None
    cuda: bool

    @property
    def title(self) -> str:
        return self.name + "_grad" * self.order


class Key(NamedTuple):
    """What identifies a tensor across an op and its gradients: Grad(Vec("X")) is ("X", 1)."""

    base: str
    order: int

    @property
    def primal(self) -> "Key":
        return Key(self.base, self.order - 1)

    def __str__(self) -> str:
        return "Grad(" * self.order + self.base + ")" * self.order


class Port(NamedTuple):
    """An input or output. `follows` is the input whose length and absence an output shares."""

    key: Key
    name: str
    is_list: bool
    optional: bool
    inplace: bool = False
    follows: int | None = None


class Attr(NamedTuple):
    name: str
    type: AttrType
    default: Any


@dataclass(frozen=True)
class Schema:
    name: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    attrs: tuple[Attr, ...]

    @cached_property
    def names(self) -> tuple[str, ...]:
        return (*(port.name for port in self.inputs), *(attr.name for attr in self.attrs))

    @cached_property
    def attr_codes(self) -> tuple[int, ...]:
        return tuple(attr.type.code for attr in self.attrs)

    @cached_property
    def defaults(self) -> dict[str, Any]:
        last_required = max((i for i, p in enumerate(self.inputs) if not p.optional), default=-1)
        return {port.name: None for port in self.inputs[last_required + 1 :]} | {
            attr.name: attr.default for attr in self.attrs if attr.default is not REQUIRED
        }

    @cached_property
    def signature(self) -> Signature:
        annotations = {attr.name: attr.type.annotation for attr in self.attrs}
        parameters = [
            Parameter(
                name,
                Parameter.POSITIONAL_OR_KEYWORD,
                default=self.defaults.get(name, REQUIRED),
                annotation=annotations.get(name, Parameter.empty),
            )
            for name in self.names
        ]
        # A required attr may follow an optional input, which `def` would not allow.
        return Signature(parameters, __validate_parameters__=False)

    @cached_property
    def writes(self) -> bool:
        return any(port.inplace for port in self.inputs)

    @cached_property
    def written(self) -> tuple[int, ...]:
        """The positions of the inputs that are written in place."""
        return tuple(index for index, port in enumerate(self.inputs) if port.inplace)

    @cached_property
    def unreturned_writes(self) -> tuple[Port, ...]:
        """The inputs that `mutating` declared: they are written, but no output carries them."""
        returned = {port.follows for port in self.outputs if port.inplace}
        return tuple(p for i, p in enumerate(self.inputs) if p.inplace and i not in returned)

    def argument(self, position: int, item: int | None = None) -> str:
        """How an error names an argument, or one item of a list."""
        index = "" if item is None else f"[{item}]"
        return f"{self.name}(): argument {position + 1} '{self.names[position]}'{index}"

    def mutating(self, names: Iterable[str]) -> "Schema":
        written = {name: parameter_name(name) for name in names}
        known = [port.name for port in self.inputs]
        for given, name in written.items():
            if name not in known:
                raise ValueError(f"{self.name}.mutating(): no input is named {given!r}: {known}")
        inputs = (p._replace(inplace=p.inplace or p.name in written.values()) for p in self.inputs)
        return replace(self, inputs=tuple(inputs))


def parameter_name(text: str) -> str:
    name = re.sub(r"\W", "_", text.strip().lower())
    return name + "_" if keyword.iskeyword(name) else name if name.isidentifier() else "_" + name


def _port(text: str) -> Port:
    base, *suffixes = (part.strip() for part in text.split("@"))
    if not base or set(suffixes) - {"GRAD", "NEW", "OPTIONAL", "VECTOR"}:
        raise ValueError(f"{text!r} is not a tensor name")
    key = Key(base, suffixes.count("GRAD"))
    name = parameter_name(base + "_grad" * key.order)
    return Port(key, name, "VECTOR" in suffixes, "OPTIONAL" in suffixes)


def _attr(text: str) -> Attr:
    head, has_default, default = text.partition("=")
    name, _, spelling = (part.strip() for part in head.partition(":"))
    if not name or not spelling:
        raise ValueError(f'attr {text!r} must read "name: type"')
    attr_type = ATTR_TYPES.get("".join(spelling.split()))
    if attr_type is None:
        known = ", ".join(ATTR_TYPES)
        raise ValueError(f"attr '{name}' has the unknown type '{spelling}'; use one of {known}")
    try:
        value = parse_default(attr_type, default.strip()) if has_default else REQUIRED
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"the default of attr '{name}' {error}") from None
    return Attr(parameter_name(name), attr_type, value)


def position(ports: Iterable[Port], key: Key) -> int | None:
    return next((index for index, port in enumerate(ports) if port.key == key), None)


def _require_distinct(what: str, names: Iterable[object]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise ValueError(f"two {what} are named '{name}'")
        seen.add(name)


def _link_inplace(inputs: list[Port], outputs: list[Port], pairs: tuple[str, ...]) -> None:
    for written, returned in zip(pairs[::2], pairs[1::2], strict=True):
        source = position(inputs, _port(written).key)
        target = position(outputs, _port(returned).key)
        if source is None or target is None:
            missing = f"input {written!r}" if source is None else f"output {returned!r}"
            raise ValueError(f"SetInplaceMap names the {missing}, which is not declared")
        if inputs[source].inplace or outputs[target].inplace:
            raise ValueError(f"SetInplaceMap uses {written!r} or {returned!r} twice")
        if inputs[source].is_list != outputs[target].is_list:
            raise ValueError(
                f"SetInplaceMap pairs {written!r} with {returned!r}; only one is a Vec"
            )
        inputs[source] = inputs[source]._replace(inplace=True)
        outputs[target] = outputs[target]._replace(inplace=True, follows=source)


def _link_gradient(output: Port, inputs: list[Port]) -> Port:
    source = position(inputs, output.key.primal)
    if output.inplace or source is None or inputs[source].is_list != output.is_list:
        return output
    return output._replace(follows=source)


def _parse(declaration: Declaration) -> Schema:
    inputs = [_port(text) for text in declaration.inputs]
    outputs = [_port(text) for text in declaration.outputs]
    attrs = tuple(_attr(text) for text in declaration.attrs)
    _require_distinct("outputs", (port.key for port in outputs))
    _link_inplace(inputs, outputs, declaration.inplace)
    outputs = [_link_gradient(port, inputs) for port in outputs]

    # The kernel returns one flat list, which must split in only one way.
    open_lists = [port for port in outputs if port.is_list and port.follows is None]
    if len(open_lists) > 1 or (open_lists and declaration.inplace):
        fix = "make it the op's only such list, with no in-place output beside it"
        if open_lists[0].key.order:
            fix = f"add Vec({open_lists[0].key.primal}) to the inputs"
        raise ValueError(f"nothing gives the length of output '{open_lists[0].key}'; {fix}")

    schema = Schema(declaration.title, tuple(inputs), tuple(outputs), attrs)
    _require_distinct("parameters", schema.names)
    return schema


def parse(declaration: Declaration) -> Schema:
    try:
        return _parse(declaration)
    except ValueError as error:
        raise DeclarationError(f"{declaration.title}(): {error}") from None
