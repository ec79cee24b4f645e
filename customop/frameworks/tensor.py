"""customop's own tensors, and their gradients."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import starmap
from typing import Any

from customop.frameworks.adapter import Adapter
from customop.ops.gradients import Plan
from customop.ops.nesting import ONE, Nesting, flat_positions, flatten, nest
from customop.ops.operator import Operator
from customop.ops.shapes import TEXT_KINDS, Spec
from customop.ops.staging import Arrays, Footprint
from customop.runtime import native
from customop.runtime.native import TensorBase
from customop.tensor import graph, memory
from customop.tensor.arithmetic import convert
from customop.tensor.dtypes import FLOAT, KINDS, NAMES
from customop.tensor.graph import Node, Saved
from customop.tensor.places import Device


@lru_cache(maxsize=1024)
def _spec(shape: tuple[int, ...], code: int, device: Device) -> Spec:
    return Spec(shape, NAMES[code])


class _Backward:
    """A recorded call's rule, and the plan's view of its backward pass."""

    __slots__ = ("attrs", "inputs", "omitted", "outputs", "plan")

    plan: Plan
    attrs: tuple[Any, ...]
    #: Each tensor's shape, dtype code and device.
    inputs: list[Any]
    outputs: list[Any]
    #: The plan's omitted inputs that need a gradient.
    omitted: Iterable[int]

    def __call__(self, cotangents: list[Any], saved: list[Any]) -> list[Any]:
        self.plan.require(self.omitted)
        self.plan.refuse_constants(cotangents, lambda *_: False)
        specs = [*starmap(_spec, self.inputs)]
        gradients = self.plan.backward(self, saved, cotangents, self.attrs, specs)
        for index, gradient in enumerate(gradients):
            if gradient is not None and gradient._device != (device := self.inputs[index][2]):
                gradients[index] = convert(gradient, gradient._code, device)
        return gradients

    def spec(self, array: Any) -> Spec:
        return _spec(*array._layout)

    def zeros(self, output: int) -> Any:
        shape, code, device = self.outputs[output]
        if code in KINDS:
            return memory.filled(shape, 0, code, device)
        return native.empty_tensor(shape, code, device)

    def copy(self, array: Any) -> Any:
        return array.clone() if array._edge else memory.copied(array)

    def call(
        self, operator: Operator, inputs: list[Any], attrs: tuple[Any, ...], expected: list[Any]
    ) -> list[Any]:
        return TENSORS.call(inputs, operator, attrs)


def _check_writes(operator: Operator, tensors: list[Any], nesting: Nesting) -> list[Any]:
    """The written inputs, if a gradient can follow each of those writes."""
    schema, written = operator.schema, []
    for position, (port, held) in enumerate(
        zip(schema.inputs, flat_positions(nesting), strict=True)
    ):
        for item, flat in enumerate(flatten([held])[0] if port.inplace else ()):
            tensor, argument = (
                tensors[flat],
                schema.argument(position, item if port.is_list else None),
            )
            if not isinstance(tensor, TensorBase) or hasattr(tensor, "_guest"):
                raise TypeError(
                    f"{argument} is written in place, but only a Tensor can take a write that needs"
                    " a gradient; use to_tensor()"
                )
            if tensor._edge and graph.is_leaf(tensor):
                raise RuntimeError(
                    f"{argument} is written in place, but it is a leaf that needs a gradient; pass"
                    " its clone(), or its detach() to update it"
                )
            if tensor._edge and port in schema.unreturned_writes:
                raise RuntimeError(
                    f"{argument} needs a gradient, but is written to, and no output carries one for"
                    " its new value; declare the write with SetInplaceMap, or detach it"
                )
            written.append(tensor)
    return written


def _as_tensor(array: Any) -> Any:
    if array.dtype.kind in TEXT_KINDS:
        return native.tensor_from_strings(array)
    return memory.from_array(array)


def _save_before_writes(
    operator: Operator, tensors: list[Any], nesting: Nesting, written: Sequence[Any]
) -> list[Any]:
    # An op that writes has no list of open length, so its inputs say how its outputs nest.
    outputs = tuple(
        ONE if p.follows is None else nesting[p.follows] for p in operator.schema.outputs
    )
    chosen = map(tensors.__getitem__, operator.plan(nesting, outputs).saved_inputs)
    return [Saved(memory.copied(t) if _among(t, written) else t, t._edge) for t in chosen]


def _among(tensor: Any, tensors: Sequence[Any]) -> bool:
    return any(tensor is other for other in tensors)


def _record(
    operator: Operator, tensors: list[Any], nesting: Nesting, attrs: tuple[Any, ...]
) -> list[Any]:
    """Its loops are plain ones, as each comprehension would cost as much as the kernel's call."""
    written = _check_writes(operator, tensors, nesting) if operator.schema.writes else ()
    rule = _Backward()
    rule.attrs, rule.inputs, rule.outputs = attrs, [], []
    edges = []
    for index, tensor in enumerate(tensors):
        if not isinstance(tensor, TensorBase):
            tensor = tensors[index] = _as_tensor(tensor)
        edges.append(tensor._edge)
    saved = _save_before_writes(operator, tensors, nesting, written) if written else []
    outputs = operator.run(TENSORS, nest(tensors, nesting), attrs)
    results, output_nesting = flatten(outputs)
    plan = rule.plan = operator.plan(nesting, output_nesting)
    rule.omitted = plan.omitted and [flat for flat in plan.omitted if edges[flat]]
    for tensor in tensors:
        rule.inputs.append(tensor._layout)
    for index in () if written else plan.saved_inputs:
        saved.append(Saved(tensors[index], edges[index]))
    node = Node(operator.schema.name, rule, edges, saved, len(results))
    for index, result in enumerate(results):
        rule.outputs.append(None if result is None else result._layout)
        if result is None or KINDS.get(result._code, 0) < FLOAT:
            continue
        # A buffer that the gradient ignores, such as a running mean, must not join the graph.
        if index in plan.read_cotangents or result._edge or not _among(result, written):
            result._edge, result._leaf = (node, index), None
    for index in plan.saved_outputs:
        result = results[index]
        saved.append(None if result is None else Saved(result, index if result._edge else None))
    return outputs


class Tensors(Adapter, Arrays):
    name = "customop"
    family = native.TENSORS
    takes_gpu_guests = True

    def call(self, inputs: list[Any], operator: Operator, attrs: tuple[Any, ...]) -> list[Any]:
        arrays, nesting = flatten(inputs)
        for array in arrays:
            if isinstance(array, TensorBase) and array._edge:
                return _record(operator, arrays, nesting, attrs)
        return operator.run(self, inputs, attrs)

    def attr_values(self, array: Any) -> Any:
        if array._edge:
            raise TypeError("is an attr, which gets no gradient; detach() it, or make it an input")
        return array.numpy()

    def owns(self, array: Any) -> bool:
        return isinstance(array, TensorBase)

    def dense_copy(self, array: Any) -> Any:
        # Any tensor with memory is dense already.
        raise ValueError("is uninitialised")

    def write_back(self, array: Any, copy: Any) -> None:
        array._copy_from(copy)

    def footprint(self, array: Any) -> Footprint:
        return array._footprint()  # type: ignore[no-any-return]


TENSORS = Tensors()
TENSORS.arrays = TENSORS


def adapter_for(kind: type) -> Adapter | None:
    return TENSORS if issubclass(kind, TensorBase) else None
