"""Calls in a static graph, as `paddle.jit.to_static` builds."""

from dataclasses import dataclass, replace
from typing import Any

import paddle
from paddle.base.framework import stride_ops
from paddle.jit.dy2static.py_layer import StaticPyLayerContext

from customop.frameworks.paddle.graph import UNKNOWN, check, infer, is_value, python_op
from customop.frameworks.paddle.record import copy, is_zero
from customop.frameworks.paddle.tensors import TENSORS, needs_gradient, spec
from customop.ops.nesting import flatten, map_tensors, nest
from customop.ops.operator import Operator
from customop.ops.schema import Schema
from customop.ops.shapes import Spec


def call(operator: Operator, inputs: list[Any], attrs: tuple[Any, ...]) -> list[Any]:
    inputs = map_tensors(paddle.pir.core._convert_into_value, inputs)
    expected = infer(operator, inputs, attrs)
    wanted = any(is_value(x) and needs_gradient(x) for x in flatten(inputs)[0])
    _check_writes(operator.schema, inputs, wanted)
    return (_differentiable if wanted else _emit)(operator, inputs, attrs, expected)


def _write_problem(array: Any, earlier: list[Any], wanted: bool) -> str | None:
    """Paddle's graph passes and its executor take no account of these writes."""
    if not is_value(array):
        return "write to a NumPy array"
    if wanted:
        return "carry the gradient of a write"
    maker = array.get_defining_op()
    if maker is None or maker.name() == "pd_op.data" or maker.name() in stride_ops:
        return "write through to an argument of the function, or to the base of a view"
    if not array.use_empty() or any(map(array.is_same, earlier)):
        return "write to a value that it has already used"
    return None


def _check_writes(schema: Schema, inputs: list[Any], wanted: bool) -> None:
    written: list[Any] = []
    for position, (port, value) in enumerate(zip(schema.inputs, inputs, strict=True)):
        for array in flatten([value])[0] if port.inplace else ():
            if problem := _write_problem(array, written, wanted):
                raise ValueError(
                    f"{schema.argument(position)} is written in place, but a static graph cannot"
                    f" {problem}; use to_static with full_graph=False"
                )
            written.append(array)


def _emit(
    operator: Operator, inputs: list[Any], attrs: tuple[Any, ...], expected: list[Any]
) -> list[Any]:
    """The kernel writes to copies, and the graph then assigns them, so that it knows the order."""
    schema = operator.schema
    flat, nesting = flatten(inputs)
    written = schema.written

    def fresh(outputs: list[Any]) -> list[Any]:
        return [None if p.inplace else y for p, y in zip(schema.outputs, outputs, strict=True)]

    def run(tensors: list[Any]) -> list[Any]:
        arrays = nest(tensors, nesting)
        copies = map_tensors(copy, [arrays[i] for i in written])
        for i, value in zip(written, copies, strict=True):
            arrays[i] = value
        outputs = operator.run(TENSORS, arrays, attrs)
        check(operator, expected, outputs)
        return flatten(fresh(outputs) + copies)[0]

    targets = [inputs[i] for i in written]
    specs, result_nesting = flatten(fresh(expected) + map_tensors(spec, targets))
    results = nest(python_op(operator.key, run, flat, specs), result_nesting)
    count = len(schema.outputs)
    for new, old in zip(flatten(results[count:])[0], flatten(targets)[0], strict=True):
        paddle.assign(new, old)
    return [
        inputs[port.follows] if port.inplace and port.follows is not None else result
        for port, result in zip(schema.outputs, results, strict=False)
    ]


@dataclass(frozen=True)
class _Backward:
    """The gradient plan's view of Paddle while the graph runs."""

    output_specs: list[Spec]
    spec = staticmethod(spec)
    copy = staticmethod(copy)

    def zeros(self, output: int) -> Any:
        return _zeros(self.output_specs[output])

    def call(
        self, operator: Operator, inputs: list[Any], attrs: tuple[Any, ...], expected: list[Any]
    ) -> list[Any]:
        return operator.run(TENSORS, inputs, attrs)


def _zeros(like: Spec) -> Any:
    return paddle.zeros(like.shape, like.dtype)


def _differentiable(
    operator: Operator, inputs: list[Any], attrs: tuple[Any, ...], expected: list[Any]
) -> list[Any]:
    """The whole backward step is one op too, so a missing gradient fails only if it is used."""
    flat, nesting = flatten(inputs)
    # Paddle's node cannot take one value twice.
    for i, array in enumerate(flat):
        if is_value(array) and any(is_value(x) and x.is_same(array) for x in flat[:i]):
            flat[i] = paddle.assign(array)
    inputs = nest(flat, nesting)
    output_specs, output_nesting = flatten(expected)
    plan = operator.plan(nesting, output_nesting)
    specs = [*map(spec, flat), *output_specs]
    unsized = [i for i, like in enumerate(specs) if UNKNOWN in like.shape]
    values = [x for x in flat if is_value(x)]
    wanted = [i for i, x in enumerate(flat) if is_value(x) and not x.stop_gradient]
    context = StaticPyLayerContext()

    def forward(*_: Any) -> list[Any]:
        outputs = flatten(_emit(operator, inputs, attrs, expected))[0]
        context.save_for_backward(
            *(paddle.shape((flat + outputs)[i]) for i in unsized),
            *(flat[i] for i in plan.saved_inputs),
            *(outputs[j] for j in plan.saved_outputs),
        )
        return outputs

    def run_backward(tensors: list[Any]) -> list[Any]:
        count = len(output_specs)
        cotangents, sizes = tensors[:count], tensors[count : count + len(unsized)]
        sized = list(specs)
        for i, shape in zip(unsized, sizes, strict=True):
            sized[i] = replace(specs[i], shape=tuple(shape.tolist()))
        saved = tensors[count + len(unsized) :]
        plan.refuse_constants(cotangents, is_zero)
        gradients = plan.backward(_Backward(sized[len(flat) :]), saved, cotangents, attrs, sized)
        return [_zeros(sized[i]) if gradients[i] is None else gradients[i] for i in wanted]

    def backward(*cotangents: Any) -> list[Any]:
        given = [*cotangents, *context.saved_tensor()]
        results = python_op(f"{operator.key}_grad", run_backward, given, [specs[i] for i in wanted])
        gradients = dict(zip(wanted, results, strict=True))
        return [gradients.get(i) for i, x in enumerate(flat) if is_value(x)]

    outputs = paddle.static.nn.static_pylayer(forward, values, backward)
    return nest(flatten([outputs])[0], output_nesting)
