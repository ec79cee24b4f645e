"""Eager calls: which of them need a gradient recorded, and which writes can have one."""

from typing import Any

from paddle.base import core

from customop.frameworks.paddle.record import Record, copy, keep
from customop.frameworks.paddle.tensors import TENSORS, Tensor, spec
from customop.ops.nesting import flatten, nest
from customop.ops.operator import Operator

_NO_AMP = core.AmpLevel.O0
# The most by which an accelerator's allocator is taken to round a size up.
_PADDING = 4096


def call(operator: Operator, inputs: list[Any], attrs: tuple[Any, ...]) -> list[Any]:
    if core._has_grad():
        flat = flatten(inputs)[0]
        wanted = [i for i, x in enumerate(flat) if isinstance(x, Tensor) and not x.stop_gradient]
        if wanted:
            amp = core._get_amp_attrs()
            if (level := amp._amp_level) == _NO_AMP:
                return _recorded(operator, inputs, attrs, wanted)
            # auto_cast would cast the inputs of the built-in ops that stand for this one.
            amp._amp_level = _NO_AMP
            try:
                return _recorded(operator, inputs, attrs, wanted)
            finally:
                amp._amp_level = level
    return operator.run(TENSORS, inputs, attrs)


def _is_view(tensor: Any) -> bool:
    """Paddle marks no views, so a dense one of a whole tensor goes unnoticed."""
    spare = tensor._holder_size() - tensor.size * tensor.element_size()
    return not tensor.is_contiguous() or spare > (0 if tensor.place.is_cpu_place() else _PADDING)


def _write_problem(tensor: Any, returned: bool) -> str | None:
    """Why Paddle's graph would go on describing the old values after a write, if it would."""
    if not tensor.stop_gradient and tensor.is_leaf:
        return "it is a leaf that needs a gradient"
    if not tensor.stop_gradient and not returned:
        return "it needs a gradient, and no output of the op carries the write"
    if returned and spec(tensor).differentiable and _is_view(tensor):
        return "it is a view, and Paddle cannot pass the write's gradient to its base"
    return None


def _check_writes(operator: Operator, inputs: list[Any]) -> None:
    schema = operator.schema
    for position, (port, value) in enumerate(zip(schema.inputs, inputs, strict=True)):
        for item, tensor in enumerate(flatten([value])[0] if port.inplace else ()):
            if not isinstance(tensor, Tensor) or not tensor.is_dense():
                continue
            if problem := _write_problem(tensor, port not in schema.unreturned_writes):
                raise ValueError(
                    f"{schema.argument(position, item if port.is_list else None)} is written in"
                    f" place, but {problem}; pass a clone, or call the op under paddle.no_grad()"
                )


def _may_change(array: Any, written: list[Any]) -> bool:
    """Also true of an input that is only read, but shares its memory with a written one."""
    if not isinstance(array, Tensor):
        return True
    return any(x is array or (TENSORS.owns(x) and x._is_shared_buffer_with(array)) for x in written)


def _recorded(
    operator: Operator, inputs: list[Any], attrs: tuple[Any, ...], wanted: list[int]
) -> list[Any]:
    schema = operator.schema
    flat, nesting = flatten(inputs)
    before = {}
    if schema.written:
        _check_writes(operator, inputs)
        written = flatten([inputs[position] for position in schema.written])[0]
        needed = operator.plan(nesting, (None,) * len(schema.outputs)).saved_inputs
        before = {i: copy(flat[i]) for i in needed if _may_change(flat[i], written)}
    outputs, output_nesting = flatten(operator.run(TENSORS, inputs, attrs))

    plan = operator.plan(nesting, output_nesting)
    specs = [*map(spec, flat)]
    sources = {
        i: flat[i]
        for i in wanted
        if (i in plan.differentiable or i in plan.omitted) and specs[i].differentiable
    }
    results = list(outputs)
    if sources:
        saved = [before[i] if i in before else keep(flat[i]) for i in plan.saved_inputs]
        results = Record(call, schema.name, plan, attrs, specs).attach(sources, saved, outputs)
    for j, output in enumerate(outputs if schema.written else ()):
        if isinstance(output, Tensor) and any(output is x for x in flat):
            # The caller's own tensor takes its new history, or loses the old one.
            output._inplace_assign(output.detach() if results[j] is output else results[j])
            results[j] = output
    return nest(results, output_nesting)
