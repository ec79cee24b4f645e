"""An operator that stands for its variants. Each is an ordinary operator of another library."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

from customop.errors import DeclarationError
from customop.frameworks.adapter import Adapter
from customop.ops import library
from customop.ops.operator import Binary, Operator
from customop.ops.paths import Path, parse
from customop.ops.schema import Schema, parameter_name
from customop.ops.staging import Arrays
from customop.ops.variants import Specialization, Variant, Variants, pack_origin, variants_of
from customop.runtime import native

_MACRO = re.compile(r"(?!CUSTOMOP_|PD_|defined$)[A-Za-z][A-Za-z0-9_]*")
# Packing is slow beside the rest of `specialize`.
_packed: dict[Binary, tuple[library.Origin, bytes]] = {}


@dataclass(frozen=True, eq=False, kw_only=True)
class SpecializedOperator(Operator):
    """Its own binary is the generic one, which gives it its schema and stands in for variants."""

    specialization: Specialization

    specialized = True

    @cached_property
    def key(self) -> str:
        choices = hashlib.sha256(repr(self.specialization[:2]).encode()).hexdigest()
        return f"{self.generic.key}_s{choices[:8]}"

    @cached_property
    def generic(self) -> Operator:
        return Operator(self.binary, self.declaration, self.schema, self.rule)

    @cached_property
    def paths(self) -> tuple[Path, ...]:
        attrs, macros, _ = self.specialization
        return tuple(parse(self.schema, text) for text in (*attrs, *dict(macros).values()))

    @cached_property
    def variants(self) -> Variants:
        return variants_of(self.binary, self.declaration.name, self.specialization)

    @cached_property
    def selector(self) -> native.Selector:
        """Knows the values that this operator has met, as each array library spells them."""
        codes = (*[0] * len(self.schema.inputs), *self.schema.attr_codes)
        return native.Selector([(p.position, codes[p.position], p.steps) for p in self.paths])

    @cached_property
    def _operators(self) -> dict[Variant, Operator]:
        return {}

    @cached_property
    def _by_kernel(self) -> dict[native.Kernel | None, Operator]:
        """The selector holds only kernels, as an operator's rule may refer back to this op."""
        return {}

    @cached_property
    def grad(self) -> Operator | None:
        """For a call that has no variant to take its grad op from, such as one made directly."""
        grad = self.generic.grad
        if grad is None:
            return None
        attrs, macros, origin = self.specialization
        for name, text in macros:
            try:
                parse(grad.schema, text)
            except ValueError as error:
                raise DeclarationError(
                    f"{grad.schema.name}(): {name}={text!r} {error}; to call it directly,"
                    " specialise the generic op's grad"
                ) from None
        attrs = tuple(attr.name for attr in grad.schema.attrs if attr.name in attrs)
        return with_specialization(grad, attrs, macros, origin) if attrs or macros else grad

    def through(self, adapter: Adapter) -> Adapter:
        return cast(Adapter, _Selecting(adapter))

    def run(self, arrays: Arrays, inputs: Sequence[Any], attrs: Sequence[Any]) -> list[Any]:
        return self.select((*inputs, *attrs)).run(arrays, inputs, attrs)

    def select(self, arguments: tuple[Any, ...]) -> Operator:
        """The operator for these inputs and converted attrs, built if need be."""
        return self._by_kernel.get(self.selector.find(arguments)) or self._meet(arguments)

    def _meet(self, arguments: tuple[Any, ...]) -> Operator:
        given = self._each(Path.read, (arguments[path.position] for path in self.paths))
        concrete = all(map(Path.is_concrete, self.paths, given))
        if not concrete and not self.specialization.macros:
            # One compiled graph then serves every value, and `run` selects when it has one.
            return self
        variant = self.variants.find_or_build(self.paths, self._each(Path.settle, given))
        operator = self._operator_of(variant) if variant else self.generic
        if variant is None and self.variants.full:
            for known in self.variants.built:
                kernel = self._kernel_of(self._operator_of(known))
                self.selector.add(tuple(known.values.values()), kernel)
            self.selector.close(self._kernel_of(operator))
        elif concrete:
            self.selector.add(given, self._kernel_of(operator))
        return operator

    def _kernel_of(self, operator: Operator) -> native.Kernel:
        self._by_kernel[kernel := operator.kernel] = operator
        return kernel

    def _each(self, step: Callable[[Path, Any], Any], values: Iterable[Any]) -> tuple[Any, ...]:
        results = []
        for path, value in zip(self.paths, values, strict=True):
            try:
                results.append(step(path, value))
            except (AttributeError, IndexError, TypeError) as error:
                raise ValueError(
                    f"{self.schema.argument(path.position)} has no {path.text} to specialise on:"
                    f" {'it is None' if value is None else error}"
                ) from None
        return tuple(results)

    def _operator_of(self, variant: Variant) -> Operator:
        if variant not in self._operators:
            declared = variant.binary.operator(*self.declaration[:2])
            # Its name, order, inputs, outputs, attrs and in-place pairs.
            if declared is None or declared.declaration[:6] != self.declaration[:6]:
                raise DeclarationError(
                    f"{self.schema.name}(): with {variant.values}, its source declares it"
                    " differently; a macro may change only an op's functions"
                )
            self._operators[variant] = replace(declared, schema=self.schema, rule=self.rule)
        return self._operators[variant]


class _Selecting:
    """An adapter that is handed the variant, and so need know nothing of specialisation."""

    def __init__(self, adapter: Adapter) -> None:
        self._adapter = adapter

    def call(
        self, inputs: list[Any], operator: SpecializedOperator, attrs: tuple[Any, ...]
    ) -> list[Any]:
        return self._adapter.call(inputs, operator.select((*inputs, *attrs)), attrs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._adapter, name)


def with_specialization(
    operator: Operator,
    attrs: Iterable[str],
    macros: Iterable[tuple[str, str]],
    origin: bytes | None,
) -> SpecializedOperator:
    return SpecializedOperator(
        operator.binary,
        operator.declaration,
        operator.schema,
        operator.rule,
        specialization=Specialization(tuple(sorted({*attrs})), tuple(sorted(macros)), origin),
    )


def _attr(schema: Schema, given: object) -> str:
    if not isinstance(given, str):
        raise TypeError(f"{schema.name}.specialize(): expected an attr's name, got {given!r}")
    known = [attr.name for attr in schema.attrs]
    if parameter_name(given) not in known:
        raise ValueError(
            f"{schema.name}.specialize(): no attr is named {given!r}: {known}; for a size, name a"
            ' macro, as in WIDTH="x.shape[1]"'
        )
    return parameter_name(given)


def _macro(schema: Schema, name: str, text: object) -> str:
    where = f"{schema.name}.specialize()"
    if not _MACRO.fullmatch(name):
        raise ValueError(
            f"{where}: a macro's name must be an ASCII identifier that does not start with _,"
            f" PD_ or CUSTOMOP_, got {name!r}"
        )
    if not isinstance(text, str):
        raise TypeError(
            f'{where}: {name} must be a path into the arguments, such as "x.shape[1]", got'
            f" {text!r}; values come from each call"
        )
    try:
        return parse(schema, text).text
    except ValueError as error:
        raise ValueError(f"{where}: {name}={text!r:.100} {error}") from None


def _origin_of(binary: Binary) -> bytes | None:
    origin = library.origins.get(binary)
    if origin is None:
        return None
    if binary not in _packed or _packed[binary][0] is not origin:
        _packed[binary] = origin, pack_origin(origin)
    return _packed[binary][1]


def specialize(
    operator: Operator, attrs: Sequence[str], macros: Mapping[str, str]
) -> SpecializedOperator:
    """If `operator` is specialised already, these add to its attrs and macros."""
    schema = operator.schema
    if not attrs and not macros:
        raise TypeError(f"{schema.name}.specialize(): name at least one attr or macro")
    if isinstance(operator, SpecializedOperator):
        earlier = operator.specialization
    else:
        earlier = Specialization((), (), _origin_of(operator.binary))
    names = (*earlier.attrs, *(_attr(schema, given) for given in attrs))
    paths = dict(earlier.macros) | {name: _macro(schema, name, macros[name]) for name in macros}
    return with_specialization(operator, names, paths.items(), earlier.origin)
