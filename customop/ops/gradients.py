"""The gradient plan: what an op saves, and how its grad op is called, in any array library.

A double grad op is to the grad op what the grad op is to the op, so one plan serves both orders.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, repeat
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from customop.errors import DeclarationError
from customop.ops.nesting import ONE, Nesting, flat_positions, flatten, map_tensors, nest
from customop.ops.schema import REQUIRED, Port, Schema, position
from customop.ops.shapes import Spec, contradiction

if TYPE_CHECKING:
    from customop.ops.operator import Operator

_INPUT, _OUTPUT, _COTANGENT = range(3)


class Autograd(Protocol):
    """What a backward pass needs of an array library. Each step must itself be differentiable."""

    def spec(self, array: Any) -> Spec: ...

    def zeros(self, output: int) -> Any:
        """Zeros like the forward call's output at this flat position."""

    def copy(self, array: Any) -> Any: ...

    def call(
        self, operator: "Operator", inputs: list[Any], attrs: tuple[Any, ...], expected: list[Any]
    ) -> list[Any]:
        """Calls the grad op. `expected` has its outputs' Specs, in case the call is traced."""


@dataclass(frozen=True)
class Wiring:
    """How a grad op's declaration refers to its op's, by position."""

    grad: "Operator"
    sources: tuple[tuple[int, int], ...]
    targets: tuple[int, ...]
    # None where the grad op has an attr of its own, with a default.
    attrs: tuple[int | None, ...]


def _source(schema: Schema, port: Port) -> tuple[int, int]:
    # Where an in-place input and its output share a name, the name means the output.
    inplace = any(output.inplace and output.key == port.key for output in schema.outputs)
    for kind, ports, key in (
        (_INPUT, () if inplace else schema.inputs, port.key),
        (_OUTPUT, schema.outputs, port.key),
        (_COTANGENT, schema.outputs, port.key.primal),
    ):
        if (index := position(ports, key)) is not None:
            _require_same_form(schema, port, ports[index])
            return kind, index
    raise ValueError(f"input '{port.key}' is no input, output or output gradient of {schema.name}")


def _target(schema: Schema, port: Port) -> int:
    index = position(schema.inputs, port.key.primal)
    if index is None:
        raise ValueError(f"output '{port.key}' is not the gradient of an input of {schema.name}")
    _require_same_form(schema, port, schema.inputs[index])
    return index


def _require_same_form(schema: Schema, port: Port, forward: Port) -> None:
    if port.is_list != forward.is_list:
        raise ValueError(
            f"'{port.key}' must be a Vec exactly if {schema.name}'s '{forward.key}' is"
        )


def _attr_positions(schema: Schema, grad: Schema) -> tuple[int | None, ...]:
    positions = {attr.name: index for index, attr in enumerate(schema.attrs)}
    for attr in grad.attrs:
        if attr.name not in positions and attr.default is REQUIRED:
            raise ValueError(f"attr '{attr.name}' is not an attr of {schema.name}")
        if (
            attr.name in positions
            and (forward := schema.attrs[positions[attr.name]].type) != attr.type
        ):
            raise ValueError(
                f"attr '{attr.name}' is {attr.type.spelling} here, {forward.spelling} in the op"
            )
    return tuple(positions.get(attr.name) for attr in grad.attrs)


def wire(schema: Schema, grad: "Operator") -> Wiring:
    try:
        return Wiring(
            grad,
            tuple(_source(schema, port) for port in grad.schema.inputs),
            tuple(_target(schema, port) for port in grad.schema.outputs),
            _attr_positions(schema, grad.schema),
        )
    except ValueError as error:
        raise DeclarationError(f"{grad.schema.name}(): {error}") from None


class _GradCall(NamedTuple):
    """What is the same in every backward pass of one plan."""

    grad: "Operator"
    #: Where each of the grad op's flat inputs is, among the saved tensors and then the cotangents.
    feeds: list[int]
    nesting: Nesting
    #: Those that the grad op writes to.
    copied: list[int]
    #: For each of its outputs, the forward inputs whose gradients it holds.
    targets: list[Any]
    #: Whether each of its inputs and outputs is one tensor, so that nested is the same as flat.
    bare: bool
    #: Where each of its attrs is, among the op's and then the defaults of all its own.
    attrs: list[int]
    defaults: list[Any]


class Plan:
    """An op's gradient, for calls whose inputs and outputs nest in one way.

    All positions are flat. If the op has no usable grad op the plan still exists, saves nothing and
    calls every input differentiable, and `backward` raises: the gradient is never silently dropped.
    """

    def __init__(self, operator: "Operator", inputs: Nesting, outputs: Nesting) -> None:
        self.operator = operator
        self._inputs, self._outputs = flat_positions(inputs), flat_positions(outputs)
        self._input_count = len(flatten(self._inputs)[0])
        try:
            sources, targets = operator.wiring.sources, operator.wiring.targets
        except (DeclarationError, NotImplementedError):
            sources, targets = (), tuple(range(len(inputs)))

        def used(kind: int, positions: list[Any]) -> tuple[int, ...]:
            return tuple(flatten([positions[i] for k, i in sources if k == kind])[0])

        written = [
            p for p, port in zip(self._inputs, operator.schema.inputs, strict=True) if port.inplace
        ]
        #: The tensors to keep for `backward`.
        self.saved_inputs = used(_INPUT, self._inputs)
        self.saved_outputs = used(_OUTPUT, self._outputs)
        #: The outputs whose cotangents matter.
        self.read_cotangents = frozenset(
            used(_COTANGENT, self._outputs) if sources else flatten(self._outputs)[0]
        )
        #: Saved inputs that the op overwrites. They must be copied before it runs.
        self.overwritten = frozenset(flatten(written)[0]).intersection(self.saved_inputs)
        #: The other inputs are declared to have no gradient.
        self.differentiable = frozenset(flatten([self._inputs[i] for i in targets])[0])
        #: A grad op's cotangents for which the double grad op gives no gradient. That cannot be
        #: zero, as a grad op is linear in them, so pass the inputs that need one to `require`.
        self.omitted = {
            flat: port.key
            for index, port in enumerate(operator.schema.inputs)
            if operator.declaration.order == 1 and port.key.order and index not in targets
            for flat in flatten([self._inputs[index]])[0]
        }
        unread = {
            flat: port.key
            for port, positions in zip(operator.schema.outputs, self._outputs, strict=True)
            for flat in flatten([positions])[0]
            if flat not in self.read_cotangents
        }
        # Likewise, the gradients that it gives and whose cotangents the double grad op ignores.
        self._ignored = unread if operator.declaration.order else {}
        #: An op's outputs that send no gradient back, as its grad op takes only others' cotangents.
        self.constants = unread if self.read_cotangents and not self._ignored else {}
        #: Of those, a buffer such as a running mean is as constant as the input that it was.
        self.buffers = {
            flat
            for port, positions in zip(operator.schema.outputs, self._outputs, strict=True)
            if port.inplace and port.follows not in targets
            for flat in flatten([positions])[0]
        }

    def _lacks(self, key: object, part: str) -> NotImplementedError:
        name = self.operator.declaration.name
        return NotImplementedError(
            f"{name}(): this derivative needs Grad({key}); add it to the {part} of"
            f" PD_BUILD_DOUBLE_GRAD_OP({name})"
        )

    def require(self, needed: Iterable[int]) -> None:
        for flat in needed:
            if flat in self.omitted:
                raise self._lacks(self.omitted[flat], "outputs")

    def refuse_constants(
        self, cotangents: Sequence[Any], is_zero: Callable[[Any, str], bool]
    ) -> None:
        """Raises if a gradient would be dropped. Frameworks also send zeros for unused outputs.

        `is_zero` gets the error's text too, in case it can only check when a traced graph runs.
        """
        for flat, key in self.constants.items():
            if cotangents[flat] is None or flat in self.buffers:
                continue
            text = (
                f"{self.operator.schema.name}(): a gradient flows into output '{key}'; add"
                f" Grad({key}) to the inputs of its grad op, or detach that output"
            )
            if not is_zero(cotangents[flat], text):
                raise NotImplementedError(text)

    def is_zero_for(self, cotangents: Sequence[Any]) -> bool:
        """Whether `backward` is not needed, as only constant outputs were used."""
        telling = (*self.read_cotangents, *self._ignored)
        return bool(self.read_cotangents) and all(cotangents[flat] is None for flat in telling)

    @cached_property
    def _grad_call(self) -> _GradCall:
        wiring, saved_count = self.operator.wiring, len(self.saved_inputs + self.saved_outputs)
        places = (
            self.saved_inputs.index,
            lambda flat: len(self.saved_inputs) + self.saved_outputs.index(flat),
            lambda flat: saved_count + flat,
        )
        inputs = []
        for kind, index in wiring.sources:
            positions = (self._inputs if kind == _INPUT else self._outputs)[index]
            inputs += map_tensors(places[kind], [positions])
        feeds, nesting = flatten(inputs)
        ports = zip(wiring.grad.schema.inputs, flat_positions(nesting), strict=True)
        copied = flatten([position for port, position in ports if port.inplace])[0]
        targets = [self._inputs[i] for i in wiring.targets]
        bare = {*nesting, *flatten(targets)[1]} == {ONE}
        own = enumerate(wiring.attrs, start=len(self.operator.schema.attrs))
        attrs = [default if index is None else index for default, index in own]
        defaults = [attr.default for attr in wiring.grad.schema.attrs]
        return _GradCall(wiring.grad, feeds, nesting, copied, targets, bare, attrs, defaults)

    def _each_gradient(self, results: list[Any]) -> Iterator[tuple[int, int, Any]]:
        """Each tensor that the grad op gave, after its output and the input that it is for."""
        grad_call = self._grad_call
        for output, (target, result) in enumerate(zip(grad_call.targets, results, strict=True)):
            if target is None or result is None:
                continue
            positions, tensors = (target, result) if type(target) is list else ([target], [result])
            if len(positions) != len(tensors):
                schema = grad_call.grad.schema
                raise contradiction(schema, output, len(positions), f"{len(tensors)} tensors")
            yield from zip(repeat(output), positions, tensors)

    def backward(
        self,
        autograd: Autograd,
        saved: Sequence[Any],
        cotangents: Sequence[Any],
        attrs: Sequence[Any],
        input_specs: Sequence[Spec],
    ) -> list[Any]:
        """A gradient, or None, for each input.

        `saved` holds the saved inputs and then the saved outputs. `cotangents` has an item for each
        output, which is None if the output was not used.
        """
        grad, feeds, nesting, copied, targets, bare, places, defaults = self._grad_call
        for output in self._ignored:
            if cotangents[output] is not None:
                raise self._lacks(self._ignored[output], "inputs")
        values = [*saved, *cotangents]
        for output in self.read_cotangents:
            if cotangents[output] is None:
                values[len(saved) + output] = autograd.zeros(output)
        tensors = [*map(values.__getitem__, feeds)]
        # A second backward pass, or another branch of the graph, may need these tensors too.
        for flat in copied:
            if tensors[flat] is not None:
                tensors[flat] = autograd.copy(tensors[flat])

        grad_attrs = tuple(map([*attrs, *defaults].__getitem__, places)) if places else ()
        given: Iterable[tuple[int, int, Any]]
        if bare:
            expected = [*map(input_specs.__getitem__, targets)]
            given = zip(count(), targets, autograd.call(grad, tensors, grad_attrs, expected))
        else:
            expected = map_tensors(input_specs.__getitem__, targets)
            results = autograd.call(grad, nest(tensors, nesting), grad_attrs, expected)
            given = self._each_gradient(results)

        gradients = [None] * self._input_count
        for output, flat, tensor in given:
            spec = input_specs[flat]
            if tensor is not None and spec.differentiable:
                if (actual := autograd.spec(tensor)) is not spec and actual != spec:
                    raise contradiction(grad.schema, output, spec, actual)
                gradients[flat] = tensor
        return gradients
