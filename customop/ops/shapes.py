"""The shapes and dtypes of an op's outputs, for callers that trace it without data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import index
from typing import TYPE_CHECKING, Any

import numpy as np

from customop.errors import KernelError
from customop.ops.binding import DTYPES, SHAPES, Role, Source, bind
from customop.ops.nesting import map_tensors
from customop.ops.schema import Port, Schema
from customop.runtime import native

if TYPE_CHECKING:
    from customop.ops.operator import Operator

#: By the runtime's codes.
DTYPE_NAMES = {code: name for name, code in native.DTYPES.items()}
#: The kinds of NumPy dtype that may hold text.
TEXT_KINDS = frozenset("USTO")


@dataclass(frozen=True)
class Spec:
    """A tensor's shape and the name of its dtype. Under tracing, sizes may be symbolic."""

    shape: tuple[Any, ...]
    dtype: str

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def differentiable(self) -> bool:
        return "float" in self.dtype or "complex" in self.dtype

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


def dtype_name(dtype: Any) -> str:
    """The name of any array library's dtype, of a scalar type, or the name itself."""
    name = np.dtype(dtype).name if isinstance(dtype, type) else str(dtype).rpartition(".")[2]
    if not native.DTYPES.get(name.lower()):
        raise TypeError(f"{dtype!r} is not a supported dtype")
    return name.lower()


def _no_rule(schema: Schema, problem: str) -> TypeError:
    return TypeError(
        f"{schema.name}(): cannot trace this op: {problem}. Give it a correct SetInferShapeFn and"
        f" SetInferDtypeFn, or use {schema.name}.with_shapes(rule); an op whose output sizes depend"
        " on its data can only run eagerly"
    )


def _split(schema: Schema, results: list[Any], inputs: Sequence[Any], role: Role) -> list[Any]:
    """Gives each output its share of a function's results, read as a kernel's would be."""

    def places(port: Port, with_inplace: bool, with_absent: bool) -> int | None:
        if port.inplace and not with_inplace:
            return 0
        if port.follows is None:
            return None if port.is_list else 1
        model = inputs[port.follows]
        return int(with_absent) if model is None else len(model) if port.is_list else 1

    for reading in ((False, True), (True, True), (False, False), (True, False)):
        counts = [places(port, *reading) for port in schema.outputs]
        remaining = len(results) - sum(count or 0 for count in counts)
        if remaining == 0 or (remaining > 0 and None in counts):
            items = iter(results)
            return [[next(items) for _ in range(remaining if n is None else n)] for n in counts]
    raise _no_rule(
        schema, f"its {role.title} gave {len(results)} results for {len(schema.outputs)} outputs"
    )


def run_function(
    schema: Schema,
    role: Role,
    function: native.Function,
    specs: Sequence[Any],
    attrs: Sequence[Any],
) -> list[Any]:
    """A list for each output, of shapes or of dtypes' codes."""
    inputs = map_tensors(
        lambda spec: _pinned(schema, spec) if role is SHAPES else native.DTYPES[spec.dtype], specs
    )
    arguments = [
        (schema.attr_codes[position], attrs[position])
        if source is Source.ATTR
        else (
            (role.several if schema.inputs[position].is_list else role.single) | native.OPTIONAL,
            inputs[position],
        )
        for source, position in bind(schema, role, function)
    ]
    shapes, dtypes = function.infer(schema.name, arguments)
    return _split(schema, list(shapes if role is SHAPES else dtypes), inputs, role)


def _structural(schema: Schema, inputs: Sequence[Any], role: Role) -> list[list[Any]]:
    """With one input and one output, the output is like the input."""
    fresh = [port for port in schema.outputs if port.follows is None]
    if len(schema.inputs) == len(schema.outputs) == 1 and not fresh[0].is_list:
        (model,) = inputs
        if isinstance(model, Spec):
            return [[model.shape if role is SHAPES else native.DTYPES[model.dtype]]]
    raise _no_rule(schema, f"it has no {role.title}")


def _pinned(schema: Schema, spec: Spec) -> list[int]:
    """Pins each symbolic size to its value. A stand-in such as -1 would be computed with."""
    try:
        return [index(n) for n in spec.shape]
    except TypeError:
        raise TypeError(
            f"{schema.name}(): cannot trace this op on {spec}, as its shape function cannot take"
            f" symbolic sizes; use {schema.name}.with_shapes(rule)"
        ) from None


def _declared(
    operator: "Operator",
    inputs: Sequence[Any],
    attrs: Sequence[Any],
    fix_attr: Callable[[Any], Any],
) -> list[Any]:
    schema, declaration = operator.schema, operator.declaration
    if all(port.follows is not None for port in schema.outputs):
        return [None] * len(schema.outputs)

    def results(role: Role, function: native.Function | None) -> list[list[Any]]:
        if function is None:
            return _structural(schema, inputs, role)
        return run_function(schema, role, function, inputs, [*map(fix_attr, attrs)])

    shapes = results(SHAPES, declaration.infer_shape)
    dtypes = results(DTYPES, declaration.infer_dtype)
    outputs: list[Any] = []
    for port, port_shapes, codes in zip(schema.outputs, shapes, dtypes, strict=True):
        if port.follows is not None:
            outputs.append(None)
            continue
        if len(port_shapes) != len(codes):
            raise _no_rule(schema, f"its functions disagree on the length of '{port.key}'")
        specs = [
            Spec(tuple(shape), DTYPE_NAMES.get(code, "undefined"))
            for shape, code in zip(port_shapes, codes, strict=True)
        ]
        if port.optional and not port.is_list and specs[0].dtype == "undefined":
            outputs.append(None)
        else:
            outputs.append(specs if port.is_list else specs[0])
    return outputs


def _as_spec(value: Any) -> Spec:
    shape, dtype = (value.shape, value.dtype) if hasattr(value, "dtype") else value
    return Spec(tuple(shape), dtype_name(dtype))


def _ruled(schema: Schema, result: Any) -> list[Any]:
    """Reads what a `with_shapes` rule returned: one bare result, or one for each output."""
    try:
        values = [result] if len(schema.outputs) == 1 else list(result or ())
        return [
            None
            if port.inplace or (value is None and (port.optional or port.follows is not None))
            else [*map(_as_spec, value)]
            if port.is_list
            else _as_spec(value)
            for port, value in zip(schema.outputs, values, strict=True)
        ]
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"{schema.name}(): the with_shapes rule must give a Spec or a (shape, dtype) pair for"
            f" each of {len(schema.outputs)} outputs, got {result!r} ({error})"
        ) from None


def infer(
    operator: "Operator",
    inputs: Sequence[Any],
    attrs: Sequence[Any],
    fix_attr: Callable[[Any], Any] = lambda value: value,
) -> list[Any]:
    """A Spec, a list of them, or None for each output, given the same for each input.

    `fix_attr` makes a symbolic attr concrete. Like sizes, attrs are made concrete only for a C++
    function.
    """
    schema = operator.schema
    if not schema.outputs and not schema.unreturned_writes:
        raise TypeError(
            f"{schema.name}(): cannot trace an op with no outputs and no declared write, as it"
            f" would be optimised away; declare the write with SetInplaceMap or"
            f' {schema.name}.mutating("x")'
        )
    if operator.rule is None:
        given = _declared(operator, inputs, attrs, fix_attr)
    else:
        given = _ruled(schema, operator.rule(*inputs, *attrs))

    outputs = []
    for port, value in zip(schema.outputs, given, strict=True):
        for spec in value if isinstance(value, list) else [value] if value else []:
            if spec.dtype == "undefined" or any(type(n) is int and n < 0 for n in spec.shape):
                raise _no_rule(schema, f"its rule gives {spec} for output '{port.key}'")
        outputs.append(value if port.follows is None else inputs[port.follows])
    return outputs


def contradiction(schema: Schema, output: int, expected: object, actual: object) -> KernelError:
    """The error for a traced call whose kernel returned something else than was inferred."""
    port = schema.outputs[output]
    if port.key.order:
        fix = f"a gradient must have the shape and dtype of '{port.key.primal}'"
    else:
        fix = f"correct the op's shape and dtype functions, or use {schema.name}.with_shapes(rule)"
    return KernelError(
        f"{schema.name}(): the kernel returned {actual} for '{port.key}', where {expected} was"
        f" expected; {fix}"
    )


def check(schema: Schema, expected: Sequence[Any], actual: Sequence[Any]) -> None:
    """Compares the Specs that were inferred with those of the kernel's results."""

    def spell(value: Any) -> str:
        return f"[{', '.join(map(str, value))}]" if isinstance(value, list) else str(value)

    for output, (wanted, got) in enumerate(zip(expected, actual, strict=True)):
        if wanted != got:
            raise contradiction(schema, output, spell(wanted), spell(got))
