"""The callable that users hold."""

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn

from customop.errors import DeclarationError
from customop.ops.dispatcher import dispatch, reject
from customop.ops.operator import Operator
from customop.ops.schema import Port, Schema
from customop.runtime import native

if TYPE_CHECKING:
    from customop.ops.specializing import SpecializedOperator
    from customop.ops.variants import Variant


def _in_dynamo() -> bool:
    """True only in the eyes of torch.compile's tracer."""
    try:
        return "torch" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling()
    except AttributeError:
        # Another thread is still importing it.
        return False


class Op(native.Gate):
    """An operator of a loaded library. Call it with its inputs and then its attrs."""

    def __init__(self, operator: Operator, module: str) -> None:
        schema = operator.schema
        self._operator = operator
        self.__name__ = self.__qualname__ = schema.name
        self.__module__ = module
        self.__doc__ = _describe(operator)
        names = tuple(map(sys.intern, schema.names))
        native.open_gate(self, operator.kernel, names, schema.defaults)
        if specialized := self._specialized:
            specialized.selector.attach(self)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        # An ordinary call goes straight to the gate. Only a tracer of Python code comes here.
        if _in_dynamo():
            from customop.frameworks.torch.dynamo import trace

            return trace(self, args, kwargs)
        return native.Gate.__call__(self, *args, **kwargs)

    def __repr__(self) -> str:
        return f"<customop op {self.__module__}.{self.__name__}{self._operator.schema.signature}>"

    def __getattr__(self, name: str) -> Any:
        # As a property, this would also be taken for the signature of the class.
        if name == "__signature__":
            return self._operator.schema.signature
        # paddle.jit.to_static asks each callable that it meets for this, before any call.
        if name == "___jit_transform_options___":
            from customop.frameworks.paddle.translators import keep_out

            return keep_out(Op.__call__, dispatch)
        raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")

    @property
    def grad(self) -> "Op | None":
        """The grad op, to call directly, or None if there is none."""
        grad = self._operator.grad
        return None if grad is None else Op(self._operator.wiring.grad, self.__module__)

    def with_shapes(self, rule: Callable[..., Any]) -> "Op":
        """A copy of the op that is traced by `rule`, not by its shape and dtype functions.

        `rule` gets the op's arguments, with a `Spec` for each tensor. It returns what the op would,
        with a `Spec` or a `(shape, dtype)` pair for each tensor:

            pad = ops.pad.with_shapes(lambda x, n: ((x.shape[0] + n,), x.dtype))
        """
        if not callable(rule):
            raise TypeError(f"{self.__name__}.with_shapes(): expected a function, got {rule!r}")
        return Op(replace(self._operator, rule=rule), self.__module__)

    def mutating(self, *names: str) -> "Op":
        """A copy of the op that declares writes to these inputs, which its source does not."""
        schema = self._operator.schema.mutating(names)
        return Op(replace(self._operator, schema=schema), self.__module__)

    def specialize(self, /, *attrs: str, **macros: str) -> "Op":
        """A copy of the op that builds a variant for each set of these values that it meets.

            blur = ops.blur.specialize("radius")
            norm = ops.norm.specialize(WIDTH="x.shape[1]")

        An attr reaches the kernel as a constant, with no change to the source. A macro is defined
        as the value at a path into the arguments. Where no variant can be built, attrs alone warn
        once and run the generic op, and macros raise BuildError.
        """
        from customop.ops.specializing import specialize

        return Op(specialize(self._operator, attrs, macros), self.__module__)

    @property
    def variants(self) -> "tuple[Variant, ...]":
        """What a specialised op has built, oldest first: each one's values, cause and path."""
        return self._specialized.variants.built if self._specialized else ()

    @property
    def _specialized(self) -> "SpecializedOperator | None":
        return self._operator if self._operator.specialized else None  # type: ignore[return-value]

    def __reduce__(self) -> tuple[Any, ...]:
        from customop.ops.pickling import reduce_op, reduce_specialized

        if specialized := self._specialized:
            return reduce_specialized(Op(specialized.generic, self.__module__), specialized)
        operator = self._operator
        name, order = operator.declaration[:2]
        writes = tuple(port.name for port in operator.schema.unreturned_writes)
        return reduce_op(operator.binary, self.__module__, name, order, writes, operator.rule)

    def __copy__(self) -> "Op":
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> "Op":
        from copy import deepcopy

        # All else is immutable, but the rule may be a method of the model that is being copied.
        rule = deepcopy(self._operator.rule, memo)
        return self if rule is None or rule is self._operator.rule else self.with_shapes(rule)

    def _dispatch(self, arguments: tuple[Any, ...]) -> Any:
        if _in_dynamo():
            from customop.frameworks.torch.dynamo import dispatch_untraced

            return dispatch_untraced(self, arguments)
        return dispatch(self._operator, arguments)

    def _reject(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> NoReturn:
        reject(self._operator.schema, args, kwargs)


native.keep_vectorcall(Op)


class BrokenOp:
    """Stands for an op that cannot run, so that the rest of its library or pickle still works."""

    def __init__(
        self,
        name: str,
        problem: str,
        origin: tuple[Any, ...],
        error: type[Exception] = DeclarationError,
    ) -> None:
        self._origin, self._error = origin, error
        self.__name__ = name
        self.__doc__ = self._problem = problem

    def __call__(self, /, *args: Any, **kwargs: Any) -> NoReturn:
        raise self._error(self._problem)

    grad = property(__call__)
    with_shapes = mutating = specialize = __call__

    def __repr__(self) -> str:
        return f"<broken customop op {self._problem}>"

    def __reduce__(self) -> tuple[Any, ...]:
        from customop.ops.pickling import reduce_op

        return reduce_op(*self._origin)


def _describe_port(schema: Schema, port: Port, is_output: bool) -> str:
    if is_output and port.inplace and port.follows is not None:
        return f"    {port.name}: `{schema.inputs[port.follows].name}`, after the write"
    kind = "list of arrays" if port.is_list else "array"
    return (
        f"    {port.name}: {kind}{' or None' * port.optional}{', written in place' * port.inplace}"
    )


def _describe(operator: Operator) -> str:
    schema, declaration = operator.schema, operator.declaration
    sections = {
        "Inputs": [_describe_port(schema, port, False) for port in schema.inputs],
        "Attrs": [f"    {attr.name}: {attr.type.spelling}" for attr in schema.attrs],
        "Outputs": [_describe_port(schema, port, True) for port in schema.outputs],
    }
    has_grad = (declaration.name, declaration.order + 1) in operator.binary.declarations
    summary = f"The custom operator {schema.name}, {'with' if has_grad else 'without'} a gradient."
    parts = ("\n".join([f"{title}:", *lines]) for title, lines in sections.items() if lines)
    return "\n\n".join([summary, *parts])
