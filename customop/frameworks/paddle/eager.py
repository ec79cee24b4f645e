"""Eager calls: which of them need a gradient recorded, and which writes can have one."""

from functools import partial
from typing import Any

from paddle.base import core

from customop.frameworks.paddle.record import Junction, Relay, copy, keep
from customop.frameworks.paddle.tensors import DIFFERENTIABLE, TENSORS, Tensor, spec
from customop.ops.nesting import Nesting, flatten, nest
from customop.ops.operator import Operator

_NO_AMP = core.AmpLevel.O0
# The most by which an accelerator's allocator is taken to round a size up.
_PADDING = 4096


def call(operator: Operator, inputs: list[Any], attrs: tuple[Any, ...]) -> list[Any]:
    if not core._has_grad():
        return operator.run(TENSORS, inputs, attrs)
    flat, nesting = flatten(inputs)
    sources = {}
    for position, x in enumerate(flat):
        if isinstance(x, Tensor) and not x.stop_gradient and x.dtype in DIFFERENTIABLE:
            sources[position] = x
    if not sources:
        return operator.run(TENSORS, inputs, attrs)
    amp = core._get_amp_attrs()
    if (level := amp._amp_level) == _NO_AMP:
        return _recorded(operator, inputs, attrs, flat, nesting, sources)
    # auto_cast would cast the inputs of the built-in ops that stand for this one.
    amp._amp_level = _NO_AMP
    try:
        return _recorded(operator, inputs, attrs, flat, nesting, sources)
    finally:
        amp._amp_level = level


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


def _copies_before_writes(
    operator: Operator, inputs: list[Any], flat: list[Any], nesting: Nesting
) -> dict[int, Any]:
    schema = operator.schema
    _check_writes(operator, inputs)
    written = flatten([inputs[position] for position in schema.written])[0]
    needed = operator.plan(nesting, (None,) * len(schema.outputs)).saved_inputs
    return {i: copy(flat[i]) for i in needed if _may_change(flat[i], written)}


def _recorded(
    operator: Operator,
    inputs: list[Any],
    attrs: tuple[Any, ...],
    flat: list[Any],
    nesting: Nesting,
    sources: dict[int, Any],
) -> list[Any]:
    schema = operator.schema
    before = _copies_before_writes(operator, inputs, flat, nesting) if schema.written else {}
    outputs, output_nesting = flatten(operator.run(TENSORS, inputs, attrs))

    plan = operator.plan(nesting, output_nesting)
    if not plan.differentiable.issuperset(sources):
        reached = plan.differentiable.union(plan.omitted)
        sources = {i: x for i, x in sources.items() if i in reached}
    results = outputs
    if sources:
        saved = []
        for i in plan.saved_inputs:
            saved.append(before[i] if i in before else keep(flat[i]))
        kind = Relay if Relay.fits(sources, outputs) else Junction
        results = kind(call, plan, attrs, flat).attach(sources, saved, outputs)
    if schema.written:
        results = [*map(partial(_carry_history, flat), outputs, results)]
    return nest(results, output_nesting)


def _carry_history(inputs: list[Any], output: Any, result: Any) -> Any:
    """The caller's own tensor, if it was written, takes its new history or loses the old one."""
    if not (isinstance(output, Tensor) and any(output is x for x in inputs)):
        return result
    output._inplace_assign(output.detach() if result is output else result)
    return output
